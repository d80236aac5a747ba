//! The cluster as the snapshot shows it.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use typed_index_collections::TiVec;

use super::{AddressUse, ClusterModel, ModelNode, NodeOrigin, Subnets, Usage, finder::NodeFinder};
use crate::{
    model::{DaemonSet, Node, Placement, Pod},
    plan::{
        Machine, Snapshot, Stage,
        demand::Demand,
        index::{DaemonSetIndex, NodeIndex},
        loads::ZoneLoads,
        space::Space,
        supply::NodeLabels,
        topology::{LabelSet, Location, Topology},
        view::UNNAMED,
    },
};

impl<'a> ClusterModel<'a> {
    /// `to_place` holds all the pods that may be placed.
    pub fn new(snapshot: &'a Snapshot, to_place: impl Iterator<Item = &'a Pod>) -> Self {
        let supply = snapshot.supply();
        let (mut topology, mut finder) = (Topology::default(), NodeFinder::default());
        let to_place = to_place.inspect(|pod| finder.expect(&pod.spec));
        let mut model = Self {
            snapshot,
            demand: Demand::new(&snapshot.cluster, &mut topology, to_place),
            topology,
            loads: ZoneLoads::new(snapshot, &supply),
            usage: Usage::of_pools(snapshot, &supply),
            subnets: Subnets::new(snapshot),
            supply,
            nodes: TiVec::new(),
            existing: NodeIndex(0),
            planned_vcpus: HashMap::default(),
            finder,
            journal: Vec::new(),
        };
        let own = snapshot.machines.iter().filter_map(|machine| model.node_of(machine));
        let others = snapshot.other_nodes().map(|node| model.running(NodeOrigin::Other(node), node, true));
        let mut nodes = own.chain(others).collect_vec();
        nodes.iter_mut().for_each(|node| model.deduct_bound_pods(node));
        // Ready nodes get pods first. Among them the fullest do, which leaves the emptiest free to go.
        nodes.sort_by_key(|node| {
            let free = &node.free.resources;
            (matches!(node.labels, NodeLabels::Expected(_)), free.cpu_millis, free.memory_bytes)
        });
        nodes.into_iter().for_each(|node| model.add_existing(node));
        model.existing = model.nodes.next_key();
        model.reserve_for_nominated();
        model
    }

    fn node_of(&self, machine: &'a Machine) -> Option<ModelNode<'a>> {
        let starting = if machine.stage == Stage::Starting { self.starting(machine) } else { None };
        starting.or_else(|| {
            Some(self.running(NodeOrigin::Own(machine), self.snapshot.node_of(machine)?, machine.stays()))
        })
    }

    fn running(&self, origin: NodeOrigin<'a>, node: &'a Node, stays: bool) -> ModelNode<'a> {
        let volumes = self.demand.storage.limit_of(&node.name).unwrap_or(i32::MAX.into());
        ModelNode {
            origin,
            name: node.name.as_str(),
            labels: NodeLabels::Actual(&node.labels),
            taints: &node.taints,
            free: Space { resources: node.allocatable.clone(), volumes },
            takes_pods: stays && node.ready && !node.cordoned && !node.deleting,
            location: Location::UNSET,
            subnet: None,
            addresses: AddressUse::default(),
            reserved: 0,
            placed_pods: Vec::new(),
        }
    }

    /// `None` where its pool or type is no longer known.
    fn starting(&self, machine: &'a Machine) -> Option<ModelNode<'a>> {
        let pool = self.supply.position(&machine.pool)?;
        let expected = self.supply.own[pool].expected_node(&machine.offering, &machine.custom_labels)?;
        let addressed = expected.daemons.iter().filter(|at| !self.supply.daemon_sets[**at].spec.host_network);
        Some(ModelNode {
            addresses: self.subnets.use_by_empty_node(pool, addressed.count() as i64),
            origin: NodeOrigin::Own(machine),
            name: machine.node.as_ref().map_or(UNNAMED, |name| name.as_str()),
            free: expected.allocatable.clone(),
            labels: NodeLabels::Expected(expected),
            taints: &self.snapshot.pool(pool).taints,
            takes_pods: true,
            location: Location::UNSET,
            subnet: machine.subnet.as_ref().and_then(|id| self.subnets.position(id)),
            reserved: 0,
            placed_pods: Vec::new(),
        })
    }

    fn bound_pods(&self, node: &ModelNode<'a>) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let name = match node.origin {
            NodeOrigin::Own(machine) => machine.node.as_ref(),
            NodeOrigin::Other(node) => Some(&node.name),
            NodeOrigin::Planned(_) | NodeOrigin::Dropped => None,
        };
        let cluster = &self.snapshot.cluster;
        name.into_iter().flat_map(|name| cluster.pods_on(name)).map(Arc::as_ref)
    }

    /// The DaemonSets whose pods have yet to be bound to a starting node.
    fn missing_daemons(&self, node: &ModelNode<'a>) -> Vec<DaemonSetIndex> {
        let runs = |daemon_set: &DaemonSet| {
            self.bound_pods(node).any(|pod| {
                !pod.is_movable()
                    && pod.key.namespace == daemon_set.key.namespace
                    && daemon_set.labels.iter().all(|(key, value)| pod.labels.get(key) == Some(value))
            })
        };
        node.daemons().iter().copied().filter(|at| !runs(&self.supply.daemon_sets[*at])).collect()
    }

    fn deduct_bound_pods(&self, node: &mut ModelNode<'a>) {
        for pod in self.bound_pods(node) {
            node.free.resources -= &pod.spec.requests;
            if !pod.claims.is_empty() {
                node.free.volumes -= self.demand.storage.mounts(pod).attachments;
            }
        }
        for at in self.missing_daemons(node) {
            node.free.resources -= &self.supply.daemon_sets[at].spec.requests;
        }
    }

    fn add_existing(&mut self, mut node: ModelNode<'a>) {
        self.subnets.take(node.subnet, node.addresses.total());
        let labels = LabelSet::Existing { name: node.name, labels: node.labels.clone(), taints: node.taints };
        node.location =
            Location { host: Some(self.nodes.next_key()), labels: self.topology.domains.add_set(labels) };
        if !self.topology.is_empty() {
            // A node that is leaving stays a spread domain, as it does for kube-scheduler until it is deleted.
            self.topology.count_node(&node.location, 1);
            let leaving = matches!(node.origin, NodeOrigin::Own(it) if !it.stays());
            for pod in self.bound_pods(&node).filter(|pod| !(leaving && pod.is_movable())) {
                let counters = self.demand.counters_of(&self.topology, pod);
                self.topology.count_pod(counters, &node.location, 1);
            }
            for at in self.missing_daemons(&node) {
                self.topology.count_pod(&self.demand.daemon_counters[at], &node.location, 1);
            }
        }
        self.finder.add(self.nodes.next_key(), &node);
        self.nodes.push(node);
    }

    /// The room that preemption is making belongs to the nominated pods.
    fn reserve_for_nominated(&mut self) {
        for pod in self.snapshot.cluster.unbound_pods() {
            if let Placement::Nominated(name) = &pod.placement
                && let Some(node) = self.nodes.iter_mut().find(|node| node.name == name.as_str())
            {
                node.free.resources -= &pod.spec.requests;
                let counters = self.demand.counters_of(&self.topology, pod);
                self.topology.count_pod(counters, &node.location, 1);
            }
        }
    }
}
