//! Launches, recorded before they are made, so that a crash neither loses nor repeats one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use rand::RngExt;
use spotlevel_config::ControlNamespace;
use spotlevel_core::{
    Random,
    model::{InstanceId, IntentId, Node, ObjectKey, PoolName, Revision, labels},
    plan::{Machine, MachineId, Stage},
};

use super::{
    intent_store::{Claimed, Intent, claim, replace},
    send::Certainty,
};
use crate::{
    clock::backoff,
    cloud::FleetRequest,
    cluster::{ClusterResult, INTENTS_CONFIG_MAP},
    provision::{Context, Effects, Event, OwnedInstance},
    status::ProblemKind,
};

/// Kubernetes takes 1 MiB in a ConfigMap.
const ROOM_BYTES: usize = 1_000_000;
/// Beyond this, an intent is stored without its reason, so that reasons never hold a launch back by much.
const ROOM_FOR_REASONS: usize = ROOM_BYTES / 4;
/// How long instances may take to be listed when nobody heard the reply, as with an earlier leader's intent.
const UNHEARD_LIFE: Duration = Duration::from_secs(150);
/// The same when EC2 answered each send with a fault of its own, which seldom hides a launch.
const FAULTED_LIFE: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(15);

struct Open {
    intent: Intent,
    reason: Option<Arc<str>>,
    stored_bytes: usize,
    found: BTreeSet<InstanceId>,
    progress: Progress,
    /// The pods that each node was planned for, in the order in which instances are found.
    pods: Vec<Vec<ObjectKey>>,
}

pub struct Launch {
    pub request: Box<FleetRequest>,
    pub reason: String,
}

enum Progress {
    Unrecorded(Launch),
    Recorded(Launch),
    Sent,
    /// The outcome is unknown. A listing begun after this moment settles it.
    Uncertain(Timestamp),
    /// Kept until its nodes have registered, since only it knows their labels.
    Settled,
}

impl Open {
    fn new(id: &IntentId, intent: Intent, progress: Progress, pods: Vec<Vec<ObjectKey>>) -> Self {
        let stored_bytes = serde_json::to_string(&(id, &intent)).expect("plain data always serialises").len();
        Self { reason: intent.reason.clone(), intent, stored_bytes, found: BTreeSet::new(), progress, pods }
    }

    fn unaccounted(&self) -> u32 {
        self.intent.count.saturating_sub(self.found.len() as u32)
    }

    fn settle(&mut self) {
        self.intent.count = self.found.len() as u32;
        self.progress = Progress::Settled;
    }
}

pub struct Intents {
    open: BTreeMap<IntentId, Open>,
    deposed: bool,
    key: ObjectKey,
    writer: String,
    /// `None` until they have been taken over.
    revision: Option<Revision>,
    stored: BTreeMap<IntentId, Intent>,
    /// What is being written.
    writing: Option<BTreeMap<IntentId, Intent>>,
    next_write: Timestamp,
    failures: u32,
    /// Why the last write failed.
    error: Option<String>,
}

impl Intents {
    pub fn new(namespace: &ControlNamespace, random: &mut Random) -> Self {
        Self {
            open: BTreeMap::new(),
            deposed: false,
            key: namespace.key(INTENTS_CONFIG_MAP),
            writer: format!("{:016x}", random.random::<u64>()),
            revision: None,
            stored: BTreeMap::new(),
            writing: None,
            next_write: Timestamp::default(),
            failures: 0,
            error: None,
        }
    }

    /// Whether they are this leader's, which keeps any earlier one from recording another.
    pub fn are_held(&self) -> bool {
        self.revision.is_some() && !self.deposed
    }

    /// Why the last attempt to take them over or to record them failed.
    pub fn error(&self) -> Option<&String> {
        self.error.as_ref()
    }

    pub fn take_over(&mut self, cx: &Context<'_>, fx: &mut Effects) {
        if self.revision.is_some() || self.writing.is_some() || !fx.is_due(self.next_write, cx) {
            return;
        }
        self.writing = Some(BTreeMap::new());
        let (cluster, key, writer) = (fx.io.cluster.clone(), self.key.clone(), self.writer.clone());
        fx.call(async move { Event::IntentsClaimed(claim(cluster.as_ref(), &key, writer).await) });
    }

    pub fn take_claimed(&mut self, result: Result<Claimed, String>, cx: &Context<'_>, fx: &mut Effects) {
        self.writing = None;
        let (stored, revision) = match result {
            Ok(claimed) => claimed,
            Err(cause) => {
                return self.fail(
                    format!("nothing is launched or removed until {} is taken over: {cause}", self.key),
                    cx,
                    fx,
                );
            }
        };
        // The earlier leader may have sent an intent at any time up to now.
        let inherit = |(id, intent): (&IntentId, &Intent)| {
            (
                id.clone(),
                Open::new(id, intent.clone(), Progress::Uncertain(cx.now + UNHEARD_LIFE), Vec::new()),
            )
        };
        self.open = stored.iter().map(inherit).collect();
        self.succeed(stored, revision, fx);
        fx.pass_by(cx.now);
    }

    fn succeed(&mut self, stored: BTreeMap<IntentId, Intent>, revision: Revision, fx: &mut Effects) {
        (self.stored, self.revision, self.failures) = (stored, Some(revision), 0);
        if self.error.take().is_some() {
            fx.problems.clear(ProblemKind::Intents);
        }
    }

    fn fail(&mut self, error: String, cx: &Context<'_>, fx: &mut Effects) {
        self.failures += 1;
        self.next_write = cx.now + backoff(FIRST_RETRY, LONGEST_RETRY, self.failures, &mut fx.random);
        fx.pass_by(self.next_write);
        fx.problems.raise(ProblemKind::Intents, self.error.insert(error).clone(), cx.now);
    }

    /// A node for each that was asked for and has no instance yet.
    pub fn machines(&self) -> impl Iterator<Item = Machine> {
        self.open.iter().flat_map(|(id, open)| {
            (0..open.unaccounted()).map(|nth| Machine {
                id: MachineId::Intended(id.clone(), nth),
                pool: open.intent.pool.clone(),
                offering: open.intent.offering.clone(),
                subnet: Some(open.intent.subnet.clone()),
                node: None,
                custom_labels: open.intent.custom_labels.clone(),
                stage: Stage::Starting,
                planned_for: open.pods.get(open.found.len() + nth as usize).cloned().unwrap_or_default(),
            })
        })
    }

    pub fn are_uncertain(&self) -> bool {
        self.open.values().any(|open| matches!(open.progress, Progress::Uncertain(_)))
    }

    /// The uncertain launch that this Node may have come from, unless such launches differ in what they would pay.
    pub fn that_explains(&self, node: &Node, pool: &PoolName) -> Option<(&IntentId, &Intent)> {
        let awaiting = self.open.iter().filter(|(_, open)| {
            matches!(open.progress, Progress::Sent | Progress::Uncertain(_)) && open.unaccounted() > 0
        });
        let mut fitting = awaiting.map(|(id, open)| (id, &open.intent)).filter(|(_, intent)| {
            intent.pool == *pool
                && node.label(labels::ZONE) == Some(intent.offering.zone.as_str())
                && intent.custom_labels.iter().all(|(key, value)| node.label(key) == Some(value))
        });
        let first = fitting.next()?;
        fitting
            .all(|(_, other)| other.offering.capacity_type == first.1.offering.capacity_type)
            .then_some(first)
    }

    /// Settles those whose instances have all been found, and those that would have shown by `seen_until`.
    pub fn settle_uncertain(&mut self, seen_until: Option<Timestamp>) {
        for open in self.open.values_mut() {
            if matches!(open.progress, Progress::Uncertain(until) if seen_until >= Some(until) || open.unaccounted() == 0)
            {
                open.settle();
            }
        }
    }

    /// Another leader has taken them over.
    pub fn are_taken_over(&self) -> bool {
        self.deposed
    }

    pub fn contains(&self, id: &IntentId) -> bool {
        self.open.contains_key(id)
    }

    /// How many of its nodes have no instance yet.
    pub fn unaccounted(&self, id: &IntentId) -> u32 {
        self.open.get(id).map_or(0, Open::unaccounted)
    }

    pub fn unrecorded_nodes(&self) -> u32 {
        let unrecorded = self.open.values().filter(|open| matches!(open.progress, Progress::Unrecorded(_)));
        unrecorded.map(Open::unaccounted).sum()
    }

    pub fn awaits(&self, id: &IntentId, instance: &InstanceId) -> bool {
        self.open.get(id).is_some_and(|open| !open.found.contains(instance))
    }

    /// False if the ConfigMap has no room for it.
    pub fn add(
        &mut self,
        id: IntentId,
        mut intent: Intent,
        launch: Launch,
        pods: Vec<Vec<ObjectKey>>,
    ) -> bool {
        let used: usize = self.open.values().map(|it| it.stored_bytes).sum();
        let reason = Some(Arc::from(launch.reason.as_str()));
        intent.reason = reason.clone().filter(|_| used < ROOM_FOR_REASONS);
        let open = Open { reason, ..Open::new(&id, intent, Progress::Unrecorded(launch), pods) };
        let fits = used + open.stored_bytes <= ROOM_BYTES;
        self.open.extend(fits.then_some((id, open)));
        fits
    }

    /// Counts a new instance towards its intent, and gives it what only the intent knows.
    pub fn account_for(&mut self, owned: &mut OwnedInstance) {
        if let Some(open) = owned.intent.as_ref().and_then(|intent| self.open.get_mut(intent)) {
            owned.planned_for = open.pods.get_mut(open.found.len()).map(std::mem::take).unwrap_or_default();
            open.found.insert(owned.id.clone());
            owned.custom_labels = open.intent.custom_labels.clone();
            owned.fingerprint = Some(open.intent.fingerprint.clone());
            owned.launch_reason = open.reason.clone();
        }
    }

    /// Drops the unsent ones that may no longer be launched, and the settled ones that no instance still needs.
    pub fn prune(
        &mut self,
        may_launch: impl Fn(&Intent) -> bool,
        needs_intent: impl Fn(&InstanceId) -> bool,
    ) {
        self.open.retain(|_, open| match open.progress {
            Progress::Unrecorded(_) | Progress::Recorded(_) => may_launch(&open.intent),
            Progress::Sent | Progress::Uncertain(_) => true,
            Progress::Settled => open.found.iter().any(&needs_intent),
        });
    }

    /// Those that are safely stored, which from now on count as sent.
    pub fn take_recorded(&mut self) -> Vec<(IntentId, Intent, Launch)> {
        let mut recorded = Vec::new();
        for (id, open) in &mut self.open {
            match std::mem::replace(&mut open.progress, Progress::Sent) {
                Progress::Recorded(launch) => recorded.push((id.clone(), open.intent.clone(), launch)),
                other => open.progress = other,
            }
        }
        recorded
    }

    /// Gives how many instances the intent launched, if the reply settles that.
    pub fn settle_by_reply(&mut self, id: &IntentId, certainty: Certainty, now: Timestamp) -> Option<u32> {
        let open = self.open.get_mut(id)?;
        if certainty != Certainty::Known && open.unaccounted() > 0 {
            let life = if certainty == Certainty::Unheard { UNHEARD_LIFE } else { FAULTED_LIFE };
            open.progress = Progress::Uncertain(now + life);
            return None;
        }
        open.settle();
        Some(open.intent.count)
    }

    /// Starts a write if what is stored is out of date.
    pub fn record(&mut self, cx: &Context<'_>, fx: &mut Effects) {
        let Some(revision) = self.revision.clone() else { return };
        let current = self.open.iter().map(|(id, open)| (id, &open.intent));
        if self.writing.is_some()
            || self.deposed
            || current.eq(&self.stored)
            || !fx.is_due(self.next_write, cx)
        {
            return;
        }
        let intents = self.open.iter().map(|(id, open)| (id.clone(), open.intent.clone())).collect();
        let intents = self.writing.insert(intents).clone();
        let (cluster, key, writer) = (fx.io.cluster.clone(), self.key.clone(), self.writer.clone());
        fx.call(async move {
            Event::IntentsWritten(replace(cluster.as_ref(), &key, writer, intents, revision).await)
        });
    }

    pub fn take_written(
        &mut self,
        result: ClusterResult<Option<Revision>>,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        let written = self.writing.take().unwrap_or_default();
        match result {
            Ok(Some(revision)) => {
                for (_, open) in self.open.iter_mut().filter(|(id, _)| written.contains_key(*id)) {
                    open.progress = match std::mem::replace(&mut open.progress, Progress::Sent) {
                        Progress::Unrecorded(request) => Progress::Recorded(request),
                        other => other,
                    };
                }
                self.succeed(written, revision, fx);
            }
            Ok(None) => self.deposed = true,
            Err(error) => {
                // The demand will be planned afresh, rather than launched late.
                self.open.retain(|_, open| !matches!(open.progress, Progress::Unrecorded(_)));
                self.fail(
                    format!("nothing can launch, because launches cannot be recorded: {error}"),
                    cx,
                    fx,
                );
            }
        }
    }
}
