//! Watches, and the ways in which they fall behind.

use std::{collections::BTreeMap, time::Duration};

use spotlevel_config::{WatchScope, kubernetes::Kind};
use spotlevel_core::model::{Change, ClusterState, NodeName};
use spotlevel_engine::cluster::{ClusterError, ClusterEvent, Doubt};
use tokio::sync::mpsc;

use super::{
    Event, Kubernetes, SimCluster,
    watcher::{Stall, Watcher},
};

fn listing(state: &ClusterState) -> impl Iterator<Item = Change> {
    fn each<K: Clone, V: Clone>(
        objects: &BTreeMap<K, V>,
        change: fn(K, Option<V>) -> Change,
    ) -> impl Iterator<Item = Change> {
        objects.iter().map(move |(key, value)| change(key.clone(), Some(value.clone())))
    }
    itertools::chain!(
        [Change::Brakes(state.brakes.clone())],
        each(&state.nodes, Change::Node),
        each(&state.pods, Change::Pod),
        each(&state.daemon_sets, Change::DaemonSet),
        each(&state.pod_budgets, Change::PodBudget),
        each(&state.autoscaled, Change::Autoscaler),
        each(&state.claims, Change::Claim),
        each(&state.volumes, Change::Volume),
        each(&state.storage_classes, Change::StorageClass),
        each(&state.node_drivers, Change::NodeDrivers),
        each(&state.namespaces, Change::Namespace),
        each(&state.karpenter_pools, Change::KarpenterPool),
        each(&state.node_claims, Change::NodeClaim),
        each(&state.pool_objects, Change::PoolObject),
    )
}

impl Kubernetes {
    pub(super) fn add_watcher(&mut self, scope: WatchScope, events: mpsc::UnboundedSender<ClusterEvent>) {
        let watcher = Watcher { scope, events, unlisted: self.stalls.keys().copied().collect() };
        for change in listing(&self.state) {
            let kind = Kind::of(&change);
            if !self.stalls.get(&kind).is_some_and(|stall| stall.hides(&change)) {
                watcher.send(kind, ClusterEvent::Changed(change));
            }
        }
        for &kind in Kind::in_scope(scope) {
            let doubt = self.stalls.get(&kind).map(|stall| stall.doubt.clone().unwrap_or(Doubt::Listing));
            watcher
                .send(kind, doubt.map_or(ClusterEvent::Current(kind), |it| ClusterEvent::Unknown(kind, it)));
        }
        self.watchers.push(watcher);
    }

    pub(super) fn deliver(&mut self, change: &Change) {
        let kind = Kind::of(change);
        match self.stalls.get_mut(&kind).filter(|stall| stall.hides(change)) {
            Some(stall) => stall.withheld.push(change.clone()),
            None => self.watchers.retain(|it| it.send(kind, ClusterEvent::Changed(change.clone()))),
        }
    }

    fn stall(&mut self, kind: Kind, span: Duration, doubt: Option<Doubt>, only: Option<NodeName>) {
        self.catch_up(kind);
        if let Some(doubt) = &doubt {
            self.watchers.retain(|it| it.send(kind, ClusterEvent::Unknown(kind, doubt.clone())));
        }
        self.stalls.insert(kind, Stall { doubt, only, until: self.agenda.now + span, withheld: Vec::new() });
        self.agenda.after(span, Event::WatchResumes(kind));
    }

    pub(super) fn resume_watch(&mut self, kind: Kind) {
        if self.stalls.get(&kind).is_some_and(|stall| stall.until <= self.agenda.now) {
            self.catch_up(kind);
        }
    }

    fn catch_up(&mut self, kind: Kind) {
        let Some(stall) = self.stalls.remove(&kind) else { return };
        for watcher in &mut self.watchers {
            let changes = match watcher.unlisted.remove(&kind) {
                true => listing(&self.state).filter(|change| Kind::of(change) == kind).collect(),
                false => stall.withheld.clone(),
            };
            for event in changes.into_iter().map(ClusterEvent::Changed).chain([ClusterEvent::Current(kind)]) {
                watcher.send(kind, event);
            }
        }
    }
}

impl SimCluster {
    /// Watches deliver nothing for `span`, and then catch up. Unless it is `silent`, they say that they are failing.
    pub fn stall_watches(&self, span: Duration, silent: bool) {
        let failing = Doubt::Failing(ClusterError::Unavailable("the simulated watch is stalled".to_owned()));
        for kind in Kind::in_scope(WatchScope::Everything) {
            self.stall_watch(*kind, span, (!silent).then(|| failing.clone()));
        }
    }

    /// The same for one kind. A watch that begins meanwhile gets no object of it.
    pub fn stall_watch(&self, kind: Kind, span: Duration, doubt: Option<Doubt>) {
        self.0.edit(|cluster| cluster.stall(kind, span, doubt, None));
    }

    /// Watches cannot read this one Node for `span`.
    pub fn make_unreadable(&self, node: &NodeName, span: Duration) {
        let doubt = Doubt::Unreadable(format!("{node}: it is simulated as damaged"));
        self.0.edit(|cluster| cluster.stall(Kind::Node, span, Some(doubt), Some(node.clone())));
    }
}
