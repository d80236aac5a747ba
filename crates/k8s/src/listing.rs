//! Reads a cluster once, for a command.

use std::{collections::BTreeMap, sync::Arc};

use spotlevel_config::{ControlNamespace, kubernetes::Kind};
use spotlevel_core::model::{Change, ClusterState, PoolObjects};
use spotlevel_engine::cluster::{ClusterEvent, ClusterResult, Doubt};
use tokio::{sync::mpsc, task::JoinSet};

use super::{
    api::{Api, ClusterChoice},
    follow::Follower,
    watch::QUEUED_EVENTS,
};

#[derive(Default)]
pub struct Listing {
    pub server: String,
    pub changes: Vec<Change>,
    /// The kinds that were not read whole. A kind whose CRD is not installed has no object, and is not in doubt.
    pub doubts: BTreeMap<Kind, Doubt>,
}

impl Listing {
    pub fn pool_objects(&self) -> Arc<PoolObjects> {
        let objects = self.changes.iter().filter(|change| matches!(change, Change::PoolObject(..)));
        objects.cloned().collect::<ClusterState>().pool_objects
    }
}

/// Lists the kinds side by side and page by page, and tells `progress` of each object. It only reads.
pub async fn list_once(
    choice: &ClusterChoice,
    kinds: &[Kind],
    mut progress: impl FnMut(Kind),
) -> ClusterResult<Listing> {
    let api = Api::connect(choice).await?;
    let (sender, mut events) = mpsc::channel(QUEUED_EVENTS);
    let list = |kind: &Kind| {
        Follower::new(api.clone(), *kind, ControlNamespace::default(), sender.clone()).list_once()
    };
    let _lists: JoinSet<()> = kinds.iter().map(list).collect();
    drop(sender);
    let doubts = kinds.iter().map(|kind| (*kind, Doubt::Listing)).collect();
    let mut listing = Listing { server: api.server, doubts, changes: Vec::new() };
    while let Some(event) = events.recv().await {
        match event {
            ClusterEvent::Changed(change) => {
                progress(Kind::of(&change));
                listing.changes.push(change);
            }
            ClusterEvent::Current(kind) => drop(listing.doubts.remove(&kind)),
            ClusterEvent::Unknown(kind, doubt) => drop(listing.doubts.insert(kind, doubt)),
            _ => {}
        }
    }
    Ok(listing)
}
