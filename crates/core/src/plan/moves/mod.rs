//! Which nodes to remove or replace, and why.

mod at_risk;
mod candidate;
mod consolidate;
mod due;
mod for_balance;
mod imbalance;
mod rebalance;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;

use self::candidate::RemovalCandidate;
pub use self::candidate::ServingNode;
pub use self::for_balance::choose_for_balance;
pub(super) use self::imbalance::Imbalance;
use super::speed::SpeedValues;
use super::{Balance, MachineId, PlannedNode, RemovalSimulation, Replacement, Snapshot, Stage};
use crate::model::{Arch, Disruption, GroupName, NodeName, ObjectKey, PoolName, Removal, ZoneName};

/// Bounds the time spent on nodes whose pods have nowhere better to go.
const FAILED_TRIES: usize = 200;

#[derive(Clone, Copy, Debug)]
pub struct MoveRules {
    pub rebalance: bool,
    pub replace_at_risk: bool,
    pub steady_for: Duration,
}

/// The groups that are not level. Carried from one round to the next.
pub type Levelling = BTreeMap<(GroupName, Arch), Gap>;

#[derive(Clone, Copy, Debug)]
pub enum Gap {
    /// Left to new demand and scale-down for now. It was this many vCPUs wide then.
    Watched { since: Timestamp, vcpus: f64 },
    /// They did not close it, so nodes are moved.
    Closing,
}

#[derive(Clone, Debug)]
pub struct Move {
    pub machine: MachineId,
    pub reason: Removal,
    pub why: String,
    /// To be Ready before the drain starts.
    pub replacements: Vec<PlannedNode>,
}

/// A node that is due to go but cannot.
#[derive(Clone, Debug)]
pub struct BlockedRemoval {
    pub node: NodeName,
    pub reason: Removal,
    pub blocker: String,
}

#[derive(Debug, Default)]
pub struct Moves {
    pub moves: Vec<Move>,
    pub held: Vec<BlockedRemoval>,
    pub levelling: Levelling,
    /// When time alone may change the answer.
    pub look_again: Option<Timestamp>,
}

/// Moves that can all be made together, within the pools' budgets. Those that launch nothing come first.
pub fn choose(snapshot: &Snapshot, serving: &[ServingNode], rules: MoveRules, levelling: Levelling) -> Moves {
    let candidates = RemovalCandidate::all(snapshot, serving);
    let mut search = MoveSearch::new(snapshot, rules, levelling);
    search.replace_due(&candidates);
    let mut by_group: BTreeMap<_, Vec<&RemovalCandidate<'_>>> = BTreeMap::new();
    for candidate in candidates.iter().filter(|it| it.is_movable_by_choice()) {
        by_group.entry((candidate.group.clone(), candidate.instance_type.arch)).or_default().push(candidate);
    }
    for members in by_group.values_mut() {
        members.sort_by(|a, b| a.removal_order(b));
        search.remove_surplus(members);
    }
    search.result.levelling.retain(|key, _| by_group.contains_key(key));
    for members in by_group.values() {
        if rules.replace_at_risk {
            search.replace_at_risk(members);
        }
        search.rebalance(members);
        search.replace_costly(members);
    }
    search.result
}

struct MoveSearch<'a> {
    snapshot: &'a Snapshot,
    rules: MoveRules,
    simulation: RemovalSimulation<'a>,
    pool_counts: BTreeMap<&'a PoolName, PoolCounts>,
    speeds: SpeedValues,
    taken: BTreeSet<&'a MachineId>,
    result: Moves,
}

#[derive(Clone, Copy, Default)]
struct PoolCounts {
    /// What a percentage budget is taken of.
    joined: u32,
    /// Leaving or NotReady.
    disrupted: u32,
    /// What the pool's minimum is held against.
    staying: u32,
    in_transit: bool,
}

fn pool_counts(snapshot: &Snapshot) -> BTreeMap<&PoolName, PoolCounts> {
    let mut pool_counts: BTreeMap<_, PoolCounts> = BTreeMap::new();
    for machine in &snapshot.machines {
        let counts = pool_counts.entry(&machine.pool).or_default();
        let node = machine.node.as_ref().and_then(|name| snapshot.cluster.nodes.get(name));
        let leaving = !machine.stays();
        let joined = machine.stage != Stage::Starting && node.is_some();
        counts.joined += u32::from(joined);
        counts.disrupted += u32::from(joined && (leaving || node.is_some_and(|node| !node.ready)));
        counts.staying += u32::from(!leaving);
        counts.in_transit |= machine.stage != Stage::Serving;
    }
    pool_counts
}

impl<'a> MoveSearch<'a> {
    fn new(snapshot: &'a Snapshot, rules: MoveRules, levelling: Levelling) -> Self {
        Self {
            snapshot,
            rules,
            simulation: RemovalSimulation::new(snapshot),
            pool_counts: pool_counts(snapshot),
            speeds: SpeedValues::new(snapshot),
            taken: BTreeSet::new(),
            result: Moves { levelling, ..Moves::default() },
        }
    }

    fn is_free(&self, candidate: &RemovalCandidate<'a>) -> bool {
        !self.taken.contains(&candidate.machine.id) && !self.simulation.is_awaited(&candidate.machine.id)
    }

    fn has_budget(&self, candidate: &RemovalCandidate<'a>, reason: Removal) -> bool {
        let Some(charged_as) = reason.budget_reason() else { return true };
        let counts = self.pool_counts[&candidate.machine.pool];
        let allowed =
            |disruption: &Disruption| disruption.allowed(charged_as, counts.joined, self.snapshot.now);
        counts.disrupted
            < candidate.pool.map_or_else(|| allowed(&Disruption::default()), |pool| allowed(&pool.disruption))
    }

    /// Whether `moment` has come. If not, asks to be called again when it does.
    fn has_come(&mut self, moment: Timestamp) -> bool {
        if self.snapshot.now < moment {
            self.result.look_again = Some(self.result.look_again.map_or(moment, |known| known.min(moment)));
        }
        self.snapshot.now >= moment
    }

    /// A node that has only just been launched is never moved, so nothing goes back and forth.
    fn is_settled(&self, candidate: &RemovalCandidate<'a>) -> bool {
        self.snapshot.now >= candidate.serving.launched + self.rules.steady_for
    }

    /// Whether running pods may be moved onto Spot there.
    fn is_steady(&self, zone: &ZoneName, arch: Arch, group: &GroupName) -> bool {
        let outlook = self.snapshot.weights.group(zone, arch, group);
        !outlook.short
            && outlook.last_trouble.is_none_or(|at| self.snapshot.now >= at + self.rules.steady_for)
    }

    /// Tries a move that `accept` judges by the balances before and after. No move takes a pool
    /// below its minimum, or hands pods to a pool that the user ranks lower.
    fn attempt(
        &mut self,
        candidate: &RemovalCandidate<'a>,
        replacement: &Replacement,
        accept: impl FnOnce(&[PlannedNode], &[Balance], &[Balance]) -> bool,
    ) -> Result<Option<Vec<PlannedNode>>, ObjectKey> {
        let (before, pools) = (self.simulation.balances().to_vec(), &self.snapshot.pools);
        let (minimum, priority) = candidate.pool.map_or((0, 0), |pool| (pool.min_nodes, pool.priority));
        let staying = self.pool_counts[&candidate.machine.pool].staying;
        self.simulation.vacate(&candidate.machine.id, replacement, |nodes, after| {
            let same_pool = nodes.iter().filter(|node| node.pool == candidate.machine.pool).count() as u32;
            let ranks = |node: &PlannedNode| {
                pools.iter().any(|pool| pool.name == node.pool && pool.priority >= priority)
            };
            let allowed = staying + same_pool > minimum && nodes.iter().all(ranks);
            (allowed || candidate.serving.due.is_some()) && accept(nodes, &before, after)
        })
    }

    fn take(
        &mut self,
        candidate: &RemovalCandidate<'a>,
        reason: Removal,
        why: String,
        replacements: Vec<PlannedNode>,
    ) {
        self.taken.insert(&candidate.machine.id);
        if let Some(counts) = self.pool_counts.get_mut(&candidate.machine.pool) {
            counts.disrupted += 1;
            counts.staying +=
                replacements.iter().filter(|node| node.pool == candidate.machine.pool).count() as u32;
            counts.staying -= 1;
            counts.in_transit = true;
        }
        self.result.moves.push(Move { machine: candidate.machine.id.clone(), reason, why, replacements });
    }
}
