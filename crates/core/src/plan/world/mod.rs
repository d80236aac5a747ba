//! The cluster as a round changes it. Every change can be taken back.

mod accounts;
mod berth;
mod build;
mod finder;
mod search;

use std::{rc::Rc, sync::Arc};

pub use accounts::{Subnets, Usage};
pub use berth::{Berth, Charge, NodeLabels, Origin};

use typed_index_collections::TiVec;

use super::{
    Snapshot,
    demand::{Class, Demand, Queue},
    index::{CounterIndex, NodeIndex, PoolIndex},
    levels::{Holding, Levels},
    supply::Supply,
    topology::{Site, Topology},
};
use crate::model::Pod;

pub struct World<'a> {
    pub snapshot: &'a Snapshot,
    pub supply: Arc<Supply>,
    pub demand: Demand<'a>,
    pub topology: Topology<'a>,
    pub levels: Levels<'a>,
    pub usage: TiVec<PoolIndex, Usage>,
    pub subnets: Subnets<'a>,
    pub berths: TiVec<NodeIndex, Berth<'a>>,
    /// The berths before this are in the snapshot, and the rest are planned.
    pub existing: NodeIndex,
    finder: finder::Finder,
    journal: Vec<Step<'a>>,
}

enum Step<'a> {
    Seated(NodeIndex, &'a Pod),
    Added,
    Shut {
        at: NodeIndex,
        took_pods: bool,
        holding: Option<Holding>,
    },
    Lifted(NodeIndex, Rc<[CounterIndex]>),
    /// A node, and perhaps a pod on it, counted in the topology only.
    Supposed(Rc<Site>, Option<Rc<[CounterIndex]>>),
}

/// A moment to go back to.
#[derive(Clone, Copy)]
pub struct Mark(usize);

impl<'a> World<'a> {
    pub fn seat(&mut self, class: &Rc<Class<'a>>, pod: &'a Pod, at: NodeIndex) {
        let berth = &mut self.berths[at];
        self.subnets.take(berth.subnet, berth.next_address());
        berth.free.add(class.space(), -1);
        berth.guests.push((class.clone(), pod));
        self.topology.count_pod(&class.marks, &berth.site, 1);
        self.journal.push(Step::Seated(at, pod));
    }

    pub fn seat_next(&mut self, queue: &mut Queue<'a>, at: NodeIndex) {
        if let Some(pod) = queue.pods.pop_front() {
            self.seat(&queue.class, pod, at);
        }
    }

    /// Adds a planned node.
    pub fn add(&mut self, mut berth: Berth<'a>) -> NodeIndex {
        let at = self.berths.next_key();
        berth.site = self.topology.site(Some(at), berth.view());
        self.berths.push(berth);
        self.charge(at, 1);
        self.journal.push(Step::Added);
        at
    }

    /// Changes a planned node, keeping the accounts true. The change must leave its site as it is.
    pub fn amend(&mut self, at: NodeIndex, change: impl FnOnce(&mut Berth<'a>)) {
        self.charge(at, -1);
        change(&mut self.berths[at]);
        self.charge(at, 1);
    }

    /// Gives up a planned node that has no guests.
    pub fn give_up(&mut self, at: NodeIndex) {
        self.amend(at, |berth| (berth.origin, berth.takes_pods) = (Origin::Dropped, false));
    }

    fn charge(&mut self, at: NodeIndex, sign: i32) {
        let berth = &self.berths[at];
        let Origin::Planned(charge) = &berth.origin else { return };
        let usage = &mut self.usage[charge.pool];
        usage.nodes = usage.nodes.saturating_add_signed(sign);
        usage.capacity.merge(&charge.capacity, |used, added| used + added * i64::from(sign));
        self.levels.count(&charge.holding, sign);
        self.subnets.take(berth.subnet, (charge.addresses + berth.prepaid as i64) * i64::from(sign));
        self.topology.count_node(&berth.site, sign);
        for daemon in berth.daemons() {
            self.topology.count_pod(&self.demand.daemon_marks[*daemon], &berth.site, sign);
        }
        self.finder.raise(at, &berth.free);
    }

    /// Takes one of spotlevel's nodes out of use and out of the balance. It still counts toward its pool's limits.
    pub fn shut(&mut self, at: NodeIndex) {
        let berth = &mut self.berths[at];
        let Origin::Own(machine) = berth.origin else { return };
        let holding = self.levels.holding_of(machine, &self.supply);
        if let Some(holding) = &holding {
            self.levels.count(holding, -1);
        }
        self.journal.push(Step::Shut { at, took_pods: std::mem::take(&mut berth.takes_pods), holding });
    }

    /// Stops counting a pod on a node that has been shut.
    pub fn lift(&mut self, pod: &'a Pod, at: NodeIndex) {
        if !self.topology.is_empty() {
            let marks = self.demand.marks(&self.topology, pod).clone();
            self.topology.count_pod(&marks, &self.berths[at].site, -1);
            self.journal.push(Step::Lifted(at, marks));
        }
    }

    /// Counts a node that may be launched as a domain, and a pod with these marks on it.
    pub fn suppose(&mut self, site: &Rc<Site>, marks: Option<&Rc<[CounterIndex]>>) {
        self.topology.count_node(site, 1);
        self.topology.count_pod(marks.map_or(&[], |marks| marks), site, 1);
        self.journal.push(Step::Supposed(site.clone(), marks.cloned()));
    }

    pub fn nodes_from(&self, first: NodeIndex) -> impl Iterator<Item = NodeIndex> + use<> { (first.0..self.berths.len()).map(NodeIndex) }

pub fn mark(&self) -> Mark {
        Mark(self.journal.len())
    }

    /// The pods seated since the mark, in order, each with its node.
    pub fn seated_since(&self, mark: Mark) -> impl Iterator<Item = (NodeIndex, &'a Pod)> {
        self.journal[mark.0..].iter().filter_map(|step| match step {
            Step::Seated(at, pod) => Some((*at, *pod)),
            _ => None,
        })
    }

    /// Makes the changes since the mark final.
    pub fn keep(&mut self, mark: Mark) {
        self.journal.truncate(mark.0);
    }

    pub fn undo(&mut self, mark: Mark) {
        for step in self.journal.split_off(mark.0).into_iter().rev() {
            match step {
                Step::Seated(at, _) => self.unseat(at),
                Step::Added => {
                    self.charge(NodeIndex(self.berths.len() - 1), -1);
                    self.berths.pop();
                }
                Step::Shut { at, took_pods, holding } => {
                    self.berths[at].takes_pods = took_pods;
                    self.finder.raise(at, &self.berths[at].free);
                    holding.iter().for_each(|holding| self.levels.count(holding, 1));
                }
                Step::Lifted(at, marks) => self.topology.count_pod(&marks, &self.berths[at].site, 1),
                Step::Supposed(site, marks) => {
                    self.topology.count_node(&site, -1);
                    self.topology.count_pod(marks.as_deref().unwrap_or(&[]), &site, -1);
                }
            }
        }
    }

    fn unseat(&mut self, at: NodeIndex) {
        let berth = &mut self.berths[at];
        let Some((class, _)) = berth.guests.pop() else { return };
        self.subnets.take(berth.subnet, -berth.next_address());
        berth.free.add(class.space(), 1);
        self.topology.count_pod(&class.marks, &berth.site, -1);
        self.finder.raise(at, &berth.free);
    }
}
