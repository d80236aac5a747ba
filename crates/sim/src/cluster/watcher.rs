//! One who watches the simulated cluster, and a stall that keeps changes from all who do.

use std::collections::BTreeSet;

use jiff::Timestamp;
use spotlevel_config::{WatchScope, kubernetes::Kind};
use spotlevel_core::model::{Change, NodeName};
use spotlevel_engine::cluster::{ClusterEvent, Doubt};
use tokio::sync::mpsc;

pub struct Watcher {
    pub scope: WatchScope,
    pub events: mpsc::UnboundedSender<ClusterEvent>,
    /// The kinds that were stalled when it began, so that it has yet to get their whole lists.
    pub unlisted: BTreeSet<Kind>,
}

pub struct Stall {
    /// `None` is silent.
    pub doubt: Option<Doubt>,
    /// The one Node that it hides, if it leaves the others alone.
    pub only: Option<NodeName>,
    pub until: Timestamp,
    pub withheld: Vec<Change>,
}

impl Stall {
    pub fn hides(&self, change: &Change) -> bool {
        self.only.as_ref().is_none_or(|only| matches!(change, Change::Node(name, _) if name == only))
    }
}

impl Watcher {
    /// False once nobody listens.
    pub fn send(&self, kind: Kind, event: ClusterEvent) -> bool {
        !Kind::in_scope(self.scope).contains(&kind) || self.events.send(event).is_ok()
    }
}
