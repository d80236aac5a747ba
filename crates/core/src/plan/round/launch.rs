//! A planned node, from its opening to its final list of types.

use std::rc::Rc;

use itertools::Itertools;

use super::{Round, pack::Draft, shop::matching, slot::Slot, state::Launch};
use crate::{
    model::Resources,
    plan::{
        NodeReason, PlannedNode, PoolReason, ZoneReason,
        demand::{Class, Need, Queue},
        index::{NodeIndex, TypeIndex},
        levels::Holding,
        space::Space,
        supply::TypeSet,
        topology::Site,
        view::{NodeView, UNNAMED},
        world::{Berth, Charge, NodeLabels, Origin},
    },
};

const MOST_TYPES: usize = 20;
/// EC2 may pick any type of a fleet, so none may cost more than this many times the first.
const DEAREST_ALTERNATIVE: f64 = 1.4;

fn charge(slot: &Slot, at: TypeIndex) -> Origin<'static> {
    let listed = &slot.menu[at];
    let spot_type = slot.is_spot().then(|| listed.it.name.clone());
    Origin::Planned(Box::new(Charge {
        pool: slot.pool,
        capacity: listed.capacity.clone(),
        holding: Holding { cell: slot.cell, vcpus: listed.it.vcpus, own: true, spot_type },
        addresses: slot.shelf.own_addresses(),
    }))
}

impl<'a> Round<'a> {
    /// Adds an empty node with addresses for its pods.
    pub(super) fn open(&mut self, draft: &Draft, why: (PoolReason, ZoneReason)) -> NodeIndex {
        let (slot, at, roomy) = (&draft.choice.slot, draft.at, draft.roomy);
        let crowded = self.crowded_in(slot);
        self.launches.push(Launch { choice: draft.choice.clone(), at, crowded, roomy, why });
        self.opened += 1;
        self.world.add(Berth {
            origin: charge(slot, at),
            name: UNNAMED,
            labels: NodeLabels::Expected(self.world.supply.own[slot.pool].blueprint_on(&slot.shelf, at)),
            taints: &self.world.snapshot.pool(slot.pool).taints,
            free: slot.shelf.rooms[at].clone(),
            takes_pods: true,
            site: Site::default(),
            subnet: self.subnet_for(slot),
            prepaid: draft.takes.iter().map(|(_, pods)| *pods as usize).sum(),
            guests: Vec::new(),
        })
    }

    fn launch(&self, node: NodeIndex) -> &Launch {
        &self.launches[node.0 - self.world.existing.0]
    }

    /// Shrinks or gives up a node that did not get all the pods that it was opened for.
    pub(super) fn trim(&mut self, node: NodeIndex) {
        let berth = &self.world.berths[node];
        if berth.guests.is_empty() {
            self.world.give_up(node);
            self.opened -= 1;
        } else if berth.guests.len() < berth.prepaid {
            self.world.amend(node, |berth| berth.prepaid = berth.guests.len());
            self.refit(node, None);
        }
    }

    /// Makes this round's nodes larger for pods that can have none of their own.
    pub(super) fn grow_for(&mut self, queue: &mut Queue<'a>) {
        let class = queue.class.clone();
        for node in self.world.nodes_from(self.first_new) {
            while !queue.pods.is_empty()
                && self.could_host(node, &class)
                && (self.world.admits(&class, node) || self.refit(node, Some(&class.need)))
            {
                self.world.seat_next(queue, node);
            }
        }
    }

    fn could_host(&self, node: NodeIndex, class: &Class) -> bool {
        let (world, berth) = (&self.world, &self.world.berths[node]);
        berth.takes_pods
            && berth.next_address() <= world.subnets.free(berth.subnet)
            && !berth.view().repels(class.need.fit.tolerations)
            && world.topology.broken(&class.rules, &berth.site).is_none()
    }

    /// Gives a node the cheapest type that holds its pods and one more. Tells whether there was one.
    fn refit(&mut self, node: NodeIndex, extra: Option<&Need>) -> bool {
        let (slot, before) = (self.launch(node).choice.slot.clone(), self.launch(node).at);
        let load = self.load_on(node);
        let (mut types, mut wanted) = (self.types_for(node), load.clone());
        if let Some(need) = extra {
            self.narrow_for(node, need, &mut types);
            wanted.add(&need.space, 1);
        }
        self.narrow_to_limits(&slot, &mut types, &slot.menu[before].capacity);
        slot.shelf.narrow_to_room(&mut types, &wanted);
        let cost_of = self.cost_in(&slot);
        for at in types.iter().sorted_by(|one, other| cost_of(*one).total_cmp(&cost_of(*other))) {
            let blueprint = self.world.supply.own[slot.pool].blueprint_on(&slot.shelf, at);
            let berth = &self.world.berths[node];
            let view = NodeView { labels: &blueprint.labels, ..berth.view() };
            // The pods seated so far were checked against the site as it is.
            if self.world.topology.site(Some(node), view) == berth.site {
                let launch = &mut self.launches[node.0 - self.world.existing.0];
                (launch.at, launch.roomy) = (at, false);
                self.world.amend(node, |berth| {
                    (berth.origin, berth.labels) = (charge(&slot, at), NodeLabels::Expected(blueprint));
                    berth.free = slot.shelf.rooms[at].clone();
                    berth.free.add(&load, -1);
                });
                return true;
            }
        }
        false
    }

    fn load_on(&self, node: NodeIndex) -> Space {
        let launch = self.launch(node);
        let mut load = launch.choice.slot.shelf.rooms[launch.at].clone();
        load.add(&self.world.berths[node].free, -1);
        load
    }

    /// The types that could take the node's place, but for their size and the pool's limits.
    fn types_for(&self, node: NodeIndex) -> TypeSet {
        let choice = &self.launch(node).choice;
        let mut types = choice.types.clone();
        choice.slot.narrow_to_open(&mut types);
        let needs = self.world.berths[node].guests.iter().map(|(class, _)| &class.need);
        let kind = |need: &&'_ Rc<Need>| (need.fit_id, need.keys.clone(), need.shunned_daemons.clone());
        for need in needs
            .sorted_by_key(|need| need.fit_id)
            .dedup_by(|one, other| kind(one) == kind(other) && one.sought_daemons == other.sought_daemons)
        {
            self.narrow_for(node, need, &mut types);
        }
        types
    }

    fn narrow_for(&self, node: NodeIndex, need: &Need, types: &mut TypeSet) {
        let Launch { choice, at, .. } = self.launch(node);
        let menu = &choice.slot.menu;
        types.intersect_with(&matching(menu, &choice.slot.shelf, need));
        let columns = need.keys.iter().filter_map(|key| menu.column(self.world.topology.key_name(*key)));
        for (_, same_domain) in columns.flatten().filter(|(_, having)| having.contains(*at)) {
            types.intersect_with(same_domain);
        }
    }

    /// The nodes opened since the last call, each with its alternatives. They take no more pods.
    pub(crate) fn finish(&mut self) -> Vec<PlannedNode> {
        let new = self.world.nodes_from(self.first_new);
        let kept = new.filter(|node| self.world.berths[*node].takes_pods).collect_vec();
        kept.into_iter().map(|node| self.finish_node(node)).collect()
    }

    fn finish_node(&mut self, node: NodeIndex) -> PlannedNode {
        let (types, most) = self.fleet_for(node);
        self.world.amend(node, |berth| {
            berth.takes_pods = false;
            if let Origin::Planned(charge) = &mut berth.origin {
                charge.capacity = most;
            }
        });
        let (launch, berth) = (self.launch(node), &self.world.berths[node]);
        let (slot, (pool, zone)) = (&launch.choice.slot, launch.why.clone());
        PlannedNode {
            pool: slot.menu.pool.name.clone(),
            zone: slot.shelf.zone.clone(),
            subnet: berth.subnet.map(|at| self.world.subnets.id(at).clone()),
            arch: slot.arch,
            capacity_type: slot.shelf.capacity_type,
            vcpus: slot.menu[launch.at].it.vcpus,
            types: types.iter().map(|at| slot.menu[*at].it.name.clone()).collect(),
            custom_labels: slot.shelf.custom.clone(),
            pods: berth.guests.iter().map(|(_, pod)| pod.key.clone()).collect(),
            reason: NodeReason { pool, zone, instance_type: self.why_type(launch, &types) },
        }
    }

    /// The types to offer EC2, best first, with the most of each resource that any of them has.
    fn fleet_for(&self, node: NodeIndex) -> (Vec<TypeIndex>, Resources) {
        let Launch { choice, at: first, .. } = self.launch(node);
        let (slot, menu, first) = (&choice.slot, &choice.slot.menu, *first);
        let (mut fleet, mut most) = (vec![first], menu[first].capacity.clone());
        if menu.fleet_of(first).len() == 1 {
            return (fleet, most);
        }
        let mut others = menu.none();
        others.extend(menu.fleet_of(first).iter().copied().filter(|at| *at != first));
        others.intersect_with(&self.types_for(node));
        slot.shelf.narrow_to_room(&mut others, &self.load_on(node));
        self.narrow_to_limits(slot, &mut others, &menu[first].capacity);

        let costs = slot.costs(self.world.snapshot);
        let price = |at: TypeIndex| slot.shelf.prices[at].0;
        let price_of_work = |at: TypeIndex| price(at) / menu[at].work.per_vcpu;
        let mut sensible = others.clone();
        sensible.retain(|at| {
            price(at) <= DEAREST_ALTERNATIVE * price(first)
                && price_of_work(at) <= DEAREST_ALTERNATIVE * price_of_work(first)
        });
        let mut chosen = menu.none();
        chosen.insert(first);
        for at in others.iter().sorted_by(|one, other| costs[*one].total_cmp(&costs[*other])) {
            if (sensible.contains(at) && fleet.len() < MOST_TYPES) || menu.adds_value(&chosen, at) {
                chosen.insert(at);
                fleet.push(at);
                most.merge(&menu[at].capacity, i64::max);
            }
        }
        (fleet, most)
    }
}
