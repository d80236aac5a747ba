//! Joins the followers of every kind into one stream.

use std::collections::BTreeSet;

use futures::{StreamExt, stream::BoxStream};
use spotlevel_config::{ControlNamespace, WatchScope, kubernetes::Kind};
use spotlevel_engine::cluster::{ClusterError, ClusterEvent};
use tokio::{sync::mpsc, task::JoinSet};

use super::{
    api::Api,
    follow::{Follower, Report},
};

/// Lets parsing run ahead of the daemon, without letting a long list pile up.
const QUEUED_REPORTS: usize = 1024;

struct Watch {
    reports: mpsc::Receiver<Report>,
    /// Not yet listed, or failing.
    behind: BTreeSet<Kind>,
    failing: BTreeSet<Kind>,
    /// In the present outage.
    told_of_denial: bool,
    /// They end when this is dropped.
    followers: JoinSet<()>,
}

pub fn start(api: &Api, namespace: &ControlNamespace, scope: WatchScope) -> BoxStream<'static, ClusterEvent> {
    let (sender, reports) = mpsc::channel(QUEUED_REPORTS);
    let kinds = Kind::in_scope(scope);
    let follow = |kind: &Kind| Follower::new(api.clone(), *kind, namespace.clone(), sender.clone()).run();
    let watch = Watch {
        reports,
        behind: kinds.iter().copied().collect(),
        failing: BTreeSet::new(),
        told_of_denial: false,
        followers: kinds.iter().map(follow).collect(),
    };
    futures::stream::unfold(watch, |mut watch| async move { Some((watch.next().await?, watch)) }).boxed()
}

impl Watch {
    /// An outage is one `Stale` and one `Synced`, however many kinds it hits and however often they retry.
    /// Only a denial behind another fault is told too, since waiting will not cure it.
    async fn next(&mut self) -> Option<ClusterEvent> {
        loop {
            let report = tokio::select! {
                biased;
                // Without this follower, a part of the cluster would stand still and pass for current.
                Some(Err(ended)) = self.followers.join_next() => std::panic::resume_unwind(ended.try_into_panic().ok()?),
                report = self.reports.recv() => report?,
            };
            match report {
                Report::Changed(change) => return Some(ClusterEvent::Changed(change)),
                Report::BrakesUnreadable(cause) => return Some(ClusterEvent::BrakesUnreadable(cause)),
                Report::Current(kind) => {
                    self.failing.remove(&kind);
                    if self.behind.remove(&kind) && self.behind.is_empty() {
                        self.told_of_denial = false;
                        return Some(ClusterEvent::Synced);
                    }
                }
                Report::Failing(kind, error) => {
                    self.behind.insert(kind);
                    let is_first_fault = self.failing.insert(kind) && self.failing.len() == 1;
                    let is_first_denial = matches!(error, ClusterError::Denied(_))
                        && !std::mem::replace(&mut self.told_of_denial, true);
                    if is_first_fault || is_first_denial {
                        return Some(ClusterEvent::Stale(error));
                    }
                }
            }
        }
    }
}
