//! From a booting instance to a node that serves.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    Context, Provisioner,
    drift::{FINGERPRINT_ANNOTATION, Fingerprint},
    owned::{Owned, PATCH_RETRY, Phase},
};
use crate::{
    cluster::NodePatch,
    model::{
        FINALIZER, InstanceId, Node, Pool, PoolName, Resources, TaintEffect, TypeName, duration, labels,
    },
    plan::Lane,
    status::{Action, LatencyRecorder, Removal},
};

const JOINED_ANNOTATION: &str = "spotlevel/joined";
/// After Ready, agents still add taints and the scheduler still binds the pods that the node was launched for.
const SETTLE: Duration = Duration::from_secs(10);
/// A storage driver that has not come by then is not coming, and the node is of use without it.
const DRIVER_WAIT: Duration = Duration::from_secs(90);

/// Thousands at once would make the API server, and every launch, wait behind them.
const PATCHES_IN_FLIGHT: usize = 100;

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

pub fn has_joined(node: &Node) -> bool {
    node.annotations.contains_key(JOINED_ANNOTATION)
}

pub fn is_registered(node: &Node) -> bool {
    node.finalizers.contains(FINALIZER)
        && node.taints.iter().all(|taint| taint.key != labels::UNREGISTERED_TAINT)
}

impl Provisioner {
    pub(super) fn follow_joins(&mut self, cx: &Context<'_>) {
        let patches: Vec<_> = (self.owned.values())
            .filter(|owned| !owned.is_going())
            .filter_map(|owned| {
                let node =
                    owned.node(cx).filter(|node| !node.deleting && !owned.awaits_patch(node, cx.now))?;
                Some((owned.id.clone(), node, upkeep(owned, node, cx)?))
            })
            .take(PATCHES_IN_FLIGHT.saturating_sub(self.owned.values().filter(|it| it.patching).count()))
            .collect();
        // A patch that failed is tried again once its wait is over.
        if self.owned.values().any(|it| it.node(cx).is_some_and(|node| it.awaits_patch(node, cx.now))) {
            self.pass_by(cx.now + PATCH_RETRY);
        }
        for (id, node, patch) in patches {
            self.patch(&id, node, patch, cx);
        }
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

/// What the Node lacks, if anything.
fn upkeep(owned: &Owned, node: &Node, cx: &Context<'_>) -> Option<NodePatch> {
    let pool = cx.pool(&owned.pool);
    if !is_registered(node) {
        return Some(registration(owned, node, pool.map(Arc::as_ref), cx));
    }
    let mut patch = NodePatch::default();
    if matches!(owned.phase, Phase::Serving) && !has_joined(node) {
        patch.annotations.insert(JOINED_ANNOTATION.to_owned(), Some(format!("{:.0}", cx.now)));
    }
    // Karpenter's pool of this name can come and go during a handover.
    let labelled = !cx.cluster.karpenter_pools.contains_key(&owned.pool);
    if labelled != node.labels.contains_key(labels::KARPENTER_POOL) {
        patch.labels.insert(labels::KARPENTER_POOL.to_owned(), labelled.then(|| owned.pool.to_string()));
    }
    (patch != NodePatch::default()).then_some(patch)
}

fn registration(owned: &Owned, node: &Node, pool: Option<&Pool>, cx: &Context<'_>) -> NodePatch {
    let mut patch = NodePatch {
        taints: Some(
            node.taints.iter().filter(|taint| taint.key != labels::UNREGISTERED_TAINT).cloned().collect(),
        ),
        finalizers: Some(node.finalizers.iter().cloned().chain([FINALIZER.to_owned()]).collect()),
        ..NodePatch::default()
    };
    // A Node that only lost its finalizer keeps the rest as it is.
    let Some(pool) = pool.filter(|_| !has_joined(node)) else { return patch };
    let present = |(key, value): (String, String)| (key, Some(value));
    patch.labels =
        cx.node_labels(pool, &owned.offering, &owned.custom_labels).into_iter().map(present).collect();
    patch.annotations = pool.annotations.clone().into_iter().map(present).collect();
    let fingerprint = owned.fingerprint.as_ref().or(cx.account.fingerprints.get(&pool.name));
    patch.annotations.extend(fingerprint.map(|it| (FINGERPRINT_ANNOTATION.to_owned(), Some(it.to_string()))));
    // Custom user data does not register the pool's taints.
    if let Some(taints) = &mut patch.taints {
        let missing = pool
            .taints
            .iter()
            .filter(|it| !node.taints.iter().any(|has| (&has.key, has.effect) == (&it.key, it.effect)));
        taints.extend(missing.cloned());
    }
    patch
}
