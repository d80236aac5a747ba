//! `steer.rebalance`: the planner chooses a node to move, and Karpenter replaces it within its own budgets.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use spotlevel_core::{
    model::{ClusterState, NodeClaim, ObjectName, PoolName, duration},
    plan::{
        MachineId, Snapshot,
        moves::{self, Levelling, MoveRules, Moves, ServingNode},
        steer::{Steering, machine_id},
    },
};

use super::{
    admissions::sees_enough,
    marks::{self, Annotations},
};
use crate::{
    clock::Clock,
    cluster::{Cluster, ClusterError, ClusterResult},
    jobs::Jobs,
    provision::{Context, Journal},
    status::{Action, Problem, ProblemKind},
};

const SEARCH_EVERY: Duration = Duration::from_secs(30);
/// Karpenter looks for drift every few seconds, so by then a budget or a pod is holding it.
const BEGINS_WITHIN: Duration = Duration::from_secs(10 * 60);
/// A replacement that has not come up by then has failed.
const ENDS_WITHIN: Duration = Duration::from_secs(30 * 60);
/// After a mark that led nowhere.
const REST: Duration = Duration::from_secs(3600);
const RETRY: Duration = Duration::from_secs(15);

pub enum Event {
    Searched(Moves),
    Written { claim: Arc<NodeClaim>, action: Action, reason: String, result: ClusterResult<()> },
}

pub struct Rebalancer {
    /// `None` in a dry run, which therefore cannot write.
    cluster: Option<Arc<dyn Cluster>>,
    clock: Clock,
    jobs: Jobs<Event>,
    levelling: Levelling,
    next_search: Timestamp,
    /// The move that the last search found, to be checked against the next view.
    found: Option<(MachineId, String)>,
    steerable: BTreeSet<PoolName>,
    /// As last seen.
    marked: Option<Arc<NodeClaim>>,
    /// With a mark that has been sent, and that the watch has yet to show.
    marking: Option<Arc<NodeClaim>>,
    /// A claim as it was before a write. Nothing more is written until the watch shows it changed, or until then.
    written: Option<(Arc<NodeClaim>, Timestamp)>,
    resting: BTreeMap<ObjectName, Timestamp>,
    error: Option<String>,
    pub marks: u64,
}

impl Rebalancer {
    pub fn new(cluster: Option<Arc<dyn Cluster>>, clock: Clock) -> Self {
        Self {
            cluster,
            clock,
            jobs: Jobs::default(),
            levelling: Levelling::new(),
            next_search: clock.now(),
            found: None,
            steerable: BTreeSet::new(),
            marked: None,
            marking: None,
            written: None,
            resting: BTreeMap::new(),
            error: None,
            marks: 0,
        }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Event {
        self.jobs.next().await
    }

    pub fn handle(&mut self, event: Event, journal: &mut Journal, now: Timestamp) {
        match event {
            Event::Searched(Moves { moves, levelling, .. }) => {
                // The replacement of a pool with one zone would not pass through steering.
                let mut steered = moves
                    .into_iter()
                    .filter(|it| it.replacements.iter().all(|it| self.steerable.contains(&it.pool)));
                (self.found, self.levelling) = (steered.next().map(|it| (it.machine, it.why)), levelling);
            }
            Event::Written { claim, action, reason, result: Ok(()) } => {
                self.marks += u64::from(action == Action::Mark);
                journal.record(now, action, format!("NodeClaim {}", claim.name), reason);
                (self.written, self.error) = (Some((claim, Timestamp::MAX)), None);
            }
            Event::Written { claim, result: Err(error), .. } => {
                if matches!(error, ClusterError::Conflict | ClusterError::NotFound) {
                    self.marking = None;
                } else {
                    self.error = Some(format!("cannot change the mark on NodeClaim {}: {error}", claim.name));
                }
                self.written = Some((claim, now + RETRY));
            }
        }
    }

    pub fn problem(&self) -> Option<Problem> {
        self.error.as_ref().map(|error| ProblemKind::Steering.because(error))
    }

    /// Does the next thing that is due. At most one claim is marked at any time.
    pub fn follow(
        &mut self,
        steering: &Steering,
        snapshot: &Snapshot,
        journal: &mut Journal,
        cx: &Context<'_>,
    ) {
        let claims = &cx.cluster.node_claims;
        let found = self.found.take();
        self.resting.retain(|_, until| cx.now < *until);
        self.written.take_if(|(claim, until)| cx.now >= *until || claims.get(&claim.name) != Some(&*claim));
        let marked = claims.values().find(|claim| marks::marked_at(claim).is_some());
        if let Some(gone) =
            std::mem::replace(&mut self.marked, marked.cloned()).filter(|it| !claims.contains_key(&it.name))
        {
            self.judge(&gone, journal, cx);
        }
        if !self.jobs.is_empty() || self.written.is_some() {
            return;
        }
        self.marking = None;
        if let Some(claim) = marked {
            if let Some(reason) = self.objection(claim, steering, cx).filter(|_| !claim.deleting) {
                self.write(claim, marks::unmark(claim), Action::Unmark, reason);
            }
        } else if !cx.config.settings.steer.rebalance || steering.is_level() {
            (self.levelling, self.error) = (Levelling::new(), None);
        } else if !cx.views.are_all_current() {
            // A pod, a budget or a volume that is not known may forbid the move.
        } else if let Some((machine, reason)) = found {
            let claim = claims.values().find(|claim| machine_id(claim) == machine);
            if let Some(claim) = claim.filter(|it| self.may_mark(it, cx) && steering.has_better_zone_for(it))
            {
                self.mark(claim, reason, journal, cx.now);
            }
        } else if cx.now >= self.next_search {
            self.search(steering, snapshot, cx);
        }
    }

    /// Takes the mark back, since nobody may be left to do so.
    pub async fn stop(mut self) {
        if self.marking.is_some() && !self.jobs.is_empty() {
            self.jobs.next().await;
        }
        let claim = self.marked.or(self.marking).filter(|claim| !claim.deleting);
        if let Some((cluster, claim)) = self.cluster.zip(claim)
            && let Err(error) = cluster.annotate_node_claim(&claim.name, None, &marks::unmark(&claim)).await
        {
            tracing::warn!("cannot take the mark back from NodeClaim {}: {error}", claim.name);
        }
    }

    fn may_mark(&self, claim: &NodeClaim, cx: &Context<'_>) -> bool {
        let selected = &cx.config.settings.steer.pools;
        marks::can_be_marked(claim)
            && (selected.is_empty() || selected.contains(&claim.pool))
            && cx.brakes().pause_of(&claim.pool, cx.now).is_none()
            && !self.resting.contains_key(&claim.name)
    }

    fn search(&mut self, steering: &Steering, snapshot: &Snapshot, cx: &Context<'_>) {
        let steady_for = cx.settings().steady_for;
        self.next_search = cx.now + SEARCH_EVERY.min(steady_for);
        self.steerable = steering.steerable_pools().cloned().collect();
        let claims = &cx.cluster.node_claims;
        // Karpenter's own work changes the balance, and uses the same budgets.
        if self.steerable.is_empty()
            || claims.values().any(|it| it.launched.is_none() || it.disrupting && !it.deleting)
        {
            return;
        }
        let serving = claims.values().filter(|claim| self.may_mark(claim, cx)).map(|claim| ServingNode {
            machine: machine_id(claim),
            launched: claim.created,
            quiet_since: claim.created,
            due: None,
            tried_before: false,
            resting: false,
        });
        let (serving, mut snapshot): (Vec<_>, _) = (serving.collect(), snapshot.clone());
        let (rules, levelling) =
            (MoveRules { rebalance: true, replace_at_risk: false, steady_for }, self.levelling.clone());
        let search = self.clock.compute(move || {
            // Here the planner stands in for Karpenter, so its nodes get Karpenter's labels.
            Arc::<ClusterState>::make_mut(&mut snapshot.cluster).karpenter_pools.clear();
            Event::Searched(moves::choose_for_balance(&snapshot, &serving, rules, levelling))
        });
        self.jobs.start(search);
    }

    fn mark(&mut self, claim: &Arc<NodeClaim>, reason: String, journal: &mut Journal, now: Timestamp) {
        if self.cluster.is_some() {
            let patch = marks::mark(claim, &reason, now);
            self.marking = Some(Arc::new(marks::patched(claim, &patch)));
            return self.write(claim, patch, Action::Mark, reason);
        }
        // Nothing will follow, so the same would be found at every search.
        self.next_search = now + BEGINS_WITHIN;
        journal.record(now, Action::WouldMark, format!("NodeClaim {}", claim.name), reason);
    }

    /// Why the mark should be taken back.
    fn objection(&mut self, claim: &NodeClaim, steering: &Steering, cx: &Context<'_>) -> Option<String> {
        let limit = if claim.disrupting { ENDS_WITHIN } else { BEGINS_WITHIN };
        let (settings, is_overdue) = (&cx.config.settings.steer, cx.now >= marks::marked_at(claim)? + limit);
        let reason = match () {
            () if !settings.rebalance => "steer.rebalance is off",
            () if !settings.pools.is_empty() && !settings.pools.contains(&claim.pool) => {
                "its pool is not in steer.pools"
            }
            () if cx.brakes().pause_of(&claim.pool, cx.now).is_some() => "disruption is paused",
            () if is_overdue => {
                self.resting.insert(claim.name.clone(), cx.now + REST);
                let waited = duration::format(limit);
                return Some(format!(
                    "Karpenter has not replaced it in {waited}; a budget or a pod may be holding it"
                ));
            }
            () if claim.disrupting => return None,
            () if !sees_enough(cx.views) => "a watch is behind, so its replacement would not be steered",
            () if claim.launched.as_ref().is_some_and(|it| cx.is_shifted(&it.zone)) => {
                "its zone is under a zonal shift"
            }
            () if !steering.has_better_zone_for(claim) => {
                "no zone that can deliver is a node behind its own any more"
            }
            () => return None,
        };
        Some(reason.to_owned())
    }

    /// Where Karpenter put the replacement back into the same zone, more marks would only evict more pods.
    fn judge(&mut self, gone: &NodeClaim, journal: &mut Journal, cx: &Context<'_>) {
        let since = marks::marked_at(gone).unwrap_or(cx.now);
        let newer = cx.cluster.node_claims.values().filter(|claim| claim.created >= since);
        let mut zones = newer.filter_map(|claim| Some(&claim.launched.as_ref()?.zone)).peekable();
        let own = gone.launched.as_ref().map(|offering| &offering.zone);
        if zones.peek().is_some() && zones.all(|zone| Some(zone) == own) {
            self.next_search = cx.now + REST;
            let why = format!(
                "NodeClaim {} was replaced in its own zone, so none is marked for {}",
                gone.name,
                duration::format(REST)
            );
            journal.record(cx.now, Action::BackOff, "rebalancing".to_owned(), why);
        }
    }

    fn write(&mut self, claim: &Arc<NodeClaim>, patch: Annotations, action: Action, reason: String) {
        let (Some(cluster), claim) = (self.cluster.clone(), claim.clone()) else { return };
        self.jobs.start(async move {
            // To take a mark back is right whatever else has changed, and Karpenter writes to a drifted claim often.
            let seen = (action == Action::Mark).then_some(claim.as_ref());
            let result = cluster.annotate_node_claim(&claim.name, seen, &patch).await;
            Event::Written { claim, action, reason, result }
        });
    }
}
