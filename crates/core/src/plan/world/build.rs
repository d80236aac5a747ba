//! The world as the snapshot shows it.

use std::sync::Arc;

use itertools::Itertools;
use typed_index_collections::TiVec;

use super::{Berth, NodeLabels, Origin, Subnets, Usage, World, finder::Finder};
use crate::{
    model::{DaemonSet, Node, Placement, Pod},
    plan::{
        Machine, Snapshot, Stage,
        demand::Demand,
        index::{DaemonSetIndex, NodeIndex},
        levels::Levels,
        space::Space,
        topology::{Site, Topology},
        view::UNNAMED,
    },
};

impl<'a> World<'a> {
    /// `movers` are all the pods that may be placed.
    pub fn new(snapshot: &'a Snapshot, movers: impl Iterator<Item = &'a Pod>) -> Self {
        let supply = snapshot.supply();
        let mut topology = Topology::default();
        let mut world = Self {
            snapshot,
            demand: Demand::new(&snapshot.cluster, &mut topology, movers),
            topology,
            levels: Levels::new(snapshot, &supply),
            usage: Usage::of_pools(snapshot, &supply),
            subnets: Subnets::new(snapshot),
            supply,
            berths: TiVec::new(),
            existing: NodeIndex(0),
            finder: Finder::default(),
            journal: Vec::new(),
        };
        let own = snapshot.machines.iter().filter_map(|machine| world.berth_of(machine));
        let others = snapshot.other_nodes().map(|node| world.running(Origin::Other(node), node, true));
        let mut berths = own.chain(others).collect_vec();
        berths.iter_mut().for_each(|berth| world.deduct_residents(berth));
        // Ready nodes get pods first. Among them the fullest do, which leaves the emptiest free to go.
        berths.sort_by_key(|berth| {
            let free = &berth.free.resources;
            (matches!(berth.labels, NodeLabels::Expected(_)), free.cpu_millis, free.memory_bytes)
        });
        berths.into_iter().for_each(|berth| world.settle(berth));
        world.existing = world.berths.next_key();
        world.hold_for_nominees();
        world
    }

    fn berth_of(&self, machine: &'a Machine) -> Option<Berth<'a>> {
        let starting = if machine.stage == Stage::Starting { self.starting(machine) } else { None };
        starting.or_else(|| {
            Some(self.running(Origin::Own(machine), self.snapshot.node_of(machine)?, machine.stays()))
        })
    }

    fn running(&self, origin: Origin<'a>, node: &'a Node, stays: bool) -> Berth<'a> {
        let volumes = self.demand.storage.limit_of(&node.name).unwrap_or(i32::MAX.into());
        Berth {
            origin,
            name: node.name.as_str(),
            labels: NodeLabels::Actual(&node.labels),
            taints: &node.taints,
            free: Space { resources: node.allocatable.clone(), volumes },
            takes_pods: stays && node.ready && !node.cordoned && !node.deleting,
            site: Site::default(),
            subnet: None,
            prepaid: 0,
            guests: Vec::new(),
        }
    }

    /// `None` where its pool or type is no longer known.
    fn starting(&self, machine: &'a Machine) -> Option<Berth<'a>> {
        let pool = self.supply.position(&machine.pool)?;
        let blueprint = self.supply.own[pool].blueprint(&machine.offering, &machine.custom_labels)?;
        Some(Berth {
            origin: Origin::Own(machine),
            name: machine.node.as_ref().map_or(UNNAMED, |name| name.as_str()),
            free: blueprint.allocatable.clone(),
            labels: NodeLabels::Expected(blueprint),
            taints: &self.snapshot.pool(pool).taints,
            takes_pods: true,
            site: Site::default(),
            subnet: machine.subnet.as_ref().and_then(|id| self.subnets.position(id)),
            prepaid: 0,
            guests: Vec::new(),
        })
    }

    fn residents(&self, berth: &Berth<'a>) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let name = match berth.origin {
            Origin::Own(machine) => machine.node.as_ref(),
            Origin::Other(node) => Some(&node.name),
            Origin::Planned(_) | Origin::Dropped => None,
        };
        let cluster = &self.snapshot.cluster;
        name.into_iter().flat_map(|name| cluster.pods_on(name)).map(Arc::as_ref)
    }

    /// The DaemonSets whose pods have yet to be bound to a starting node.
    fn missing_daemons(&self, berth: &Berth<'a>) -> Vec<(DaemonSetIndex, &'a DaemonSet)> {
        if berth.daemons().is_empty() {
            return Vec::new();
        }
        let all = self.snapshot.cluster.daemon_sets.values().map(Arc::as_ref).enumerate();
        let all = all.map(|(at, daemon_set)| (DaemonSetIndex(at), daemon_set));
        let runs = |daemon_set: &DaemonSet| {
            self.residents(berth).any(|pod| {
                !pod.is_movable()
                    && pod.key.namespace == daemon_set.key.namespace
                    && daemon_set.labels.iter().all(|(key, value)| pod.labels.get(key) == Some(value))
            })
        };
        all.filter(|(at, daemon_set)| berth.daemons().contains(at) && !runs(daemon_set)).collect()
    }

    fn deduct_residents(&self, berth: &mut Berth<'a>) {
        for pod in self.residents(berth) {
            berth.free.resources -= &pod.spec.requests;
            if !pod.claims.is_empty() {
                berth.free.volumes -= self.demand.storage.mounts(pod).attachments;
            }
        }
        for (_, daemon_set) in self.missing_daemons(berth) {
            berth.free.resources -= &daemon_set.spec.requests;
        }
    }

    fn settle(&mut self, mut berth: Berth<'a>) {
        self.subnets.take(berth.subnet, 1 + berth.daemons().len() as i64);
        berth.site = self.topology.site(Some(self.berths.next_key()), berth.view());
        if !self.topology.is_empty() {
            // A node that is leaving stays a spread domain, as it does for kube-scheduler until it is deleted.
            self.topology.count_node(&berth.site, 1);
            let leaving = matches!(berth.origin, Origin::Own(it) if !it.stays());
            for pod in self.residents(&berth).filter(|pod| !(leaving && pod.is_movable())) {
                let marks = self.demand.marks(&self.topology, pod);
                self.topology.count_pod(marks, &berth.site, 1);
            }
            for (at, _) in self.missing_daemons(&berth) {
                self.topology.count_pod(&self.demand.daemon_marks[at], &berth.site, 1);
            }
        }
        self.finder.raise(self.berths.next_key(), &berth.free);
        self.berths.push(berth);
    }

    /// The room that preemption is making is spoken for.
    fn hold_for_nominees(&mut self) {
        for pod in self.snapshot.cluster.unbound_pods() {
            if let Placement::Nominated(node) = &pod.placement
                && let Some(berth) = self.berths.iter_mut().find(|berth| berth.name == node.as_str())
            {
                berth.free.resources -= &pod.spec.requests;
                let marks = self.demand.marks(&self.topology, pod);
                self.topology.count_pod(marks, &berth.site, 1);
            }
        }
    }
}
