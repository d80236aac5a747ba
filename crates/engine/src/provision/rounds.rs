//! When to plan, and handing the result on. One round runs at a time, so no two can launch for one pod.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use spotlevel_core::{
    model::{ObjectKey, PoolName},
    plan::{
        self, Host, MachineId, Plan, Snapshot,
        moves::{self, Held, Levelling},
    },
};

use super::{Context, Provisioner, owned::Phase};

/// Pods that arrive together are planned together, which packs them better.
const BATCH_IDLE: Duration = Duration::from_millis(300);
const BATCH_LONGEST: Duration = Duration::from_secs(5);
const REPLAN_CHANGED: Duration = Duration::from_secs(3);
/// Cool-downs end and weights move without any change in the cluster.
const REPLAN_UNCHANGED: Duration = Duration::from_secs(15);
const MOVES_CHANGED: Duration = Duration::from_secs(10);
const MOVES_UNCHANGED: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Rounds {
    running: bool,
    /// When the first and the latest unplanned pod arrived.
    batch: Option<(Timestamp, Timestamp)>,
    hurried: bool,
    changed_since_plan: bool,
    changed_since_moves: bool,
    last_plan: Timestamp,
    last_moves: Timestamp,
    /// When a node that was not yet eligible for a move becomes so.
    next_moves: Option<Timestamp>,
    /// The pods that the last finished plan put on Ready nodes, and when it began.
    placed: (BTreeSet<ObjectKey>, Timestamp),
    levelling: Levelling,
    pub held: Vec<Held>,
}

impl Rounds {
    pub fn note_change(&mut self) {
        (self.changed_since_plan, self.changed_since_moves) = (true, true);
    }

    pub fn note_new_demand(&mut self, now: Timestamp) {
        self.batch = Some((self.batch.map_or(now, |(first, _)| first), now));
    }

    pub fn hurry(&mut self) {
        self.hurried = true;
        self.note_change();
    }

    pub fn planned_since(&self, moment: Timestamp) -> bool {
        self.placed.1 >= moment
    }

    pub fn has_room_for(&self, pod: &ObjectKey, since: Timestamp) -> bool {
        self.planned_since(since) && self.placed.0.contains(pod)
    }

    fn plan_due(&self) -> Timestamp {
        match self.batch {
            Some((first, latest)) => (latest + BATCH_IDLE).min(first + BATCH_LONGEST),
            None if self.hurried => self.last_plan,
            None if self.changed_since_plan => self.last_plan + REPLAN_CHANGED,
            None => self.last_plan + REPLAN_UNCHANGED,
        }
    }

    fn moves_due(&self) -> Timestamp {
        let soonest = self.last_moves + MOVES_CHANGED;
        let latest = if self.changed_since_moves { soonest } else { self.last_moves + MOVES_UNCHANGED };
        self.next_moves.map_or(latest, |next| next.clamp(soonest, latest))
    }
}

impl Provisioner {
    pub(super) fn start_round(&mut self, cx: &Context<'_>) {
        if self.rounds.running {
            return;
        }
        let wants_plan = self.has_demand(cx);
        if !wants_plan {
            (self.rounds.batch, self.rounds.hurried) = (None, false);
            self.rounds.placed.0.clear();
            self.waiting.clear();
        }
        if wants_plan && self.is_due(self.rounds.plan_due().max(self.launches.held_until), cx) {
            self.plan_launches(cx);
        } else if !self.may_disrupt(cx) {
            self.rounds.held.clear();
        } else if self.rounds.batch.is_none()
            && self.is_due(self.rounds.moves_due().max(self.launches.held_until), cx)
        {
            self.plan_moves(cx);
        }
    }

    fn has_demand(&self, cx: &Context<'_>) -> bool {
        let staying = |pool: &PoolName| {
            self.owned
                .values()
                .filter(|it| it.pool == *pool && matches!(it.phase, Phase::Starting | Phase::Serving))
                .count()
        };
        let leaving =
            self.owned.values().filter(|owned| owned.is_going() || matches!(owned.phase, Phase::Draining(_)));
        cx.cluster.unbound_pods().any(|pod| pod.is_waiting())
            || leaving
                .filter_map(|owned| owned.node.as_ref())
                .any(|node| cx.cluster.pods_on(node).any(|pod| pod.is_movable()))
            || cx.pools().any(|pool| pool.min_nodes > 0 && staying(&pool.name) < pool.min_nodes as usize)
    }

    fn snapshot(&mut self, cx: &Context<'_>) -> Snapshot {
        let mut snapshot = cx.snapshot(self.machines());
        snapshot.observed_allocatable = self.joins.observed_allocatable(cx);
        self.cooldowns.add_to(&mut snapshot.blocks, cx.now);
        for pool in cx.pools().filter(|pool| cx.brakes().retires(&pool.name)) {
            let cause = "it is being retired; `spotlevel resume` with `--pool` or `--retirement` lifts that";
            snapshot.blocks.pools.insert(pool.name.clone(), cause.to_owned());
        }
        snapshot
    }

    fn run_round<T: Send + 'static>(
        &mut self,
        think: impl FnOnce() -> T + Send + 'static,
        react: impl FnOnce(&mut Self, &Context<'_>, T) + Send + 'static,
    ) {
        self.rounds.running = true;
        self.call(self.io.clock.compute(think), |this, cx, result| {
            this.rounds.running = false;
            if cx.synced {
                react(this, cx, result);
            }
            this.start_round(cx);
            this.follow_intents(cx);
        });
    }

    fn plan_launches(&mut self, cx: &Context<'_>) {
        let rounds = &mut self.rounds;
        (rounds.batch, rounds.hurried, rounds.changed_since_plan, rounds.last_plan) =
            (None, false, false, cx.now);
        let (snapshot, began) = (self.snapshot(cx), cx.now);
        self.run_round(move || plan::plan(&snapshot), move |this, cx, plan| this.take_plan(&plan, began, cx));
    }

    fn take_plan(&mut self, plan: &Plan, began: Timestamp, cx: &Context<'_>) {
        let placed = plan.expected.iter().filter(|(_, host)| self.is_serving(host));
        self.rounds.placed = (placed.map(|(pod, _)| pod.clone()).collect(), began);
        let allowed = if cx.is_frozen() { 0 } else { self.launch_allowance(cx).min(plan.nodes.len()) };
        self.launch(&plan.nodes[..allowed], cx);
        self.explain_waiting(plan, allowed, cx);
    }

    pub(super) fn is_serving(&self, host: &Host) -> bool {
        match host {
            Host::Own(MachineId::Instance(id)) => {
                self.owned.get(id).is_some_and(|it| matches!(it.phase, Phase::Serving))
            }
            Host::Own(MachineId::Intended(..)) => false,
            Host::Other(_) => true,
        }
    }

    fn plan_moves(&mut self, cx: &Context<'_>) {
        let rounds = &mut self.rounds;
        (rounds.changed_since_moves, rounds.last_moves, rounds.next_moves) = (false, cx.now, None);
        let candidates = self.candidates(cx);
        if candidates.is_empty() {
            return self.rounds.held.clear();
        }
        let rules = cx.settings().move_rules();
        let (snapshot, levelling) = (self.snapshot(cx), self.rounds.levelling.clone());
        self.run_round(
            move || moves::choose(&snapshot, &candidates, rules, levelling),
            |this, cx, chosen| {
                let rounds = &mut this.rounds;
                (rounds.held, rounds.levelling, rounds.next_moves) =
                    (chosen.held, chosen.levelling, chosen.look_again);
                chosen.moves.into_iter().for_each(|chosen| this.start_move(chosen, cx));
            },
        );
    }
}
