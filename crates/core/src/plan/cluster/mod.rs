//! The cluster as a round changes it. Every change can be taken back.

mod accounts;
mod build;
mod finder;
mod node;
mod search;

use std::{rc::Rc, sync::Arc};

pub use accounts::{AddressUse, Subnets, Usage};
use foldhash::HashMap;
pub use node::{Charge, ModelNode, NodeOrigin};
use typed_index_collections::TiVec;

use super::{
    Snapshot,
    demand::{Demand, PodGroup, Queue},
    index::{ArchGroupIndex, CounterIndex, NodeIndex, PoolIndex},
    loads::{NodeLoad, ZoneIndex, ZoneLoads},
    supply::Supply,
    topology::{Location, Topology},
};
use crate::model::Pod;

pub struct ClusterModel<'a> {
    pub snapshot: &'a Snapshot,
    pub supply: Arc<Supply>,
    pub demand: Demand<'a>,
    pub topology: Topology<'a>,
    pub loads: ZoneLoads<'a>,
    pub usage: TiVec<PoolIndex, Usage>,
    pub subnets: Subnets<'a>,
    pub nodes: TiVec<NodeIndex, ModelNode<'a>>,
    /// The nodes before this are in the snapshot, and the rest are planned.
    pub existing: NodeIndex,
    planned_vcpus: HashMap<ArchGroupIndex, i64>,
    finder: finder::NodeFinder<'a>,
    journal: Vec<Step<'a>>,
}

enum Step<'a> {
    Placed(NodeIndex, &'a Pod),
    Added,
    Cordoned {
        at: NodeIndex,
        took_pods: bool,
        load: Option<NodeLoad>,
    },
    Evicted(NodeIndex, Rc<[CounterIndex]>),
    /// A node, and perhaps a pod on it, counted in the topology only.
    Assumed(Location, Option<Rc<[CounterIndex]>>),
}

/// A moment to go back to.
#[derive(Clone, Copy)]
pub struct Checkpoint(usize);

impl<'a> ClusterModel<'a> {
    pub fn place(&mut self, group: &Rc<PodGroup<'a>>, pod: &'a Pod, at: NodeIndex) {
        let node = &mut self.nodes[at];
        self.subnets.take(node.subnet, node.next_addresses(group));
        node.addresses.placed += group.needs.addressed_pods();
        node.free.add(group.space(), -1);
        node.placed_pods.push((group.clone(), pod));
        self.topology.count_pod(&group.counters, &node.location, 1);
        self.journal.push(Step::Placed(at, pod));
    }

    pub fn place_next(&mut self, queue: &mut Queue<'a>, at: NodeIndex) {
        if let Some(pod) = queue.pods.pop_front() {
            self.place(&queue.group, pod, at);
        }
    }

    /// Adds a planned node.
    pub fn add(&mut self, mut node: ModelNode<'a>) -> NodeIndex {
        let at = self.nodes.next_key();
        node.location.host = Some(at);
        self.nodes.push(node);
        self.charge(at, 1);
        self.journal.push(Step::Added);
        at
    }

    /// Changes a planned node, keeping the accounts true. The change must leave its location as it is.
    pub fn amend(&mut self, at: NodeIndex, change: impl FnOnce(&mut ModelNode<'a>)) {
        self.charge(at, -1);
        change(&mut self.nodes[at]);
        self.charge(at, 1);
    }

    /// Gives up a planned node that has no pods.
    pub fn give_up(&mut self, at: NodeIndex) {
        self.amend(at, |node| (node.origin, node.takes_pods) = (NodeOrigin::Dropped, false));
    }

    fn charge(&mut self, at: NodeIndex, sign: i32) {
        let node = &self.nodes[at];
        let NodeOrigin::Planned(charge) = &node.origin else { return };
        let usage = &mut self.usage[charge.pool];
        usage.nodes = usage.nodes.saturating_add_signed(sign);
        usage.capacity.merge(&charge.capacity, |used, added| used + added * i64::from(sign));
        self.loads.count(&charge.load, sign);
        *self.planned_vcpus.entry(charge.load.zone.arch_group).or_default() +=
            i64::from(charge.load.vcpus) * i64::from(sign);
        self.subnets.take(node.subnet, node.addresses.total() * i64::from(sign));
        self.topology.count_node(&node.location, sign);
        for daemon in node.daemons() {
            self.topology.count_pod(&self.demand.daemon_counters[*daemon], &node.location, sign);
        }
        self.finder.add(at, node);
    }

    /// Takes one of spotlevel's nodes out of use and out of the balance. It still counts toward its pool's limits.
    pub fn cordon(&mut self, at: NodeIndex) {
        let node = &mut self.nodes[at];
        let NodeOrigin::Own(machine) = node.origin else { return };
        let load = self.loads.load_of(machine, &self.supply);
        if let Some(load) = &load {
            self.loads.count(load, -1);
        }
        self.journal.push(Step::Cordoned { at, took_pods: std::mem::take(&mut node.takes_pods), load });
    }

    /// Stops counting a pod on a node that has been cordoned.
    pub fn evict(&mut self, pod: &'a Pod, at: NodeIndex) {
        if !self.topology.is_empty() {
            let counters = self.demand.counters_of(&self.topology, pod).clone();
            self.topology.count_pod(&counters, &self.nodes[at].location, -1);
            self.journal.push(Step::Evicted(at, counters));
        }
    }

    /// Counts a node that may be launched as a domain, and a pod on it that adds to these counters.
    pub fn assume(&mut self, location: &Location, counters: Option<&Rc<[CounterIndex]>>) {
        self.topology.count_node(location, 1);
        self.topology.count_pod(counters.map_or(&[], |counters| counters), location, 1);
        self.journal.push(Step::Assumed(*location, counters.cloned()));
    }

    /// Of the planned nodes in all zones of this one's group and architecture.
    pub fn planned_vcpus(&self, zone: ZoneIndex) -> f64 {
        self.planned_vcpus.get(&zone.arch_group).map_or(0.0, |vcpus| *vcpus as f64)
    }

    pub fn nodes_from(&self, first: NodeIndex) -> impl Iterator<Item = NodeIndex> + use<> {
        (first.0..self.nodes.len()).map(NodeIndex)
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.journal.len())
    }

    /// The pods placed since the checkpoint, in order, each with its node.
    pub fn placed_since(&self, checkpoint: Checkpoint) -> impl Iterator<Item = (NodeIndex, &'a Pod)> {
        self.journal[checkpoint.0..].iter().filter_map(|step| match step {
            Step::Placed(at, pod) => Some((*at, *pod)),
            _ => None,
        })
    }

    /// Makes the changes since the checkpoint final.
    pub fn keep(&mut self, checkpoint: Checkpoint) {
        self.journal.truncate(checkpoint.0);
    }

    pub fn undo(&mut self, checkpoint: Checkpoint) {
        for step in self.journal.split_off(checkpoint.0).into_iter().rev() {
            match step {
                Step::Placed(at, _) => self.unplace(at),
                Step::Added => {
                    self.charge(NodeIndex(self.nodes.len() - 1), -1);
                    self.nodes.pop();
                }
                Step::Cordoned { at, took_pods, load } => {
                    self.nodes[at].takes_pods = took_pods;
                    self.finder.raise(at, &self.nodes[at].free);
                    load.iter().for_each(|load| self.loads.count(load, 1));
                }
                Step::Evicted(at, counters) => {
                    self.topology.count_pod(&counters, &self.nodes[at].location, 1)
                }
                Step::Assumed(location, counters) => {
                    self.topology.count_node(&location, -1);
                    self.topology.count_pod(counters.as_deref().unwrap_or(&[]), &location, -1);
                }
            }
        }
    }

    fn unplace(&mut self, at: NodeIndex) {
        let node = &mut self.nodes[at];
        let Some((group, _)) = node.placed_pods.pop() else { return };
        node.addresses.placed -= group.needs.addressed_pods();
        self.subnets.take(node.subnet, -node.next_addresses(&group));
        node.free.add(group.space(), 1);
        self.topology.count_pod(&group.counters, &node.location, -1);
        self.finder.raise(at, &node.free);
    }
}
