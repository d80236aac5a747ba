//! From planned nodes to fleets, and from a fleet's reply to instances.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;
use rand::{RngExt, SeedableRng};
use spotlevel_config::kubernetes::Kind;
use spotlevel_core::{
    Random,
    model::{FailureReason, InstanceId, IntentId, LaunchSource, Revision},
    plan::{Machine, PlannedNode, WaitReason},
};

use super::{
    cooldown::Cooldowns,
    gate::{Hold, LaunchGate},
    intent_store::{Claimed, Intent},
    intents::{Intents, Launch},
    request::prepare,
    send::{Attempt, Certainty, send},
    unused::UnusedLaunches,
};
use crate::{
    clock::backoff,
    cloud::{CloudResult, FleetReply, FleetRequest, Instance, InstanceState},
    cluster::{ClusterResult, INTENTS_CONFIG_MAP},
    latency::{Latency, LatencyRecorder},
    provision::{Context, Effects, Event, Io, Nodes, OwnedInstance, nodes::is_registered},
    status::{Action, ProblemKind},
};

const CEILING_WINDOW: Duration = Duration::from_secs(60);

pub struct Launcher {
    intents: Intents,
    gate: LaunchGate,
    cooldowns: Cooldowns,
    unused: UnusedLaunches,
    /// Nodes asked for within the ceiling's window, less those refused.
    recent: VecDeque<(Timestamp, IntentId, u32)>,
    throttles: u32,
    held_until: Timestamp,
    launched: u64,
    latency: LatencyRecorder,
}

impl Launcher {
    pub fn new(intents: Intents) -> Self {
        Self {
            intents,
            gate: LaunchGate::default(),
            cooldowns: Cooldowns::default(),
            unused: UnusedLaunches::default(),
            recent: VecDeque::new(),
            throttles: 0,
            held_until: Timestamp::default(),
            launched: 0,
            latency: LatencyRecorder::default(),
        }
    }

    pub fn intents(&self) -> &Intents {
        &self.intents
    }

    pub fn gate(&self) -> &LaunchGate {
        &self.gate
    }

    pub fn unused(&self) -> &UnusedLaunches {
        &self.unused
    }

    pub fn take_over(&mut self, cx: &Context<'_>, fx: &mut Effects) {
        self.intents.take_over(cx, fx);
    }

    pub fn take_claimed(&mut self, result: Result<Claimed, String>, cx: &Context<'_>, fx: &mut Effects) {
        self.intents.take_claimed(result, cx, fx);
    }

    pub fn cooldowns(&self) -> &Cooldowns {
        &self.cooldowns
    }

    pub fn cooldowns_mut(&mut self) -> &mut Cooldowns {
        &mut self.cooldowns
    }

    /// The end of the wait after EC2 throttled a fleet.
    pub fn held_until(&self) -> Timestamp {
        self.held_until
    }

    pub fn launched(&self) -> u64 {
        self.launched
    }

    pub fn latency(&self) -> Latency {
        self.latency.summary()
    }

    /// Every node that spotlevel has or has asked for.
    pub fn machines(&self, nodes: &Nodes) -> Vec<Machine> {
        nodes.iter().filter_map(OwnedInstance::machine).chain(self.intents.machines()).collect()
    }

    /// How many more nodes the ceiling allows just now.
    pub fn allowance(&mut self, cx: &Context<'_>) -> usize {
        self.recent.retain(|(at, ..)| cx.now < *at + CEILING_WINDOW);
        let sent: u32 = self.recent.iter().map(|(.., count)| count).sum();
        cx.settings().max_launches_per_minute.saturating_sub(sent + self.intents.unrecorded_nodes()) as usize
    }

    /// Opens one intent for each zone and launch configuration. They are sent once recorded.
    /// Gives each node's intent, or why it has none. `purpose` opens the reason of nodes that no waiting pod asked for.
    pub fn launch(
        &mut self,
        nodes: &[PlannedNode],
        purpose: Option<&str>,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) -> Vec<Result<IntentId, Hold>> {
        let ceiling =
            || (WaitReason::LaunchCeiling, "provisioner.maxLaunchesPerMinute holds its node back".to_owned());
        let hold = self.gate.hold();
        let allowed = if hold.is_some() { 0 } else { self.allowance(cx) };
        let mut outcomes = vec![Err(hold.unwrap_or_else(ceiling)); nodes.len()];
        let mut fleets: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (at, node) in nodes.iter().enumerate().take(allowed) {
            let key =
                (&node.pool, &node.zone, &node.subnet, node.capacity_type, &node.types, &node.custom_labels);
            fleets.entry(key).or_default().push(at);
        }
        for fleet in fleets.into_values() {
            let outcome = self.open(&fleet.iter().map(|at| &nodes[*at]).collect_vec(), purpose, cx, fx);
            fleet.into_iter().for_each(|at| outcomes[at] = outcome.clone());
        }
        outcomes
    }

    fn open(
        &mut self,
        fleet: &[&PlannedNode],
        purpose: Option<&str>,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) -> Result<IntentId, Hold> {
        let (node, count) = (fleet[0], fleet.len() as u32);
        let id = IntentId::from(format!("{:032x}", fx.random.random::<u128>()));
        let (intent, request) = match prepare(&id, node, count, self.gate.cluster(), cx) {
            Some(Ok(prepared)) => prepared,
            Some(Err(cause)) => {
                fx.journal.record(cx.now, Action::LaunchFailed, format!("pool {}", node.pool), cause.clone());
                self.cooldowns.block_pool(&node.pool, cause.clone(), cx.now);
                return Err((WaitReason::PoolBlocked, cause));
            }
            None => {
                fx.replan_by(cx.now);
                return Err((WaitReason::PoolBlocked, format!("pool {} has just changed", node.pool)));
            }
        };
        let reason =
            purpose.map_or_else(|| node.reason.to_string(), |purpose| format!("{purpose}; {}", node.reason));
        let launch = Launch { request: Box::new(request), reason };
        if !self.intents.add(id.clone(), intent, launch, fleet.iter().map(|node| node.pods.clone()).collect())
        {
            let full = format!(
                "the ConfigMap {INTENTS_CONFIG_MAP} is full, so further launches wait until starting nodes have registered"
            );
            fx.problems.raise(ProblemKind::Intents, full.clone(), cx.now);
            return Err((WaitReason::Halted, full));
        }
        Ok(id)
    }

    /// Drops the intents that have done their job, sends those that are recorded, and records the rest.
    pub fn follow_intents(&mut self, nodes: &Nodes, cx: &Context<'_>, fx: &mut Effects) {
        let unregistered = |id: &InstanceId| {
            nodes
                .get(id)
                .is_some_and(|it| !it.is_going() && it.node(cx).is_none_or(|node| !is_registered(node)))
        };
        if cx.views.behind(&[Kind::Node, Kind::Pod]).is_none() {
            self.unused.review(nodes, cx);
            // While no listing comes, an instance that has brought no Node in time is of no use anyway.
            self.intents.settle_uncertain(cx.now.checked_sub(cx.settings().join_timeout).ok());
        }
        self.intents.prune(|intent| self.gate.admits(&intent.pool, &intent.offering.zone), unregistered);
        self.send_recorded(cx, fx);
        self.intents.record(cx, fx);
    }

    pub fn take_written(
        &mut self,
        result: ClusterResult<Option<Revision>>,
        nodes: &Nodes,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        self.intents.take_written(result, cx, fx);
        self.follow_intents(nodes, cx, fx);
    }

    /// The only place where the provisioner asks EC2 for instances.
    fn send_recorded(&mut self, cx: &Context<'_>, fx: &mut Effects) {
        for (id, Intent { count, offering, pool, .. }, Launch { request, reason }) in
            self.intents.take_recorded()
        {
            let subject = format!("{count} x {offering} for pool {pool}");
            fx.journal.record(cx.now, Action::Launch, subject, reason);
            self.recent.push_back((cx.now, id.clone(), count));
            let (Io { cloud, clock, .. }, random) = (fx.io.clone(), Random::from_rng(&mut fx.random));
            let gate = self.gate.clone();
            fx.call(async move {
                let is_admitted = || gate.admits(&pool, &offering.zone);
                let attempt = send(cloud.as_ref(), clock, &request, &is_admitted, random).await;
                Event::FleetAnswered(id, request, attempt)
            });
        }
    }

    pub fn take_reply(
        &mut self,
        id: &IntentId,
        request: &FleetRequest,
        attempt: Option<Attempt>,
        nodes: &mut Nodes,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        fx.replan_by(cx.now);
        let Some(attempt) = attempt else {
            let subject = format!("{} {} nodes in {}", request.count, request.capacity_type, request.zone);
            let why =
                self.gate.hold().map_or("its pool or zone takes no more nodes".to_owned(), |(_, why)| why);
            fx.journal.record(cx.now, Action::LaunchFailed, subject, format!("not sent: {why}"));
            return self.settle_by_reply(id, Certainty::Known, cx.now);
        };
        fx.observe(request.evidence(&attempt.outcome, LaunchSource::Provision));
        let launched = attempt.outcome.as_ref().map_or(&[][..], |reply| &reply.launched);
        for (instance, instance_type) in launched {
            let instance = Instance {
                id: instance.clone(),
                offering: request.offering(instance_type),
                subnet: Some(request.subnet.clone()),
                image: request.template.image.clone(),
                launched: cx.now,
                state: InstanceState::Live,
                state_reason: None,
                ownership: Some(request.ownership.clone()),
            };
            self.take_named(instance, nodes, cx);
        }
        self.launched += launched.len() as u64;
        if attempt.outcome.is_ok() {
            self.latency.record(attempt.took);
        }
        self.settle_by_reply(id, attempt.certainty, cx.now);
        self.take_refusals(request, &attempt.outcome, cx, fx);
    }

    fn settle_by_reply(&mut self, id: &IntentId, certainty: Certainty, now: Timestamp) {
        if let Some(launched) = self.intents.settle_by_reply(id, certainty, now) {
            let charged = self.recent.iter_mut().filter(|(_, intent, _)| intent == id);
            charged.for_each(|(.., count)| *count = launched);
        }
    }

    fn take_refusals(
        &mut self,
        request: &FleetRequest,
        outcome: &CloudResult<FleetReply>,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        let (launched, errors) = match outcome {
            Ok(reply) => (reply.launched.len(), reply.refused.iter().map(|it| &it.error).collect_vec()),
            Err(error) => (0, vec![error]),
        };
        self.cooldowns.learn(request, outcome, cx);
        if errors.iter().any(|error| error.reason == FailureReason::Throttled) {
            self.throttles += 1;
            let wait =
                backoff(Duration::from_secs(2), Duration::from_secs(60), self.throttles, &mut fx.random);
            self.held_until = cx.now + wait;
        } else {
            self.throttles = 0;
        }
        if launched >= request.count as usize {
            return;
        }
        let subject = format!(
            "{} of {} {} nodes in {}",
            request.count as usize - launched,
            request.count,
            request.capacity_type,
            request.zone
        );
        let causes =
            errors.iter().map(|error| format!("{} ({})", error.reason, error.code)).unique().join(", ");
        let causes = if causes.is_empty() { "EC2 gave no reason".to_owned() } else { causes };
        fx.journal.record(cx.now, Action::LaunchFailed, subject, causes);
        if let Some(error) = errors.iter().find(|error| error.reason != FailureReason::Capacity) {
            fx.problems.raise(ProblemKind::Launch, format!("launching: {}", error.with_fix()), cx.now);
        }
    }

    /// EC2 has named this instance as ours, in a fleet's reply or in a listing.
    pub fn take_named(&mut self, instance: Instance, nodes: &mut Nodes, cx: &Context<'_>) {
        let named = OwnedInstance::new(instance, cx.now);
        match nodes.get_mut(&named.id) {
            None => self.adopt(named, nodes, cx),
            Some(owned) if !owned.confirmed => {
                let is_counted = owned.intent.is_some();
                owned.confirm(named);
                if !is_counted {
                    self.intents.account_for(owned);
                }
            }
            Some(_) => {}
        }
    }

    /// Starts the record of an instance, and counts it towards its intent.
    pub fn adopt(&mut self, mut owned: OwnedInstance, nodes: &mut Nodes, cx: &Context<'_>) {
        self.intents.account_for(&mut owned);
        self.unused.note(&owned, cx);
        nodes.insert(owned);
    }

    /// `seen_until` is how far a listing can be trusted. Says whether any intent was waiting for one.
    pub fn settle_uncertain(&mut self, seen_until: Option<Timestamp>) -> bool {
        let were_uncertain = self.intents.are_uncertain();
        self.intents.settle_uncertain(seen_until);
        were_uncertain
    }
}
