//! One node, running or planned, as a place for pods.

use std::{rc::Rc, sync::Arc};

use crate::{
    model::{Labels, Node, Pod, Resources, Taint},
    plan::{
        Host, Machine,
        demand::Class,
        index::{DaemonSetIndex, PoolIndex, SubnetIndex},
        levels::Holding,
        space::Space,
        supply::Blueprint,
        topology::Site,
        view::NodeView,
    },
};

pub struct Berth<'a> {
    pub origin: Origin<'a>,
    pub name: &'a str,
    pub labels: NodeLabels<'a>,
    pub taints: &'a [Taint],
    pub free: Space,
    pub takes_pods: bool,
    pub site: Site,
    /// Set while its pods' addresses are not yet in the subnet's own count.
    pub subnet: Option<SubnetIndex>,
    /// How many guests already have an address set aside.
    pub prepaid: usize,
    /// The pods placed on it in this round.
    pub guests: Vec<(Rc<Class<'a>>, &'a Pod)>,
}

pub enum Origin<'a> {
    Own(&'a Machine),
    Other(&'a Node),
    Planned(Box<Charge>),
    /// Planned, and given up again.
    Dropped,
}

/// What a planned node has been charged to its pool, zone and subnet.
pub struct Charge {
    pub pool: PoolIndex,
    pub capacity: Resources,
    pub holding: Holding,
    pub addresses: i64,
}

pub enum NodeLabels<'a> {
    Actual(&'a Labels),
    Expected(Arc<Blueprint>),
}

impl Berth<'_> {
    pub fn view(&self) -> NodeView<'_> {
        let labels = match &self.labels {
            NodeLabels::Actual(labels) => *labels,
            NodeLabels::Expected(blueprint) => &blueprint.labels,
        };
        NodeView { name: self.name, labels, taints: self.taints }
    }

    /// The DaemonSets that it is expected to run.
    pub fn daemons(&self) -> &[DaemonSetIndex] {
        match &self.labels {
            NodeLabels::Actual(_) => &[],
            NodeLabels::Expected(blueprint) => &blueprint.daemons,
        }
    }

    /// `None` for a planned node.
    pub fn host(&self) -> Option<Host> {
        match self.origin {
            Origin::Own(machine) => Some(Host::Own(machine.id.clone())),
            Origin::Other(node) => Some(Host::Other(node.name.clone())),
            Origin::Planned(_) | Origin::Dropped => None,
        }
    }

    /// The addresses that one more guest takes.
    pub fn next_address(&self) -> i64 {
        (self.guests.len() >= self.prepaid).into()
    }
}
