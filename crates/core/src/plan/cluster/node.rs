//! One node, running or planned, as a place for pods.

use std::rc::Rc;

use super::AddressUse;
use crate::{
    model::{Node, Pod, Resources, Taint},
    plan::{
        Machine, NodeRef,
        demand::PodGroup,
        index::{DaemonSetIndex, PoolIndex, SubnetIndex},
        loads::NodeLoad,
        space::Space,
        supply::NodeLabels,
        topology::Location,
        view::NodeView,
    },
};

pub struct ModelNode<'a> {
    pub origin: NodeOrigin<'a>,
    pub name: &'a str,
    pub labels: NodeLabels<'a>,
    pub taints: &'a [Taint],
    pub free: Space,
    pub takes_pods: bool,
    pub location: Location,
    /// Set while its pods' addresses are not yet in the subnet's own count.
    pub subnet: Option<SubnetIndex>,
    pub addresses: AddressUse,
    /// How many pods it was opened for.
    pub reserved: usize,
    /// The pods placed on it in this round.
    pub placed_pods: Vec<(Rc<PodGroup<'a>>, &'a Pod)>,
}

pub enum NodeOrigin<'a> {
    Own(&'a Machine),
    Other(&'a Node),
    Planned(Box<Charge>),
    /// Planned, and given up again.
    Dropped,
}

/// What a planned node has been charged to its pool and zone.
pub struct Charge {
    pub pool: PoolIndex,
    pub capacity: Resources,
    pub load: NodeLoad,
}

impl ModelNode<'_> {
    pub fn view(&self) -> NodeView<'_> {
        NodeView { name: self.name, labels: self.labels.get(), taints: self.taints }
    }

    /// The DaemonSets that it is expected to run.
    pub fn daemons(&self) -> &[DaemonSetIndex] {
        match &self.labels {
            NodeLabels::Actual(_) => &[],
            NodeLabels::Expected(expected) => &expected.daemons,
        }
    }

    /// `None` for a planned node.
    pub fn host(&self) -> Option<NodeRef> {
        match self.origin {
            NodeOrigin::Own(machine) => Some(NodeRef::Own(machine.id.clone())),
            NodeOrigin::Other(node) => Some(NodeRef::Other(node.name.clone())),
            NodeOrigin::Planned(_) | NodeOrigin::Dropped => None,
        }
    }

    /// The addresses that one more pod takes.
    pub fn next_addresses(&self, group: &PodGroup) -> i64 {
        self.addresses.growth(group.needs.addressed_pods())
    }
}
