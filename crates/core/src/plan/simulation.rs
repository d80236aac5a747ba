//! Trying out the removal of nodes.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::{
    Balance, Machine, MachineId, PlannedNode, Replacement, Snapshot,
    cluster::NodeOrigin,
    demand::Queues,
    index::NodeIndex,
    round::{PodsToPlace, Round},
};
use crate::model::{ObjectKey, PoolName, Resources};

/// The cluster as it would be after the removals accepted so far, with waiting pods and those
/// of leaving nodes already placed.
pub struct RemovalSimulation<'a> {
    round: Round<'a>,
    /// The machines that have a node in the model, each with that node.
    machines: HashMap<&'a MachineId, (&'a Machine, NodeIndex)>,
    vacated: HashSet<NodeIndex>,
    balances: Vec<Balance>,
}

impl<'a> RemovalSimulation<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let to_place = PodsToPlace::of(snapshot);
        let bound_pods =
            snapshot.machines.iter().filter(|it| it.stays()).flat_map(|it| snapshot.movable_pods(it));
        let mut round = Round::new(snapshot, to_place.all().chain(bound_pods));
        round.place_on_existing(&to_place);
        let machines = round.model.nodes.iter_enumerated().filter_map(|(at, node)| match node.origin {
            NodeOrigin::Own(machine) => Some((&machine.id, (machine, at))),
            _ => None,
        });
        let (machines, balances) = (machines.collect(), round.model.loads.balances());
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
        let checkpoint = self.round.model.checkpoint();
        let verdict = self.relocate(leaving, replacement).map(|nodes| {
            let balances = self.round.model.loads.balances();
            accept(&nodes, &balances).then(|| {
                self.balances = balances;
                nodes
            })
        });
        if matches!(verdict, Ok(Some(_))) {
            self.round.model.keep(checkpoint);
            self.vacated.extend(leaving.map(|(_, at)| at));
        } else {
            self.round.undo(checkpoint);
        }
        verdict
    }

    fn relocate(
        &mut self,
        leaving: Option<(&'a Machine, NodeIndex)>,
        replacement: &Replacement,
    ) -> Result<Vec<PlannedNode>, ObjectKey> {
        let (round, Some((machine, at))) = (&mut self.round, leaving) else { return Ok(Vec::new()) };
        round.model.cordon(at);
        let placed_pods = round.model.nodes[at].placed_pods.iter().map(|(_, pod)| *pod);
        let pods = round.model.snapshot.movable_pods(machine).chain(placed_pods).collect_vec();
        pods.iter().for_each(|pod| round.model.evict(pod, at));
        let mut queues = round.queues(pods);
        round.model.place_all(&mut queues);
        let launching = replacement.max_nodes > 0 && queues.iter().any(|queue| !queue.pods.is_empty());
        if launching {
            round.allow(replacement);
            round.launch_for(Queues::from_mut(&mut queues));
        }
        match queues.iter().find_map(|queue| queue.pods.front()) {
            Some(stranded) => Err(stranded.key.clone()),
            None => Ok(if launching { round.finish() } else { Vec::new() }),
        }
    }

    /// False where no type within the replacement's bounds could hold `load` as a node of `pool`. That is the usual
    /// answer for a full node, and far quicker to find than by trying.
    pub fn may_hold(&self, pool: &PoolName, load: &Resources, bounds: &Replacement) -> bool {
        let supply = &self.round.model.supply;
        let (Some(pool), Some(zone), Some(kind)) =
            (supply.position(pool), &bounds.zone, bounds.capacity_type)
        else {
            return true;
        };
        let (types, prices) = (&supply.own[pool].pool_types, supply.prices(zone, kind));
        let mut permitted = supply.permitted().iter();
        permitted.any(|at| bounds.allows(&types[at].info, prices[at]) && load.fits_in(&types[at].allocatable))
    }

    pub fn balances(&self) -> &[Balance] {
        &self.balances
    }

    /// Whether pods from elsewhere have been placed on it.
    pub fn is_awaited(&self, machine: &MachineId) -> bool {
        self.machines.get(machine).is_some_and(|(_, at)| !self.round.model.nodes[*at].placed_pods.is_empty())
    }
}
