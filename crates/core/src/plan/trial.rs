//! Trying out the removal of nodes.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::{
    Balance, Machine, MachineId, PlannedNode, Replacement, Snapshot,
    index::{ NodeIndex},
    round::{Movers, Round},
    world::Origin,
};
use crate::model::ObjectKey;

/// The cluster as it would be after the removals accepted so far, with waiting pods and those
/// of leaving nodes already placed.
pub struct Trial<'a> {
    round: Round<'a>,
    /// The machines that have a place in the world, with it.
    machines: HashMap<&'a MachineId, (&'a Machine, NodeIndex)>,
    vacated: HashSet<NodeIndex>,
    balances: Vec<Balance>,
}

impl<'a> Trial<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let movers = Movers::of(snapshot);
        let residents =
            snapshot.machines.iter().filter(|it| it.stays()).flat_map(|it| snapshot.movable_pods(it));
        let mut round = Round::new(snapshot, movers.all().chain(residents));
        round.seat_on_room(&movers);
        let machines = round.world.berths.iter_enumerated().filter_map(|(at, berth)| match berth.origin {
            Origin::Own(machine) => Some((&machine.id, (machine, at))),
            _ => None,
        });
        let (machines, balances) = (machines.collect(), round.world.levels.balances());
        Self { round, machines, vacated: HashSet::default(), balances }
    }

    /// Takes a machine out and places its pods, giving the nodes to launch for them. The change is kept only if every
    /// pod has a place and `accept` agrees, seeing the balances as they would then be. The error is a pod that fits nowhere.
    pub fn vacate(
        &mut self,
        machine: &MachineId,
        replacement: &Replacement,
        accept: impl FnOnce(&[PlannedNode], &[Balance]) -> bool,
    ) -> Result<Option<Vec<PlannedNode>>, ObjectKey> {
        let known = self.machines.get(machine).copied();
        let leaving = known.filter(|(machine, at)| machine.stays() && !self.vacated.contains(at));
        let mark = self.round.world.mark();
        let verdict = self.relocate(leaving, replacement).map(|nodes| {
            let balances = self.round.world.levels.balances();
            accept(&nodes, &balances).then(|| {
                self.balances = balances;
                nodes
            })
        });
        if matches!(verdict, Ok(Some(_))) {
            self.round.world.keep(mark);
            self.vacated.extend(leaving.map(|(_, at)| at));
        } else {
            self.round.undo(mark);
        }
        verdict
    }

    fn relocate(
        &mut self,
        leaving: Option<(&'a Machine, NodeIndex)>,
        replacement: &Replacement,
    ) -> Result<Vec<PlannedNode>, ObjectKey> {
        let (round, Some((machine, at))) = (&mut self.round, leaving) else { return Ok(Vec::new()) };
        round.world.shut(at);
        let guests = round.world.berths[at].guests.iter().map(|(_, pod)| *pod);
        let pods = round.world.snapshot.movable_pods(machine).chain(guests).collect_vec();
        pods.iter().for_each(|pod| round.world.lift(pod, at));
        let mut queues = round.queues(pods);
        round.world.seat_all(&mut queues);
        let launching = replacement.max_nodes > 0 && queues.iter().any(|queue| !queue.pods.is_empty());
        if launching {
            round.allow(replacement);
            round.launch_for(queues.as_mut_slice().as_mut());
        }
        match queues.iter().find_map(|queue| queue.pods.front()) {
            Some(stranded) => Err(stranded.key.clone()),
            None => Ok(if launching { round.finish() } else { Vec::new() }),
        }
    }

    pub fn balances(&self) -> &[Balance] {
        &self.balances
    }

    /// Whether pods from elsewhere have been placed on it.
    pub fn is_awaited(&self, machine: &MachineId) -> bool {
        self.machines.get(machine).is_some_and(|(_, at)| !self.round.world.berths[*at].guests.is_empty())
    }
}
