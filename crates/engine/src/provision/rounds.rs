//! When to plan, and on what. One round counts at a time, so no two can launch for one pod.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use spotlevel_config::kubernetes::Kind;
use spotlevel_core::{
    model::{InstanceId, ObjectKey, Pause, PoolName},
    plan::{
        self, MachineId, Plan, Snapshot, Stage, WaitReason,
        moves::{self, BlockedRemoval, Levelling, Move, Moves, ServingNode},
    },
};

use super::{
    Context, Effects, Event, Launcher, Nodes, Phase,
    launch::{gate::Hold, join::Joins},
    removal::{drain::PlacedPods, health::is_stray},
    views::read_to_place,
};

/// Pods that arrive together are planned together, which packs them better.
const BATCH_IDLE: Duration = Duration::from_millis(300);
const BATCH_LONGEST: Duration = Duration::from_secs(5);
const REPLAN_CHANGED: Duration = Duration::from_secs(3);
/// Cool-downs end and weights move without any change in the cluster.
const REPLAN_UNCHANGED: Duration = Duration::from_secs(15);
const MOVES_CHANGED: Duration = Duration::from_secs(10);
const MOVES_UNCHANGED: Duration = Duration::from_secs(120);
/// A file that is still being written can be valid and lack a line, so no move is chosen on a config younger than this.
const CONFIG_SETTLE: Duration = Duration::from_secs(15);

#[derive(PartialEq)]
pub enum Round {
    Launches,
    Moves,
}

#[derive(Default)]
pub struct Rounds {
    running: Option<Round>,
    /// A search for moves was given up, and its result has yet to come.
    abandoned: bool,
    /// What the running round read has since changed beyond the usual.
    outdated: bool,
    reconfigured: Timestamp,
    /// When the first and the latest unplanned pod arrived.
    batch: Option<(Timestamp, Timestamp)>,
    hurried: bool,
    changed_since_plan: bool,
    changed_since_moves: bool,
    last_plan: Timestamp,
    last_moves: Timestamp,
    /// When a node that was not yet eligible for a move becomes so.
    next_moves: Option<Timestamp>,
    placed: PlacedPods,
    levelling: Levelling,
    held: Vec<BlockedRemoval>,
}

impl Rounds {
    pub fn note_change(&mut self) {
        (self.changed_since_plan, self.changed_since_moves) = (true, true);
    }

    pub fn note_new_demand(&mut self, now: Timestamp) {
        self.batch = Some((self.batch.map_or(now, |(first, _)| first), now));
    }

    pub fn discard_running(&mut self) {
        self.outdated = self.is_running();
    }

    /// A reclaimed node has two minutes, so its replacement does not wait for a search for moves to end.
    pub fn note_reclaim_warning(&mut self, now: Timestamp) {
        // Warnings come in bursts, and only the whole burst tells one type's end from a zone's.
        self.note_new_demand(now);
        if self.running == Some(Round::Moves) {
            self.finish();
            (self.abandoned, self.changed_since_moves) = (true, true);
        }
    }

    pub fn note_new_config(&mut self, now: Timestamp) {
        self.reconfigured = now;
    }

    /// Whether the round's result still holds.
    fn finish(&mut self) -> bool {
        self.running = None;
        !std::mem::take(&mut self.outdated)
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub fn placed(&self) -> &PlacedPods {
        &self.placed
    }

    /// The nodes that should be moved but cannot be.
    pub fn held(&self) -> &[BlockedRemoval] {
        &self.held
    }

    /// The round to start now, if any. None starts before `held_until`.
    pub fn due(
        &mut self,
        has_demand: bool,
        may_disrupt: bool,
        held_until: Timestamp,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) -> Option<Round> {
        if fx.take_replan() {
            self.hurried = true;
            self.note_change();
        }
        if !has_demand {
            (self.batch, self.hurried) = (None, false);
            self.placed.pods.clear();
        }
        if has_demand && fx.is_due(self.plan_due().max(held_until), cx) {
            return Some(Round::Launches);
        }
        if !may_disrupt {
            self.held.clear();
            return None;
        }
        (self.batch.is_none()
            && !self.abandoned
            && fx.is_due(self.moves_due().max(held_until).max(self.reconfigured + CONFIG_SETTLE), cx))
        .then_some(Round::Moves)
    }

    pub fn plan_launches(&mut self, snapshot: Snapshot, cx: &Context<'_>, fx: &mut Effects) {
        (self.batch, self.hurried, self.changed_since_plan, self.last_plan) = (None, false, false, cx.now);
        self.running = Some(Round::Launches);
        fx.call(fx.io.clock.compute(move || Event::LaunchesPlanned(Box::new(plan::plan(&snapshot)))));
    }

    /// Whether the plan may be acted on.
    pub fn take_plan(&mut self, plan: &Plan, nodes: &Nodes) -> bool {
        let holds = self.finish();
        if holds {
            let placed = plan.expected.iter().filter(|(_, host)| nodes.is_serving(host));
            self.placed =
                PlacedPods { pods: placed.map(|(pod, _)| pod.clone()).collect(), began: self.last_plan };
        }
        holds
    }

    pub fn plan_moves(
        &mut self,
        candidates: Vec<ServingNode>,
        snapshot: impl FnOnce() -> Snapshot,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        (self.changed_since_moves, self.last_moves, self.next_moves) = (false, cx.now, None);
        if candidates.is_empty() {
            return self.held.clear();
        }
        let (snapshot, rules, levelling) = (snapshot(), cx.settings().move_rules(), self.levelling.clone());
        self.running = Some(Round::Moves);
        let choose =
            move || Event::MovesChosen(Box::new(moves::choose(&snapshot, &candidates, rules, levelling)));
        fx.call(fx.io.clock.compute(choose));
    }

    /// Gives the moves that may be started.
    pub fn take_moves(&mut self, chosen: Moves) -> Vec<Move> {
        if std::mem::take(&mut self.abandoned) || !self.finish() {
            return Vec::new();
        }
        (self.held, self.levelling, self.next_moves) = (chosen.held, chosen.levelling, chosen.look_again);
        chosen.moves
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

pub fn has_demand(nodes: &Nodes, cx: &Context<'_>) -> bool {
    let staying = |pool: &PoolName| {
        nodes
            .iter()
            .filter(|it| it.pool == *pool && matches!(it.phase(), Phase::Starting | Phase::Serving))
            .count()
    };
    let leaving =
        nodes.iter().filter(|owned| owned.is_going() || matches!(owned.phase(), Phase::Draining(_)));
    cx.cluster.unbound_pods().any(|pod| pod.is_waiting())
        || leaving
            .filter_map(|owned| owned.node.as_ref())
            .any(|node| cx.cluster.pods_on(node).any(|pod| pod.is_movable()))
        || cx.pools().any(|pool| pool.min_nodes > 0 && staying(&pool.name) < pool.min_nodes as usize)
}

/// The pods that no node is launched for just now, whatever a plan would make of them.
pub fn held_pods(nodes: &Nodes, launcher: &Launcher, cx: &Context<'_>) -> BTreeMap<ObjectKey, Hold> {
    let mut held: BTreeMap<_, _> =
        launcher.unused().holds(nodes, cx.now).map(|(pod, hold)| (pod.clone(), hold)).collect();
    if !cx.views.are_all_current() {
        let leaving = nodes.iter().filter(|owned| owned.removal().is_some() || owned.has_ended());
        let displaced =
            leaving.filter_map(|owned| owned.node.as_ref()).flat_map(|node| cx.cluster.pods_on(node));
        for pod in cx.cluster.unbound_pods().chain(displaced) {
            held.extend(
                cx.views.behind(read_to_place(pod)).map(|why| (pod.key.clone(), (WaitReason::Halted, why))),
            );
        }
    }
    held
}

pub fn snapshot(nodes: &Nodes, launcher: &mut Launcher, joins: &Joins, cx: &Context<'_>) -> Snapshot {
    let mut snapshot = cx.snapshot(launcher.machines(nodes));
    if cx.views.incomplete(&[Kind::Node]).is_some() {
        // An instance that has long had no Node may have the one that cannot be read, so its room is unknown.
        let is_hidden =
            |id: &InstanceId| nodes.get(id).is_some_and(|owned| is_stray(owned, nodes, launcher.intents()));
        for machine in &mut snapshot.machines {
            if matches!(&machine.id, MachineId::Instance(id) if is_hidden(id)) {
                machine.stage = Stage::Draining;
            }
        }
    }
    snapshot.observed_allocatable = joins.observed_allocatable(cx);
    snapshot.blocks.pods = held_pods(nodes, launcher, cx).into_keys().collect();
    launcher.cooldowns_mut().add_to(&mut snapshot.blocks, cx.now);
    for pool in cx.pools().filter(|pool| cx.brakes().retires(&pool.name)) {
        let cause = "it is being retired; `spotlevel resume` with `--pool` or `--retirement` lifts that";
        snapshot.blocks.pools.insert(pool.name.clone(), cause.to_owned());
    }
    for pool in cx.pools().filter(|pool| !cx.is_frozen() && cx.pause_of(&pool.name) == Some(Pause::All)) {
        let cause = format!("it is paused; `spotlevel resume --pool {}` lifts that", pool.name);
        snapshot.blocks.pools.insert(pool.name.clone(), cause);
    }
    snapshot
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_gives_up_a_search_for_moves_but_not_a_round_of_launches() {
        let now = Timestamp::default();
        let mut rounds = Rounds { running: Some(Round::Moves), ..Rounds::default() };
        rounds.note_reclaim_warning(now);
        assert!(!rounds.is_running());

        rounds.running = Some(Round::Launches);
        rounds.note_reclaim_warning(now);
        rounds.take_moves(Moves { look_again: Some(now), ..Moves::default() });
        assert_eq!(rounds.next_moves, None, "the late result is not used");
        assert!(rounds.is_running());
        assert!(rounds.finish());
    }
}
