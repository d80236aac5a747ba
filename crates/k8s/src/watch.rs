//! Joins the followers of every kind into one stream.

use futures::{StreamExt, stream::BoxStream};
use spotlevel_config::{ControlNamespace, WatchScope, kubernetes::Kind};
use spotlevel_engine::cluster::ClusterEvent;
use tokio::{sync::mpsc, task::JoinSet};

use super::{api::Api, follow::Follower};

/// Lets parsing run ahead of the daemon, without letting a long list pile up.
pub const QUEUED_EVENTS: usize = 1024;

struct Watch {
    events: mpsc::Receiver<ClusterEvent>,
    /// They end when this is dropped.
    followers: JoinSet<()>,
}

pub fn start(api: &Api, namespace: &ControlNamespace, scope: WatchScope) -> BoxStream<'static, ClusterEvent> {
    let (sender, events) = mpsc::channel(QUEUED_EVENTS);
    let follow = |kind: &Kind| Follower::new(api.clone(), *kind, namespace.clone(), sender.clone()).run();
    let watch = Watch { events, followers: Kind::in_scope(scope).iter().map(follow).collect() };
    futures::stream::unfold(watch, |mut watch| async move { Some((watch.next().await?, watch)) }).boxed()
}

impl Watch {
    async fn next(&mut self) -> Option<ClusterEvent> {
        tokio::select! {
            biased;
            // Without this follower, a part of the cluster would stand still and pass for current.
            Some(Err(ended)) = self.followers.join_next() => std::panic::resume_unwind(ended.try_into_panic().ok()?),
            event = self.events.recv() => event,
        }
    }
}
