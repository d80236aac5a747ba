//! The record of one of spotlevel's instances, and its link to a Node.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use spotlevel_core::{
    model::{
        FINALIZER, ImageId, InstanceId, IntentId, Labels, Node, NodeName, ObjectKey, Offering, Pool,
        PoolName, Removal, Revision, SubnetId, Uid,
    },
    plan::{Machine, MachineId, Stage},
};

use crate::{
    cloud::{EndCause, Instance},
    provision::{Context, Fingerprint, removal::drain::Drain},
};

/// How long to wait for a patch to show in the watch before trying it again.
pub const PATCH_RETRY: Duration = Duration::from_secs(3);
/// Listings can be this far behind an instance's launch or its end.
pub const LISTING_LAG: Duration = Duration::from_secs(5 * 60);
pub const JOINED_ANNOTATION: &str = "spotlevel/joined";

pub struct OwnedInstance {
    pub id: InstanceId,
    pub pool: PoolName,
    pub offering: Offering,
    pub subnet: Option<SubnetId>,
    pub image: ImageId,
    pub launched: Timestamp,
    pub intent: Option<IntentId>,
    /// From its tag, which earlier releases did not set.
    pub cluster_uid: Option<Uid>,
    /// EC2 has named it. Until then only its Node says that it is ours, which is not enough to end it.
    pub confirmed: bool,
    pub stopped: bool,
    /// Set once it is shutting down.
    pub end_cause: Option<EndCause>,
    /// Its pool as it stood when its latest move was chosen.
    pub moved_under: Option<Arc<Pool>>,
    pub custom_labels: Labels,
    pub planned_for: Vec<ObjectKey>,
    /// Of the config that it was launched from, until its Node holds it.
    pub fingerprint: Option<Fingerprint>,
    /// Why it was launched, until its Node holds that and has had an Event.
    pub launch_reason: Option<Arc<str>>,
    pub node: Option<NodeName>,
    pub(super) phase: Phase,
    /// When its pods last changed.
    pub quiet_since: Timestamp,
    /// How many moves of it failed, and when the next may be tried.
    pub abandoned: Option<(u32, Timestamp)>,
    /// Since when listings have left it out.
    pub missing_since: Option<Timestamp>,
    pub reclaim_reported: bool,
    pub advice_reported: bool,
    pub(super) node_seen: bool,
    pub(super) patching: bool,
    pub(super) patched: Option<(Revision, Timestamp)>,
}

pub enum Phase {
    Starting,
    Serving,
    Replacing(Replacing),
    Draining(Drain),
    /// Until EC2 confirms the end.
    Terminating(Termination),
    /// Kept for a while, so that a stale listing cannot bring it back.
    Ended(End),
}

pub struct Replacing {
    pub reason: Removal,
    pub why: String,
    pub since: Timestamp,
    pub intents: Vec<IntentId>,
    pub nodes: usize,
}

pub struct Termination {
    pub reason: Removal,
    pub why: String,
    /// What it goes back to if a pod turns out to be left.
    pub drain: Option<Drain>,
    pub next_call: Timestamp,
    pub failures: u32,
    /// It is in the journal.
    pub recorded: bool,
    /// EC2 may have accepted a call, so it can no longer be called off.
    pub committed: bool,
}

pub struct End {
    pub at: Timestamp,
    pub next_release: Timestamp,
}

pub fn has_joined(node: &Node) -> bool {
    node.annotations.contains_key(JOINED_ANNOTATION)
}

pub fn is_registered(node: &Node) -> bool {
    node.finalizers.contains(FINALIZER) && !node.taints.iter().any(|taint| taint.awaits_registration())
}

impl OwnedInstance {
    pub fn new(instance: Instance, now: Timestamp) -> Self {
        let (pool, intent, cluster_uid) =
            instance.ownership.map(|it| (it.pool, it.intent, it.cluster_uid)).unwrap_or_default();
        Self {
            id: instance.id,
            pool: pool.unwrap_or_default(),
            offering: instance.offering,
            subnet: instance.subnet,
            image: instance.image,
            launched: instance.launched,
            intent,
            cluster_uid,
            confirmed: true,
            stopped: false,
            end_cause: None,
            moved_under: None,
            custom_labels: Labels::new(),
            planned_for: Vec::new(),
            fingerprint: None,
            launch_reason: None,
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

    /// Replaces what was read from its Node with what EC2 says.
    pub fn confirm(&mut self, named: Self) {
        let Self { pool, offering, subnet, image, launched, intent, cluster_uid, .. } = named;
        (self.pool, self.offering, self.subnet, self.image) = (pool, offering, subnet, image);
        (self.launched, self.cluster_uid, self.confirmed) = (launched, cluster_uid, true);
        self.intent = self.intent.take().or(intent);
    }

    /// Whether it has had a Node at any time in this term.
    pub fn node_seen(&self) -> bool {
        self.node_seen
    }

    /// Why it is on its way out, and since when.
    pub fn removal(&self) -> Option<(Removal, Timestamp)> {
        match &self.phase {
            Phase::Replacing(replacing) => Some((replacing.reason, replacing.since)),
            Phase::Draining(drain) => Some((drain.reason, drain.since)),
            Phase::Terminating(it) => {
                Some((it.reason, it.drain.as_ref().map_or(it.next_call, |drain| drain.since)))
            }
            Phase::Starting | Phase::Serving | Phase::Ended(_) => None,
        }
    }

    pub fn node<'a>(&self, cx: &Context<'a>) -> Option<&'a Arc<Node>> {
        cx.cluster.nodes.get(self.node.as_ref()?).filter(|node| node.instance.as_ref() == Some(&self.id))
    }

    /// Only `Nodes::set_phase` changes it.
    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    /// Under way, or finished and waiting for its termination.
    pub fn drain(&self) -> Option<&Drain> {
        match &self.phase {
            Phase::Draining(drain) => Some(drain),
            Phase::Terminating(termination) => termination.drain.as_ref(),
            _ => None,
        }
    }

    pub fn drain_mut(&mut self) -> Option<&mut Drain> {
        if let Phase::Draining(drain) = &mut self.phase { Some(drain) } else { None }
    }

    pub fn termination_mut(&mut self) -> Option<&mut Termination> {
        if let Phase::Terminating(termination) = &mut self.phase { Some(termination) } else { None }
    }

    pub fn end_mut(&mut self) -> Option<&mut End> {
        if let Phase::Ended(end) = &mut self.phase { Some(end) } else { None }
    }

    /// The launches that stand in for it until it has gone.
    pub fn replacement_intents(&self) -> &[IntentId] {
        match &self.phase {
            Phase::Replacing(replacing) => &replacing.intents,
            Phase::Draining(drain) => &drain.replacements,
            _ => &[],
        }
    }

    pub fn awaits_patch(&self, node: &Node, now: Timestamp) -> bool {
        let recent =
            |(revision, at): &(Revision, Timestamp)| *revision == node.revision && now < *at + PATCH_RETRY;
        self.patching || self.patched.as_ref().is_some_and(recent)
    }

    pub fn is_going(&self) -> bool {
        matches!(self.phase, Phase::Terminating(_) | Phase::Ended(_))
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended(_))
    }

    /// `None` once nothing of it is left.
    pub fn stage(&self) -> Option<Stage> {
        match self.phase {
            // Holding its place until it has ended keeps a broken pool to one set of instances.
            Phase::Starting | Phase::Terminating(Termination { reason: Removal::NeverJoined, .. }) => {
                Some(Stage::Starting)
            }
            Phase::Serving => Some(Stage::Serving),
            Phase::Replacing(_) => Some(Stage::Replacing),
            Phase::Draining(_) | Phase::Terminating(_) => Some(Stage::Draining),
            Phase::Ended(_) => self.node.as_ref().map(|_| Stage::Draining),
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
