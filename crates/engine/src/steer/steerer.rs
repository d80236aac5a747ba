//! The leader's part in steering: it keeps the webhook's view current, and puts the other parts in order.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_core::{
    model::{Change, ClusterState, Evidence, NodeClaim, ObjectName, labels},
    plan::{
        Balance,
        steer::{self, Narrowing, Steering},
    },
};

use super::{
    admissions::{Admissions, View, sees_enough},
    failures::Failures,
    rebalancer::{self, Rebalancer},
};
use crate::{
    clock::Clock,
    cluster::Cluster,
    provision::{Context, Journal},
    status::{Problem, ProblemKind, SteeredCount, SteeringReport},
};

/// Weights and cool-downs change with time alone.
const RENEW_EVERY: Duration = Duration::from_secs(5);
/// A view takes time in proportion to the nodes, so changes are gathered for this long for each, and at least for 500.
const GATHER_PER_NODE: Duration = Duration::from_micros(100);
/// A claim that bypassed the webhook is listed as a problem for this long, unless a later one passes through.
const MISS_SHOWN_FOR: Duration = Duration::from_secs(3600);

pub enum Event {
    Due,
    Rebalancer(rebalancer::Event),
}

pub struct Steerer {
    /// Closes the webhook's view when the term ends, however it ends.
    admissions: Closing,
    clock: Clock,
    dry_run: bool,
    journal: Journal,
    failures: Failures,
    rebalancer: Rebalancer,
    renewed: Timestamp,
    due: Timestamp,
    /// The claims that have appeared since the last view.
    arrived: Vec<Arc<NodeClaim>>,
    /// In a dry run, what would have been done to each claim that still exists.
    withheld: BTreeMap<ObjectName, Narrowing>,
    /// Of the last view.
    balances: Vec<Balance>,
    has_steerable_pool: bool,
    /// When the first view on current watches was published.
    ready_since: Option<Timestamp>,
    missed: u64,
    last_missed: Option<(ObjectName, Timestamp)>,
}

struct Closing(Admissions);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Steerer {
    /// Without a `cluster` to write to, it is a dry run.
    pub fn new(
        admissions: Admissions,
        cluster: Option<Arc<dyn Cluster>>,
        clock: Clock,
        journal: Journal,
    ) -> Self {
        Self {
            admissions: Closing(admissions),
            clock,
            dry_run: cluster.is_none(),
            journal,
            failures: Failures::default(),
            rebalancer: Rebalancer::new(cluster, clock),
            renewed: clock.now(),
            due: clock.now(),
            arrived: Vec::new(),
            withheld: BTreeMap::new(),
            balances: Vec::new(),
            has_steerable_pool: true,
            ready_since: None,
            missed: 0,
            last_missed: None,
        }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Event {
        tokio::select! {
            biased;
            event = self.rebalancer.next() => Event::Rebalancer(event),
            () = self.clock.sleep_until(self.due) => Event::Due,
        }
    }

    pub fn handle(&mut self, event: Event, cx: &Context<'_>) {
        if let Event::Rebalancer(event) = event {
            self.rebalancer.handle(event, &mut self.journal, cx.now);
        }
        self.renew(cx);
    }

    /// Sees each change just before `cluster` does.
    pub fn notice(&mut self, change: &Change, cluster: &ClusterState, now: Timestamp) {
        let is_urgent = match change {
            Change::CapacityError(_, Some(error)) => {
                self.failures.note_error(error, now);
                true
            }
            Change::NodeClaim(name, after) => match (cluster.node_claims.get(name), after) {
                (None, Some(claim)) => {
                    self.arrived.push(claim.clone());
                    self.failures.awaits(name)
                }
                (Some(before), None) => {
                    self.failures.note_deleted(before, now);
                    false
                }
                // Its replacement is about to be reviewed.
                (Some(before), Some(after)) => after.disrupting && !before.disrupting,
                (None, None) => return,
            },
            Change::Node(..) => false,
            _ => return,
        };
        let gathering = GATHER_PER_NODE * cluster.nodes.len().max(500) as u32;
        self.due = self.due.min(if is_urgent { now } else { self.renewed + gathering });
    }

    /// Gives the webhook a new view.
    pub fn renew(&mut self, cx: &Context<'_>) {
        (self.renewed, self.due) = (cx.now, cx.now + RENEW_EVERY);
        let arrived = std::mem::take(&mut self.arrived);
        let claims = self.claims(&arrived, cx);
        let mut snapshot = cx.snapshot(steer::machines(cx.cluster, &claims));
        let mut steering = Steering::new(&snapshot, &claims, &cx.config.settings.steer.pools);
        self.failures.learn(&steering, &mut self.journal, cx);
        snapshot.blocks.offering_groups = self.failures.cooling().collect();
        steering.cooling = snapshot.blocks.offering_groups.keys().cloned().collect();
        self.rebalancer.follow(&steering, &snapshot, &mut self.journal, cx);
        self.balances.clone_from(&steering.balances);
        self.has_steerable_pool = steering.steerable_pools().next().is_some();

        let (is_current, arrivals) = (sees_enough(cx.views), arrived.len());
        let view = View { steering, is_current, dry_run: self.dry_run, clock: self.clock, made: cx.now };
        let unseen = self.admissions.0.publish(view, arrived);
        if unseen.len() < arrivals {
            self.last_missed = None;
        }
        // One that carries a reason was steered by the leader before, or was slow to appear.
        let is_missed = |claim: &&Arc<NodeClaim>| {
            claim.steering_reason().is_none() && self.ready_since.is_some_and(|since| claim.created >= since)
        };
        for claim in unseen.iter().filter(is_missed) {
            self.missed += 1;
            self.last_missed = Some((claim.name.clone(), cx.now));
        }
        self.ready_since = self.ready_since.or(is_current.then_some(cx.now));
        self.record_decisions();
    }

    /// In a dry run each is put where steering would have put it, or every claim would seem to go to the same zone.
    fn claims(&mut self, arrived: &[Arc<NodeClaim>], cx: &Context<'_>) -> Vec<Arc<NodeClaim>> {
        let claims = &cx.cluster.node_claims;
        if self.dry_run {
            let narrowings = arrived.iter().zip(self.admissions.0.narrowings_of(arrived));
            self.withheld.extend(narrowings.filter_map(|(claim, it)| Some((claim.name.clone(), it?))));
            self.withheld.retain(|name, _| claims.contains_key(name));
        }
        let as_steered = |claim: &Arc<NodeClaim>| {
            let Some(narrowing) = self.withheld.get(&claim.name) else { return claim.clone() };
            let mut claim = NodeClaim::clone(claim);
            narrowing.apply_to(&mut claim);
            if let Some(offering) = &mut claim.launched
                && !narrowing.values_of(labels::ZONE).contains(offering.zone.as_str())
                && let Some(zone) = narrowing.values_of(labels::ZONE).next()
            {
                offering.zone = zone.into();
            }
            Arc::new(claim)
        };
        claims.values().map(as_steered).collect()
    }

    /// The webhook leaves the writing of logs to this task, so that a slow log never delays a claim.
    pub fn record_decisions(&mut self) {
        for decision in self.admissions.0.take_decisions() {
            self.journal.record(decision.at, decision.action, decision.subject, decision.reason);
        }
    }

    pub fn take_evidence(&mut self) -> Vec<Evidence> {
        std::mem::take(&mut self.failures.evidence)
    }

    pub fn is_ready(&self) -> bool {
        self.ready_since.is_some()
    }

    pub async fn stop(self) {
        drop(self.admissions);
        self.rebalancer.stop().await;
    }

    pub fn problems(&self, cx: &Context<'_>) -> Vec<Problem> {
        let is_known = sees_enough(cx.views);
        let unknown =
            cx.config.settings.steer.pools.iter().filter(|name| is_known && cx.pool(name).is_none());
        let unknown = unknown.map(|name| {
            let known = cx.pools().map(|pool| &pool.name).join(", ");
            format!("steer.pools names {name}, which is not a NodePool; the cluster has: {known}")
        });
        let unsteerable = (is_known && !self.has_steerable_pool && cx.pools().next().is_some()).then(|| {
            "no selected NodePool permits more than one zone, so there is nothing to steer; `spotlevel diagnose` \
             prints a pool that does"
                .to_owned()
        });
        let missed = self.last_missed.iter().filter(|(_, at)| cx.now < *at + MISS_SHOWN_FOR).map(|(name, _)| {
            format!(
                "NodeClaim {name} was created without the webhook's answer; check the MutatingWebhookConfiguration, \
                 its caBundle, and that the API server can reach steer.listen"
            )
        });
        let messages = unknown.chain(unsteerable).chain(missed).chain(self.admissions.0.certificate_error());
        messages.map(|it| ProblemKind::Steering.because(it)).chain(self.rebalancer.problem()).collect()
    }

    pub fn report(&self, cx: &Context<'_>) -> SteeringReport {
        let counts = self.admissions.0.counts();
        let steered =
            counts.steered.into_iter().map(|((pool, zone), claims)| SteeredCount { pool, zone, claims });
        SteeringReport {
            balance_mode: cx.settings().balance,
            active: self.admissions.0.is_steering(),
            reviews: counts.reviews,
            steered: steered.collect(),
            missed: self.missed,
            failures: self.failures.counts.clone(),
            marks: self.rebalancer.marks,
            balance_if_steered: self.dry_run.then(|| self.balances.clone()),
            decisions: self.journal.recent(),
        }
    }
}
