//! A planned node, from its opening to its final list of types.

use std::{collections::BTreeMap, rc::Rc};

use itertools::Itertools;

use super::{Round, matching::matching, pack::NodeProposal, state::Launch, target::LaunchTarget};
use crate::{
    model::Resources,
    plan::{
        NodeReason, PlannedNode, PoolReason, ZoneReason,
        cluster::{AddressUse, Charge, ModelNode, NodeOrigin},
        demand::{PodGroup, PodNeeds, Queue},
        index::{NodeIndex, TypeIndex},
        loads::NodeLoad,
        space::Space,
        supply::{NodeLabels, TypeSet},
        topology::Location,
        view::UNNAMED,
    },
};

const MOST_TYPES: usize = 20;
/// EC2 may pick any type of a fleet, so none may cost more than this many times the first.
const COSTLIEST_ALTERNATIVE: f64 = 1.4;

fn charge(target: &LaunchTarget, at: TypeIndex) -> NodeOrigin<'static> {
    let pool_type = &target.pool_types[at];
    let spot_type = target.is_spot().then(|| pool_type.info.name.clone());
    NodeOrigin::Planned(Box::new(Charge {
        pool: target.pool,
        capacity: pool_type.capacity.clone(),
        load: NodeLoad { zone: target.zone, vcpus: pool_type.info.vcpus, own: true, spot_type },
    }))
}

impl<'a> Round<'a> {
    /// Adds an empty node with addresses for its pods.
    pub(super) fn open(&mut self, proposal: &NodeProposal, why: (PoolReason, ZoneReason)) -> NodeIndex {
        let (target, at, roomy) = (&proposal.option.target, proposal.at, proposal.roomy);
        let crowded = self.crowded_in(target);
        if roomy {
            self.last_roomy = self.launches.len();
        }
        self.launches.push(Launch {
            option: proposal.option.clone(),
            at,
            crowded,
            roomy,
            ceiling: proposal.ceiling,
            why,
        });
        self.opened += 1;
        let empty = self.model.subnets.use_by_empty_node(target.pool, target.supply.addressed_daemons);
        let labels = self.model.topology.domains.set_of_new(&target.supply, at);
        self.model.add(ModelNode {
            origin: charge(target, at),
            name: UNNAMED,
            labels: NodeLabels::Expected(self.model.supply.own[target.pool].expected_in(&target.supply, at)),
            taints: &self.model.snapshot.pool(target.pool).taints,
            free: target.supply.rooms[at].clone(),
            takes_pods: true,
            location: Location { host: None, labels },
            subnet: target.roomiest_subnet(&self.model),
            addresses: AddressUse { reserved: proposal.addressed_pods, ..empty },
            reserved: proposal.takes.iter().map(|(_, pods)| *pods as usize).sum(),
            placed_pods: Vec::new(),
        })
    }

    fn launch(&self, node: NodeIndex) -> &Launch {
        &self.launches[node.0 - self.model.existing.0]
    }

    /// Shrinks or gives up a node that did not get all the pods that it was opened for.
    pub(super) fn trim(&mut self, node: NodeIndex) {
        let planned = &self.model.nodes[node];
        if planned.placed_pods.is_empty() {
            self.model.give_up(node);
            self.opened -= 1;
        } else if planned.placed_pods.len() < planned.reserved {
            self.model.amend(node, |planned| {
                (planned.reserved, planned.addresses.reserved) = (planned.placed_pods.len(), 0)
            });
            self.refit(node, None);
        }
    }

    /// Makes this round's nodes larger for pods that can have none of their own.
    pub(super) fn grow_for(&mut self, queue: &mut Queue<'a>) {
        let group = queue.group.clone();
        for node in self.model.nodes_from(self.first_new) {
            while !queue.pods.is_empty()
                && self.could_host(node, &group)
                && (self.model.admits(&group, node) || self.refit(node, Some(&group.needs)))
            {
                self.model.place_next(queue, node);
            }
        }
    }

    fn could_host(&self, node: NodeIndex, group: &PodGroup) -> bool {
        let (model, planned) = (&self.model, &self.model.nodes[node]);
        planned.takes_pods
            && planned.next_addresses(group) <= model.subnets.free(planned.subnet)
            && !planned.view().repels(group.needs.node.tolerations)
            && model.topology.broken(&group.rules, &planned.location).is_none()
    }

    /// Gives a node the cheapest type that holds its pods and one more. Tells whether there was one.
    fn refit(&mut self, node: NodeIndex, extra: Option<&PodNeeds>) -> bool {
        let (target, before) = (self.launch(node).option.target.clone(), self.launch(node).at);
        let load = self.load_on(node);
        let (mut types, mut wanted) = (self.types_for(node), load.clone());
        if let Some(needs) = extra {
            self.narrow_for(node, needs, &mut types);
            wanted.add(&needs.space, 1);
        }
        target.narrow_to_limits(&self.model, &mut types, &target.pool_types[before].capacity);
        target.supply.narrow_to_room(&mut types, &wanted);
        let cost_of = self.cost_in(&target);
        for at in types.iter().sorted_by(|one, other| cost_of(*one).total_cmp(&cost_of(*other))) {
            // The pods placed so far were checked against the location as it is.
            if self.model.topology.domains.are_alike(&target.supply, before, at) {
                let expected = self.model.supply.own[target.pool].expected_in(&target.supply, at);
                let launch = &mut self.launches[node.0 - self.model.existing.0];
                (launch.at, launch.roomy) = (at, false);
                self.model.amend(node, |planned| {
                    (planned.origin, planned.labels) = (charge(&target, at), NodeLabels::Expected(expected));
                    planned.free = target.supply.rooms[at].clone();
                    planned.free.add(&load, -1);
                });
                return true;
            }
        }
        false
    }

    fn load_on(&self, node: NodeIndex) -> Space {
        let launch = self.launch(node);
        let mut load = launch.option.target.supply.rooms[launch.at].clone();
        load.add(&self.model.nodes[node].free, -1);
        load
    }

    /// The types that could take the node's place, but for their size and the pool's limits.
    fn types_for(&self, node: NodeIndex) -> TypeSet {
        let option = &self.launch(node).option;
        let mut types = option.types.clone();
        option.target.narrow_to_open(&mut types);
        let all_needs = self.model.nodes[node].placed_pods.iter().map(|(group, _)| &group.needs);
        let kind = |it: &&'_ Rc<PodNeeds>| (it.constraints_id, it.keys.clone(), it.avoided_daemons.clone());
        for needs in all_needs
            .sorted_by_key(|needs| needs.constraints_id)
            .dedup_by(|one, other| kind(one) == kind(other) && one.sought_daemons == other.sought_daemons)
        {
            self.narrow_for(node, needs, &mut types);
        }
        types
    }

    fn narrow_for(&self, node: NodeIndex, needs: &PodNeeds, types: &mut TypeSet) {
        let Launch { option, at, .. } = self.launch(node);
        let pool_types = &option.target.pool_types;
        types.intersect_with(&matching(&option.target.supply, needs));
        let values =
            needs.keys.iter().filter_map(|key| pool_types.values_of(self.model.topology.key_name(*key)));
        for (_, same_domain) in values.flat_map(|it| it.iter()).filter(|(_, having)| having.contains(*at)) {
            types.intersect_with(same_domain);
        }
    }

    /// The nodes opened since the last call, each with its alternatives. They take no more pods.
    pub(crate) fn finish(&mut self) -> Vec<PlannedNode> {
        let new = self.model.nodes_from(self.first_new);
        let kept = new.filter(|node| self.model.nodes[*node].takes_pods).collect_vec();
        kept.into_iter().map(|node| self.finish_node(node)).collect()
    }

    fn finish_node(&mut self, node: NodeIndex) -> PlannedNode {
        let (types, most) = self.fleet_for(node);
        self.model.amend(node, |planned| {
            planned.takes_pods = false;
            if let NodeOrigin::Planned(charge) = &mut planned.origin {
                charge.capacity = most;
            }
        });
        let (launch, planned) = (self.launch(node), &self.model.nodes[node]);
        let (target, (pool, zone)) = (&launch.option.target, launch.why.clone());
        PlannedNode {
            pool: target.pool().name.clone(),
            zone: target.supply.zone.clone(),
            subnet: planned.subnet.map(|at| self.model.subnets.id(at).clone()),
            arch: target.arch,
            capacity_type: target.supply.capacity_type,
            vcpus: target.vcpus(launch.at),
            types: types.iter().map(|at| target.pool_types[*at].info.name.clone()).collect(),
            custom_labels: BTreeMap::clone(&target.supply.custom),
            pods: planned.placed_pods.iter().map(|(_, pod)| pod.key.clone()).collect(),
            reason: NodeReason { pool, zone, instance_type: self.why_type(launch, &types) },
        }
    }

    /// The types to offer EC2, best first, with the most of each resource that any of them has.
    fn fleet_for(&self, node: NodeIndex) -> (Vec<TypeIndex>, Resources) {
        let Launch { option, at: first, ceiling, .. } = self.launch(node);
        let (target, pool_types, first) = (&option.target, &option.target.pool_types, *first);
        let (mut fleet, mut most) = (vec![first], pool_types[first].capacity.clone());
        if pool_types.fleet_of(first).len() == 1 {
            return (fleet, most);
        }
        let mut others = pool_types.none();
        others.extend(pool_types.fleet_of(first).iter().copied().filter(|at| *at != first));
        others.retain(|at| target.supply.efa_interfaces(at) == target.supply.efa_interfaces(first));
        others.intersect_with(&self.types_for(node));
        target.supply.narrow_to_room(&mut others, &self.load_on(node));
        target.narrow_to_limits(&self.model, &mut others, &pool_types[first].capacity);

        let costs = target.costs(self.model.snapshot);
        let price = |at: TypeIndex| target.supply.prices[at].0;
        let is_at_risk = |at: TypeIndex| target.is_at_risk(at, self.model.snapshot);
        let ceiling = ceiling.map_or(f64::INFINITY, |it| it.0.max(price(first)));
        let dearest = ceiling.min(COSTLIEST_ALTERNATIVE * price(first));
        let mut sensible = others.clone();
        sensible.retain(|at| {
            price(at) <= dearest
                && (!is_at_risk(at) || is_at_risk(first))
                && target.price_of_work(at) <= COSTLIEST_ALTERNATIVE * target.price_of_work(first)
        });
        let mut chosen = pool_types.none();
        chosen.insert(first);
        for at in others.iter().sorted_by(|one, other| costs[*one].total_cmp(&costs[*other])) {
            if (sensible.contains(at) && fleet.len() < MOST_TYPES) || pool_types.adds_value(&chosen, at) {
                chosen.insert(at);
                fleet.push(at);
                most.merge(&pool_types[at].capacity, i64::max);
            }
        }
        (fleet, most)
    }
}
