//! From a booting instance to a node that serves.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use spotlevel_core::{
    model::{InstanceId, Node, PoolName, Removal, Resources, TaintEffect, TypeName, duration},
    plan::Lane,
};

use super::{
    Context, Provisioner,
    drift::Fingerprint,
    owned::{Owned, Phase},
    upkeep::is_registered,
};
use crate::{latency::LatencyRecorder, status::Action};

/// After Ready, agents still add taints and the scheduler still binds the pods that the node was launched for.
const SETTLE: Duration = Duration::from_secs(10);
/// A storage driver that has not come by then is not coming, and the node is of use without it.
const DRIVER_WAIT: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct Joins {
    pub latency: LatencyRecorder,
    /// With the config that each figure holds for.
    allocatable: BTreeMap<(PoolName, TypeName), (Fingerprint, Resources)>,
}

impl Joins {
    pub fn observed_allocatable(&self, cx: &Context<'_>) -> BTreeMap<(PoolName, TypeName), Resources> {
        let current = &cx.account.fingerprints;
        let holding = self
            .allocatable
            .iter()
            .filter(|((pool, _), (made_from, _))| current.get(pool) == Some(made_from));
        holding.map(|(key, (_, resources))| (key.clone(), resources.clone())).collect()
    }
}

impl Provisioner {
    pub(super) fn follow_joins(&mut self, cx: &Context<'_>) {
        for id in self.ids_where(|owned| matches!(owned.phase, Phase::Starting)) {
            self.follow_join(&id, cx);
        }
    }

    fn follow_join(&mut self, id: &InstanceId, cx: &Context<'_>) {
        let owned = &self.owned[id];
        let (node, pool, deadline) =
            (owned.node(cx), owned.pool.clone(), owned.launched + cx.settings().join_timeout);
        let obstacle = match node {
            Some(node) => obstacle(owned, node, cx),
            None => Some(
                "it never registered; check the node role's access entry and its route to the API server"
                    .to_owned(),
            ),
        };
        let Some(cause) = obstacle else {
            return node.into_iter().for_each(|node| self.settle(id, node, cx));
        };
        // Whatever can still be put right deserves the time that the daemon was away.
        let stray = self.is_stray(owned);
        let grace = if stray { cx.settings().join_timeout } else { SETTLE };
        let deadline = deadline.max(self.sweep.first_listed.unwrap_or(cx.now) + grace);
        if !self.is_due(deadline, cx) {
            return;
        }
        if node.is_some_and(|node| cx.cluster.pods_on(&node.name).any(|pod| pod.is_movable())) {
            return self.set_phase(id, Phase::Serving, cx);
        }
        if self.removals_halted || cx.is_frozen() || stray && !self.may_disrupt(cx) {
            return;
        }
        self.note_join_failure(id, &cause, cx);
        let why = format!("not usable after {}: {cause}", duration::format(cx.settings().join_timeout));
        self.problems.raise("joining", format!("a node of pool {pool} was {why}"), cx.now);
        self.terminate(id, Removal::NeverJoined, why, cx);
    }

    pub(super) fn note_join_failure(&mut self, id: &InstanceId, cause: &str, cx: &Context<'_>) {
        let Owned { pool, offering, .. } = &self.owned[id];
        let Some(instance_type) = cx.market.catalogue.types.get(&offering.instance_type) else { return };
        let lane = Lane {
            pool: pool.clone(),
            zone: offering.zone.clone(),
            arch: instance_type.arch,
            capacity_type: offering.capacity_type,
        };
        if let Some(reason) = self.cooldowns.note_join_failure(lane, cause, cx.now) {
            self.journal.record(cx.now, Action::BackOff, format!("pool {pool}"), reason);
        }
    }

    fn settle(&mut self, id: &InstanceId, node: &Arc<Node>, cx: &Context<'_>) {
        self.learn_allocatable(id, cx);
        let drivers = &cx.cluster.node_drivers;
        let lacks_drivers = drivers.get(&node.name).is_none_or(|own| own.attach_limits.is_empty())
            && drivers.values().any(|other| !other.attach_limits.is_empty());
        let wait = if lacks_drivers { DRIVER_WAIT } else { SETTLE };
        if !self.is_due(node.ready_changed + wait, cx) {
            return;
        }
        let Some(owned) = self.owned.get_mut(id) else { return };
        owned.quiet_since = cx.now;
        self.joins.latency.record(duration::between(owned.launched, node.ready_changed));
        self.cooldowns.note_join(&owned.pool);
        self.set_phase(id, Phase::Serving, cx);
    }

    pub(super) fn learn_allocatable(&mut self, id: &InstanceId, cx: &Context<'_>) {
        let Some(owned) = self.owned.get(id) else { return };
        let Some(node) = owned.node(cx).filter(|node| node.ready && node.allocatable.memory_bytes > 0) else {
            return;
        };
        let key = (owned.pool.clone(), owned.offering.instance_type.clone());
        if let Some(fingerprint) =
            Fingerprint::on(node).filter(|it| cx.account.fingerprints.get(&owned.pool) == Some(it))
        {
            self.joins.allocatable.insert(key, (fingerprint, node.allocatable.clone()));
        }
    }
}

/// Why pods cannot use the node yet.
fn obstacle(owned: &Owned, node: &Node, cx: &Context<'_>) -> Option<String> {
    if !node.ready {
        return Some(
            "it registered but is not Ready; check the network plugin and the node role's policies"
                .to_owned(),
        );
    }
    if !is_registered(node) {
        return Some("its labels could not be set; check spotlevel's right to patch Nodes".to_owned());
    }
    let pool = cx.pool(&owned.pool)?;
    let lasting = |key: &str| {
        pool.taints.iter().any(|taint| taint.key == key) || key == "node.kubernetes.io/unschedulable"
    };
    if let Some(taint) =
        node.taints.iter().find(|it| it.effect != TaintEffect::PreferNoSchedule && !lasting(&it.key))
    {
        return Some(format!("it still has the taint {taint}; check the agent that should remove it"));
    }
    let expected =
        pool.class.as_ref()?.capacity(cx.market.catalogue.types.get(&owned.offering.instance_type)?);
    let (device, _) = expected.extended.iter().find(|(name, _)| node.allocatable.get(name.as_str()) == 0)?;
    Some(format!("it does not offer {device}; check that its device plugin runs"))
}
