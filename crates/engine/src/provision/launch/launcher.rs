//! From planned nodes to fleets, and from a fleet's reply to instances.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;
use rand::{RngExt, SeedableRng};
use spotlevel_core::{
    Random,
    model::{FailureReason, InstanceId, IntentId, LaunchSource, Revision},
    plan::{Machine, PlannedNode},
};

use super::{
    cooldown::Cooldowns,
    intents::{Intent, Intents, Launch},
    request::prepare,
    send::{Attempt, send},
};
use crate::{
    clock::backoff,
    cloud::{CloudResult, FleetReply, FleetRequest, Instance, InstanceState},
    cluster::ClusterResult,
    latency::{Latency, LatencyRecorder},
    provision::{Context, Effects, Event, Io, Nodes, OwnedInstance, context, nodes::is_registered},
    status::{Action, ProblemKind},
};

const CEILING_WINDOW: Duration = Duration::from_secs(60);

pub struct Launcher {
    intents: Intents,
    cooldowns: Cooldowns,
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
            cooldowns: Cooldowns::default(),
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
    pub fn launch(&mut self, nodes: &[PlannedNode], cx: &Context<'_>, fx: &mut Effects) -> Vec<IntentId> {
        let mut fleets: BTreeMap<_, Vec<&PlannedNode>> = BTreeMap::new();
        for node in nodes {
            let key =
                (&node.pool, &node.zone, &node.subnet, node.capacity_type, &node.types, &node.custom_labels);
            fleets.entry(key).or_default().push(node);
        }
        let mut opened = Vec::new();
        for fleet in fleets.into_values() {
            let (node, count) = (fleet[0], fleet.len() as u32);
            let id = IntentId::from(format!("{:032x}", fx.random.random::<u128>()));
            match prepare(&id, node, count, cx) {
                Some(Ok((intent, request))) => {
                    let launch = Launch { request: Box::new(request), reason: node.reason.to_string() };
                    let pods = fleet.iter().map(|node| node.pods.clone()).collect();
                    self.intents.add(id.clone(), intent, launch, pods);
                    opened.push(id);
                }
                Some(Err(cause)) => {
                    let subject = format!("pool {}", node.pool);
                    fx.journal.record(cx.now, Action::LaunchFailed, subject, cause.clone());
                    self.cooldowns.block_pool(&node.pool, cause, cx.now);
                }
                None => fx.replan_by(cx.now),
            }
        }
        opened
    }

    /// Drops the intents that have done their job, sends those that are recorded, and records the rest.
    pub fn follow_intents(&mut self, nodes: &Nodes, cx: &Context<'_>, fx: &mut Effects) {
        let unregistered = |id: &InstanceId| {
            nodes
                .get(id)
                .is_some_and(|it| !it.is_going() && it.node(cx).is_none_or(|node| !is_registered(node)))
        };
        self.intents.prune(|intent| may_still_launch(intent, cx), unregistered);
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
            fx.call(async move {
                let attempt = send(cloud.as_ref(), clock, &request, random).await;
                Event::FleetAnswered(id, request, attempt)
            });
        }
    }

    pub fn take_reply(
        &mut self,
        id: &IntentId,
        request: &FleetRequest,
        attempt: Attempt,
        nodes: &mut Nodes,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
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
            self.adopt(instance, nodes, cx.now);
        }
        self.launched += launched.len() as u64;
        if attempt.outcome.is_ok() {
            self.latency.record(attempt.took);
        }
        if let Some(launched) = self.intents.settle_by_reply(id, attempt.uncertain, cx.now) {
            let charged = self.recent.iter_mut().filter(|(_, intent, _)| intent == id);
            charged.for_each(|(.., count)| *count = launched);
        }
        self.take_refusals(request, &attempt.outcome, cx, fx);
        fx.replan_by(cx.now);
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

    /// Starts a record for an instance, whether a fleet's reply or a listing named it first.
    pub fn adopt(&mut self, instance: Instance, nodes: &mut Nodes, now: Timestamp) {
        if nodes.get(&instance.id).is_none() {
            let mut owned = OwnedInstance::new(instance, now);
            self.intents.account_for(&mut owned);
            nodes.insert(owned);
        }
    }

    /// Whether any intent was waiting for a listing.
    pub fn settle_by_listing(&mut self, began: Timestamp) -> bool {
        let were_uncertain = self.intents.are_uncertain();
        self.intents.settle_by_listing(began);
        were_uncertain
    }
}

/// The brakes and the config may have changed since it was planned.
fn may_still_launch(intent: &Intent, cx: &Context<'_>) -> bool {
    !cx.is_frozen()
        && !cx.brakes().retires(&intent.pool)
        && cx.pool(&intent.pool).is_some()
        && !context::exclusions(cx).contains_key(&intent.offering.zone)
}
