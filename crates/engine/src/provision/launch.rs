//! From planned nodes to fleets, and from a fleet's reply to instances.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;
use rand::{RngExt, SeedableRng};
use spotlevel_core::{
    Random,
    launch::{NodeLaunch, node_template},
    model::{FailureReason, IntentId, LaunchSource, duration, labels},
    plan::PlannedNode,
};

use super::{
    Context, Io, Provisioner, context,
    drift::Fingerprint,
    intents::{Intent, Open, Progress},
    owned::Owned,
};
use crate::{
    clock::backoff,
    cloud::{CloudResult, FleetReply, FleetRequest, Instance, InstanceState, Ownership, Purpose},
    latency::LatencyRecorder,
    status::Action,
};

const CEILING_WINDOW: Duration = Duration::from_secs(60);
/// Sends of one request whose outcome stays unknown. With the wait below, on-demand still comes within a minute.
const SENDS: u32 = 4;
/// How long after the last such send its instances may take to be listed.
const LISTING_LAG: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Launches {
    /// Nodes asked for within the ceiling's window, less those refused.
    recent: VecDeque<(Timestamp, IntentId, u32)>,
    throttles: u32,
    pub held_until: Timestamp,
    pub total: u64,
    pub latency: LatencyRecorder,
}

struct Attempt {
    outcome: CloudResult<FleetReply>,
    /// Some send may have taken effect without saying so.
    uncertain: bool,
    took: Duration,
}

impl Provisioner {
    /// How many more nodes the ceiling allows just now.
    pub(super) fn launch_allowance(&mut self, cx: &Context<'_>) -> usize {
        self.launches.recent.retain(|(at, ..)| cx.now < *at + CEILING_WINDOW);
        let used: u32 = self.launches.recent.iter().map(|(.., count)| count).sum();
        let unsent =
            self.intents.open.values().filter(|open| matches!(open.progress, Progress::Unrecorded(_)));
        let used = used + unsent.map(Open::unaccounted).sum::<u32>();
        cx.settings().max_launches_per_minute.saturating_sub(used) as usize
    }

    /// Opens one intent for each zone and launch configuration. They are sent once recorded.
    pub(super) fn launch(&mut self, nodes: &[PlannedNode], cx: &Context<'_>) -> Vec<IntentId> {
        let mut fleets: BTreeMap<_, Vec<&PlannedNode>> = BTreeMap::new();
        for node in nodes {
            let key =
                (&node.pool, &node.zone, &node.subnet, node.capacity_type, &node.types, &node.custom_labels);
            fleets.entry(key).or_default().push(node);
        }
        let mut opened = Vec::new();
        for fleet in fleets.into_values() {
            let (node, count) = (fleet[0], fleet.len() as u32);
            let id = IntentId::from(format!("{:032x}", self.random.random::<u128>()));
            match self.prepare(&id, node, count, cx) {
                Some(Ok((intent, request))) => {
                    let progress = Progress::Unrecorded(Box::new((request, node.reason.to_string())));
                    let pods = fleet.iter().map(|node| node.pods.clone()).collect();
                    self.intents
                        .open
                        .insert(id.clone(), Open { intent, found: BTreeSet::new(), progress, pods });
                    opened.push(id);
                }
                Some(Err(cause)) => {
                    self.journal.record(
                        cx.now,
                        Action::LaunchFailed,
                        format!("pool {}", node.pool),
                        cause.clone(),
                    );
                    self.cooldowns.rest_pool(&node.pool, cause, cx.now);
                }
                None => self.wake(cx.now),
            }
        }
        opened
    }

    /// The brakes and the config may have changed since it was planned.
    pub(super) fn may_still_launch(&self, intent: &Intent, cx: &Context<'_>) -> bool {
        !cx.is_frozen()
            && !cx.brakes().retires(&intent.pool)
            && cx.pool(&intent.pool).is_some()
            && !context::exclusions(cx).contains_key(&intent.offering.zone)
    }

    /// `None` if the config changed while the node was being planned.
    fn prepare(
        &self,
        id: &IntentId,
        node: &PlannedNode,
        count: u32,
        cx: &Context<'_>,
    ) -> Option<Result<(Intent, FleetRequest), String>> {
        let pool = cx.pool(&node.pool)?;
        let (class, resolved, info) = (pool.class.as_ref()?, cx.resolved(pool)?, cx.account.info.as_ref()?);
        let instance_type = cx.market.catalogue.types.get(node.types.first()?)?;
        let mut shared = pool.labels.clone();
        shared.extend(node.custom_labels.clone());
        shared.insert(labels::POOL.to_owned(), pool.name.to_string());
        let cluster = &self.cluster_name;
        let template = match node_template(&NodeLaunch {
            cluster,
            info,
            pool,
            class,
            resolved,
            instance_type,
            labels: &shared,
        }) {
            Ok(template) => template,
            Err(cause) => return Some(Err(cause)),
        };
        let request = FleetRequest {
            token: id.as_str().into(),
            template,
            zone: node.zone.clone(),
            subnet: node.subnet.clone()?,
            capacity_type: node.capacity_type,
            types: node.types.clone(),
            count,
            ownership: Ownership {
                cluster: cluster.clone(),
                purpose: Purpose::Node,
                pool: Some(pool.name.clone()),
                intent: Some(id.clone()),
                deadline: None,
            },
            tags: class.tags.clone(),
        };
        let intent = Intent {
            pool: pool.name.clone(),
            offering: request.offering(&instance_type.name),
            subnet: request.subnet.clone(),
            count,
            custom_labels: node.custom_labels.clone(),
            fingerprint: Fingerprint::of(pool, resolved),
            created: cx.now,
        };
        Some(Ok((intent, request)))
    }

    pub(super) fn send_recorded(&mut self, cx: &Context<'_>) {
        let mut recorded = Vec::new();
        for (id, open) in &mut self.intents.open {
            match std::mem::replace(&mut open.progress, Progress::Sent) {
                Progress::Recorded(launch) => {
                    let ((request, reason), Intent { count, offering, pool, .. }) = (*launch, &open.intent);
                    self.journal.record(
                        cx.now,
                        Action::Launch,
                        format!("{count} x {offering} for pool {pool}"),
                        reason,
                    );
                    self.launches.recent.push_back((cx.now, id.clone(), *count));
                    recorded.push((id.clone(), request));
                }
                other => open.progress = other,
            }
        }
        for (id, request) in recorded {
            let (io, random) = (self.io.clone(), Random::from_rng(&mut self.random));
            self.call(
                async move { (send(&io, &request, random).await, request) },
                move |this, cx, (attempt, request)| {
                    this.take_reply(&id, &request, attempt, cx);
                },
            );
        }
    }

    fn take_reply(&mut self, id: &IntentId, request: &FleetRequest, attempt: Attempt, cx: &Context<'_>) {
        self.evidence.extend(request.evidence(&attempt.outcome, LaunchSource::Provision));
        let launched = attempt.outcome.as_ref().map_or(&[][..], |reply| &reply.launched);
        for (instance, instance_type) in launched {
            let instance = Instance {
                id: instance.clone(),
                offering: request.offering(instance_type),
                subnet: Some(request.subnet.clone()),
                image: request.template.image.clone(),
                launched: cx.now,
                state: InstanceState::Live,
                ownership: Some(request.ownership.clone()),
            };
            self.adopt(instance, cx);
        }
        self.launches.total += launched.len() as u64;
        if attempt.outcome.is_ok() {
            self.launches.latency.record(attempt.took);
        }
        if let Some(open) = self.intents.open.get_mut(id) {
            if attempt.uncertain && open.unaccounted() > 0 {
                open.progress = Progress::Uncertain(cx.now + LISTING_LAG);
            } else {
                open.settle();
                let charged = self.launches.recent.iter_mut().filter(|(_, intent, _)| intent == id);
                charged.for_each(|(.., count)| *count = open.intent.count);
            }
        }
        self.take_refusals(request, &attempt.outcome, cx);
        self.wake(cx.now);
    }

    fn take_refusals(&mut self, request: &FleetRequest, outcome: &CloudResult<FleetReply>, cx: &Context<'_>) {
        let (launched, errors) = match outcome {
            Ok(reply) => (reply.launched.len(), reply.refused.iter().map(|it| &it.error).collect_vec()),
            Err(error) => (0, vec![error]),
        };
        self.cooldowns.learn(request, outcome, cx);
        if errors.iter().any(|error| error.reason == FailureReason::Throttled) {
            self.launches.throttles += 1;
            let wait = backoff(
                Duration::from_secs(2),
                Duration::from_secs(60),
                self.launches.throttles,
                &mut self.random,
            );
            self.launches.held_until = cx.now + wait;
        } else {
            self.launches.throttles = 0;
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
        self.journal.record(cx.now, Action::LaunchFailed, subject, causes);
        if let Some(error) = errors.iter().find(|error| error.reason != FailureReason::Capacity) {
            self.problems.raise("launching", error.with_fix(), cx.now);
        }
    }

    /// Starts a record for an instance, whether a fleet's reply or a listing named it first.
    pub(super) fn adopt(&mut self, instance: Instance, cx: &Context<'_>) {
        if self.owned.contains_key(&instance.id) {
            return;
        }
        let mut owned = Owned::new(instance, cx.now);
        if let Some(open) = owned.intent.as_ref().and_then(|intent| self.intents.open.get_mut(intent)) {
            owned.planned_for = open.pods.get_mut(open.found.len()).map(std::mem::take).unwrap_or_default();
            open.found.insert(owned.id.clone());
            owned.custom_labels = open.intent.custom_labels.clone();
            owned.fingerprint = Some(open.intent.fingerprint.clone());
        }
        self.owned.insert(owned.id.clone(), owned);
    }
}

/// Resends the same token and parameters for as long as the outcome is unknown, within a bound.
async fn send(io: &Io, request: &FleetRequest, mut random: Random) -> Attempt {
    let mut sends = 0;
    loop {
        let began = io.clock.now();
        let outcome = io.cloud.launch(request).await;
        sends += 1;
        let unknown = match &outcome {
            Ok(_) => false,
            // A throttled resend says nothing about the send before it.
            Err(error) => {
                error.reason == FailureReason::Server || sends > 1 && error.reason == FailureReason::Throttled
            }
        };
        if !unknown || sends == SENDS {
            let uncertain = unknown || sends > 1 && outcome.is_err();
            return Attempt { outcome, uncertain, took: duration::between(began, io.clock.now()) };
        }
        io.clock.sleep(backoff(Duration::from_secs(1), Duration::from_secs(8), sends, &mut random)).await;
    }
}
