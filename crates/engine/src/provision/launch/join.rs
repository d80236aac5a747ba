//! From a booting instance to a node that serves.

use std::{collections::BTreeMap, time::Duration};

use spotlevel_config::kubernetes::Kind;
use spotlevel_core::{
    model::{InstanceId, Node, Pause, PoolName, Removal, Resources, TaintEffect, TypeName, duration},
    plan::OfferingGroup,
};

use super::{cooldown::Cooldowns, launcher::Launcher};
use crate::{
    latency::{Latency, LatencyRecorder},
    provision::{
        Context, Effects, Fingerprint, Nodes, OwnedInstance, Phase,
        nodes::is_registered,
        removal::{
            health::{Health, is_stray},
            terminate,
        },
    },
    status::{Action, ProblemKind},
};

/// After Ready, agents still add taints and the scheduler still binds the pods that the node was launched for.
const SETTLE: Duration = Duration::from_secs(10);
/// A storage driver that has not come by then is not coming, and the node is of use without it.
const DRIVER_WAIT: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct Joins {
    latency: LatencyRecorder,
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

    pub fn latency(&self) -> Latency {
        self.latency.summary()
    }

    pub fn follow(
        &mut self,
        nodes: &mut Nodes,
        launcher: &mut Launcher,
        health: &Health,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        for id in nodes.ids_where(|owned| matches!(owned.phase(), Phase::Starting)) {
            let owned = &nodes[&id];
            let cause = match owned.node(cx).map(|node| (node, obstacle(owned, node, cx))) {
                Some((node, None)) => {
                    self.settle(&id, node, nodes, launcher.cooldowns_mut(), cx, fx);
                    continue;
                }
                Some((_, Some(cause))) => cause,
                None => {
                    "it never registered; check the node role's access entry and its route to the API server"
                        .to_owned()
                }
            };
            time_out(&id, &cause, nodes, launcher, health, cx, fx);
        }
    }

    fn settle(
        &mut self,
        id: &InstanceId,
        node: &Node,
        nodes: &mut Nodes,
        cooldowns: &mut Cooldowns,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        self.learn_allocatable(&nodes[id], cx);
        let drivers = &cx.cluster.node_drivers;
        let lacks_drivers = drivers.get(&node.name).is_none_or(|own| own.attach_limits.is_empty())
            && drivers.values().any(|other| !other.attach_limits.is_empty());
        let wait = if lacks_drivers { DRIVER_WAIT } else { SETTLE };
        if !fx.is_due(node.ready_changed + wait, cx) {
            return;
        }
        let Some(owned) = nodes.get_mut(id) else { return };
        owned.quiet_since = cx.now;
        self.latency.record(duration::between(owned.launched, node.ready_changed));
        cooldowns.note_join(&owned.pool);
        nodes.set_phase(id, Phase::Serving, cx, fx);
    }

    pub fn learn_allocatable(&mut self, owned: &OwnedInstance, cx: &Context<'_>) {
        let Some(node) = owned.node(cx).filter(|node| node.ready && node.allocatable.memory_bytes > 0) else {
            return;
        };
        let key = (owned.pool.clone(), owned.offering.instance_type.clone());
        if let Some(fingerprint) =
            Fingerprint::on(node).filter(|it| cx.account.fingerprints.get(&owned.pool) == Some(it))
        {
            self.allocatable.insert(key, (fingerprint, node.allocatable.clone()));
        }
    }
}

/// Gives up on an instance that is still not usable at the end of its time to join.
fn time_out(
    id: &InstanceId,
    cause: &str,
    nodes: &mut Nodes,
    launcher: &mut Launcher,
    health: &Health,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    let owned = &nodes[id];
    let (node, pool, deadline) = (owned.node(cx), &owned.pool, owned.launched + cx.settings().join_timeout);
    // Whatever can still be put right deserves the time that the daemon was away.
    let stray = is_stray(owned, nodes, launcher.intents());
    let grace = if stray { cx.settings().join_timeout } else { SETTLE };
    let deadline = deadline.max(nodes.known_since().unwrap_or(cx.now) + grace);
    if !fx.is_due(deadline, cx) {
        return;
    }
    if node.is_some_and(|node| cx.cluster.pods_on(&node.name).any(|pod| pod.is_movable())) {
        return nodes.set_phase(id, Phase::Serving, cx, fx);
    }
    let may_lack_its_node = cx.views.incomplete(&[Kind::Node]).is_some();
    if may_lack_its_node
        || !owned.confirmed
        || health.removals_halted()
        || cx.pause_of(pool) == Some(Pause::All)
        || stray && cx.pause_of(pool).is_some()
    {
        return;
    }
    note_failure(owned, cause, launcher.cooldowns_mut(), cx, fx);
    let why = format!("not usable after {}: {cause}", duration::format(cx.settings().join_timeout));
    fx.problems.raise(ProblemKind::Join, format!("joining: a node of pool {pool} was {why}"), cx.now);
    terminate::begin(id, Removal::NeverJoined, why, nodes, cx, fx);
}

pub fn note_failure(
    owned: &OwnedInstance,
    cause: &str,
    cooldowns: &mut Cooldowns,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    let OwnedInstance { pool, offering, .. } = owned;
    let Some(instance_type) = cx.market.catalogue.types.get(&offering.instance_type) else { return };
    let offering_group = OfferingGroup {
        pool: pool.clone(),
        zone: offering.zone.clone(),
        arch: instance_type.arch,
        capacity_type: offering.capacity_type,
    };
    if let Some(reason) = cooldowns.note_join_failure(offering_group, cause, cx.now) {
        fx.journal.record(cx.now, Action::BackOff, format!("pool {pool}"), reason);
    }
}

/// Why pods cannot use the node yet.
fn obstacle(owned: &OwnedInstance, node: &Node, cx: &Context<'_>) -> Option<String> {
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
    // Any other resource is worth waiting for only where a pod needs it.
    let pods = owned.planned_for.iter().filter_map(|key| cx.cluster.pods.get(key));
    let asked = pods.flat_map(|pod| pod.spec.requests.extended.keys());
    let device =
        expected.extended.keys().chain(asked).find(|name| node.allocatable.get(name.as_str()) == 0)?;
    Some(format!("it does not offer {device}; check that its device plugin runs"))
}
