//! The record of one of spotlevel's instances, and its link to a Node.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use spotlevel_core::{
    model::{
        ImageId, InstanceId, IntentId, Labels, Node, NodeName, ObjectKey, Offering, PoolName, Removal,
        Revision, SubnetId,
    },
    plan::{Machine, MachineId, Stage},
};

use super::{Context, PROMPT_PASS, Provisioner, depart::Replacing, drain::Drain, drift::Fingerprint};
use crate::{
    cloud::Instance,
    cluster::{ClusterError, NodePatch},
};

/// How long to wait for a patch to show in the watch before trying it again.
pub const PATCH_RETRY: Duration = Duration::from_secs(3);

pub struct Owned {
    pub id: InstanceId,
    pub pool: PoolName,
    pub offering: Offering,
    pub subnet: Option<SubnetId>,
    pub image: ImageId,
    pub launched: Timestamp,
    pub intent: Option<IntentId>,
    pub custom_labels: Labels,
    pub planned_for: Vec<ObjectKey>,
    /// Of the config that it was launched from, until its Node holds it.
    pub fingerprint: Option<Fingerprint>,
    pub node: Option<NodeName>,
    pub phase: Phase,
    /// When its pods last changed.
    pub quiet_since: Timestamp,
    /// Moves of it that were abandoned, and when the next may be tried.
    pub abandoned: Option<(u32, Timestamp)>,
    /// Since when listings have left it out.
    pub missing_since: Option<Timestamp>,
    pub reclaim_reported: bool,
    pub advice_reported: bool,
    node_seen: bool,
    pub patching: bool,
    patched: Option<(Revision, Timestamp)>,
}

pub enum Phase {
    Starting,
    Serving,
    Replacing(Replacing),
    Draining(Drain),
    /// Until EC2 confirms the end.
    Terminating {
        reason: Removal,
        next_call: Timestamp,
        failures: u32,
    },
    /// Kept for a while, so that a stale listing cannot bring it back.
    Ended {
        at: Timestamp,
        next_release: Timestamp,
    },
}

impl Owned {
    pub fn new(instance: Instance, now: Timestamp) -> Self {
        let (pool, intent) = instance.ownership.map(|it| (it.pool, it.intent)).unwrap_or_default();
        Self {
            id: instance.id,
            pool: pool.unwrap_or_default(),
            offering: instance.offering,
            subnet: instance.subnet,
            image: instance.image,
            launched: instance.launched,
            intent,
            custom_labels: Labels::new(),
            planned_for: Vec::new(),
            fingerprint: None,
            node: None,
            phase: Phase::Starting,
            quiet_since: now,
            abandoned: None,
            missing_since: None,
            reclaim_reported: false,
            advice_reported: false,
            node_seen: false,
            patching: false,
            patched: None,
        }
    }

    pub fn node<'a>(&self, cx: &Context<'a>) -> Option<&'a Arc<Node>> {
        cx.cluster.nodes.get(self.node.as_ref()?).filter(|node| node.instance.as_ref() == Some(&self.id))
    }

    pub fn awaits_patch(&self, node: &Node, now: Timestamp) -> bool {
        let recent =
            |(revision, at): &(Revision, Timestamp)| *revision == node.revision && now < *at + PATCH_RETRY;
        self.patching || self.patched.as_ref().is_some_and(recent)
    }

    pub fn is_going(&self) -> bool {
        matches!(self.phase, Phase::Terminating { .. } | Phase::Ended { .. })
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended { .. })
    }

    /// `None` once nothing of it is left.
    pub fn stage(&self) -> Option<Stage> {
        match self.phase {
            // Holding its place until it has ended keeps a broken pool to one set of instances.
            Phase::Starting | Phase::Terminating { reason: Removal::NeverJoined, .. } => {
                Some(Stage::Starting)
            }
            Phase::Serving => Some(Stage::Serving),
            Phase::Replacing(_) => Some(Stage::Replacing),
            Phase::Draining(_) | Phase::Terminating { .. } => Some(Stage::Draining),
            Phase::Ended { .. } => self.node.as_ref().map(|_| Stage::Draining),
        }
    }

    pub fn machine(&self) -> Option<Machine> {
        Some(Machine {
            id: MachineId::Instance(self.id.clone()),
            pool: self.pool.clone(),
            offering: self.offering.clone(),
            subnet: self.subnet.clone(),
            node: self.node.clone(),
            custom_labels: self.custom_labels.clone(),
            stage: self.stage()?,
            planned_for: self.planned_for.clone(),
        })
    }

    pub fn describe(&self) -> String {
        match &self.node {
            Some(node) => format!("{node} ({}, {})", self.id, self.offering),
            None => format!("{} ({})", self.id, self.offering),
        }
    }
}

impl Provisioner {
    /// Every node that spotlevel has or has asked for.
    pub fn machines(&self) -> Vec<Machine> {
        self.owned.values().filter_map(Owned::machine).chain(self.intents.machines()).collect()
    }

    /// By provider ID alone: a name can pass to another instance with its address.
    pub(super) fn link_nodes(&mut self, cx: &Context<'_>) {
        self.by_node.retain(|name, id| {
            let Some(owned) = self.owned.get_mut(id) else { return false };
            let holds = cx.cluster.nodes.get(name).is_some_and(|node| node.instance.as_ref() == Some(id));
            if !holds {
                (owned.node, owned.quiet_since) = (None, cx.now);
            }
            holds
        });
        let mut first_seen = Vec::new();
        for node in cx.cluster.nodes.values() {
            let owned = node.instance.as_ref().and_then(|id| self.owned.get_mut(id));
            let Some(owned) = owned.filter(|owned| owned.node.is_none()) else { continue };
            owned.node = Some(node.name.clone());
            self.by_node.insert(node.name.clone(), owned.id.clone());
            if !std::mem::replace(&mut owned.node_seen, true) && matches!(owned.phase, Phase::Starting) {
                first_seen.push((owned.id.clone(), node));
            }
        }
        // An earlier leader left its progress on the Node.
        for (id, node) in first_seen {
            match Drain::resume(node, cx.now) {
                Some(drain) => self.set_phase(&id, Phase::Draining(drain), cx),
                None if super::upkeep::has_joined(node) => self.set_phase(&id, Phase::Serving, cx),
                None => {}
            }
        }
    }

    /// Does nothing while an earlier patch of this revision may still be on its way.
    pub(super) fn patch(&mut self, id: &InstanceId, node: &Arc<Node>, patch: NodePatch, cx: &Context<'_>) {
        self.pass_by(cx.now + PATCH_RETRY);
        let Some(owned) = self.owned.get_mut(id) else { return };
        if owned.awaits_patch(node, cx.now) {
            return;
        }
        owned.patching = true;
        owned.patched = Some((node.revision.clone(), cx.now));
        let (cluster, node, id) = (self.io.cluster.clone(), node.clone(), id.clone());
        self.call(async move { cluster.patch_node(&node, &patch).await }, move |this, cx, result| {
            if let Some(owned) = this.owned.get_mut(&id) {
                owned.patching = false;
            }
            this.pass_by(cx.now + PROMPT_PASS);
            if let Err(error @ (ClusterError::Denied(_) | ClusterError::Unavailable(_))) = result {
                this.problems.raise("patching a Node", error.to_string(), cx.now);
            }
        });
    }
}
