//! Where many pools suit a pod, the few that the order of choice could pick.
//!
//! Targets in one zone whose nodes are the same size and price, and which are hindered in the same way, differ only in
//! their pools' priorities and types. Of those, only the best and a runner-up can affect a choice or its reason.

use std::{cmp::Reverse, rc::Rc, sync::Arc};

use foldhash::HashMap;
use itertools::Itertools;

use super::{
    matching::{is_discouraged, matching, zone_supplies},
    target::{LaunchTarget, Targets},
};
use crate::{
    model::{Arch, CapacityType, EFA, Resources, labels},
    plan::{
        cluster::ClusterModel,
        demand::PodNeeds,
        index::{ConstraintsIndex, DaemonSetIndex, KeyIndex, PoolIndex},
        loads::ZoneIndex,
        supply::{Rooms, TypeSet},
    },
};

/// With no more pools than this, it is quicker to list the options of all.
const FEW_POOLS: usize = 4;

/// The work for one set of needs serves all that differ from it only in their requests.
#[derive(Default)]
pub struct Shortlists(HashMap<NeedsKey, Comparison>);

#[derive(PartialEq, Eq, Hash)]
struct NeedsKey {
    constraints: ConstraintsIndex,
    keys: Vec<KeyIndex>,
    daemons: [Vec<DaemonSetIndex>; 2],
    host_network: bool,
    efa: bool,
}

#[derive(Default)]
struct Comparison {
    /// `minValues` makes a pool's types depend on one another, so it cannot be compared type by type.
    always: Vec<PoolIndex>,
    /// Each list is in the order that breaks ties.
    comparable: HashMap<ComparableKey, Vec<Candidate>>,
}

#[derive(PartialEq, Eq, Hash)]
struct ComparableKey {
    zone: ZoneIndex,
    capacity_type: CapacityType,
    rooms: *const Rooms,
    speed_steps: u8,
    closed: bool,
    lacks_addresses: bool,
    within_limits: bool,
    open: bool,
}

struct Candidate {
    target: Rc<LaunchTarget>,
    discouraged: bool,
    types: TypeSet,
    usual_types: TypeSet,
    /// In any zone. The pool offers its other types only to a pod that none of these holds.
    pool_usual_types: Rc<TypeSet>,
}

impl Shortlists {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// `None` where all of `pools` must be kept.
    pub fn of(
        &mut self,
        pools: &[PoolIndex],
        model: &mut ClusterModel,
        targets: &mut Targets,
        needs: &PodNeeds,
    ) -> Option<Vec<PoolIndex>> {
        let preferred = needs.node.preferred.iter().flat_map(|it| &it.term.0).map(|it| it.key.as_str());
        let mut ranked_by = preferred.chain(needs.keys.iter().map(|key| model.topology.key_name(*key)));
        let is_compared = [labels::ZONE, labels::ZONE_ID, labels::ARCH, labels::CAPACITY_TYPE];
        if pools.len() <= FEW_POOLS || !ranked_by.all(|key| is_compared.contains(&key)) {
            return None;
        }
        let key = NeedsKey {
            constraints: needs.constraints_id,
            keys: needs.keys.clone(),
            daemons: [needs.avoided_daemons.clone(), needs.sought_daemons.clone()],
            host_network: needs.host_network,
            efa: needs.space.resources.get(EFA) > 0,
        };
        let comparison = self.0.entry(key).or_insert_with(|| Comparison::new(pools, model, targets, needs));
        let best = comparison.comparable.values().flat_map(|it| best_and_next(it, model, needs)).flatten();
        Some(best.chain(comparison.always.iter().copied()).sorted().dedup().collect())
    }
}

impl Comparison {
    fn new(pools: &[PoolIndex], model: &mut ClusterModel, targets: &mut Targets, needs: &PodNeeds) -> Self {
        let (snapshot, mut comparison) = (model.snapshot, Self::default());
        for at in pools.iter().copied().sorted_by_key(|at| snapshot.pool(*at).tie_breaker()) {
            let pool_types = model.supply.own[at].pool_types.clone();
            if !pool_types.pool.min_values.is_empty() {
                comparison.always.push(at);
                continue;
            }
            let (mut found, mut usual) = (Vec::new(), pool_types.none());
            for supply in zone_supplies(&model.supply.own[at], needs, &model.topology) {
                let matching = matching(&supply, needs);
                for target in Arch::ALL.iter().filter_map(|arch| targets.get(model, at, &supply, *arch)) {
                    let types = &matching & &target.types;
                    usual.union_with(&types);
                    found.push((target, types));
                }
            }
            usual.intersect_with(&pool_types.usual);
            let usual = Rc::new(usual);
            found.iter().for_each(|(target, types)| comparison.add(target, types, &usual, model, needs));
        }
        comparison
    }

    fn add(
        &mut self,
        target: &Rc<LaunchTarget>,
        types: &TypeSet,
        pool_usual_types: &Rc<TypeSet>,
        model: &ClusterModel,
        needs: &PodNeeds,
    ) {
        let (mut within_limits, mut open) = (types.clone(), types.clone());
        target.narrow_to_limits(model, &mut within_limits, &Resources::default());
        if model.usage[target.pool].nodes_left(target.pool()) == 0 {
            within_limits.clear();
        }
        target.narrow_to_open(&mut open);
        for (is_within, is_open) in [true, false].into_iter().cartesian_product([true, false]) {
            let mut types = types.clone();
            for (wanted, set) in [(is_within, &within_limits), (is_open, &open)] {
                if wanted { types.intersect_with(set) } else { types.difference_with(set) }
            }
            if types.is_clear() {
                continue;
            }
            let key = ComparableKey {
                zone: target.zone,
                capacity_type: target.supply.capacity_type,
                rooms: Arc::as_ptr(&target.supply.rooms),
                speed_steps: target.speed.steps,
                closed: target.is_closed(model.snapshot),
                lacks_addresses: target.lacks_addresses(model, needs.addressed_pods()),
                within_limits: is_within,
                open: is_open,
            };
            let new = Candidate {
                target: target.clone(),
                discouraged: is_discouraged(target.pool(), needs),
                usual_types: &types & pool_usual_types,
                pool_usual_types: pool_usual_types.clone(),
                types,
            };
            let list = self.comparable.entry(key).or_default();
            // A third that is the same in all but its name can be neither the best nor the runner-up.
            if list.iter().filter(|it| it.is_like(&new)).nth(1).is_none() {
                list.push(new);
            }
        }
    }
}

impl Candidate {
    fn rank(&self) -> (bool, Reverse<u32>) {
        (self.discouraged, Reverse(self.target.pool().priority))
    }

    fn is_like(&self, other: &Self) -> bool {
        self.rank() == other.rank()
            && self.types == other.types
            && self.pool_usual_types == other.pool_usual_types
    }
}

fn best_and_next(candidates: &[Candidate], model: &ClusterModel, needs: &PodNeeds) -> [Option<PoolIndex>; 2] {
    let example = &candidates[0].target;
    let mut holding = example.pool_types.table.all();
    example.supply.narrow_to_room(&mut holding, &needs.space);
    let able = candidates.iter().filter_map(|it| {
        let special = it.pool_usual_types.is_disjoint(&holding);
        let types = if special { &it.types } else { &it.usual_types };
        (!types.is_disjoint(&holding)).then(|| ((it.rank(), special), types, it.target.pool))
    });
    let able = able.collect_vec();
    let first = able.iter().min_set_by_key(|(rank, ..)| rank);
    let mut offered = example.pool_types.none();
    first.iter().for_each(|(_, types, _)| offered.union_with(types));
    offered.intersect_with(&holding);
    let cheapest = example.cheapest_of(&needs.space, offered.iter(), model.snapshot);
    let best =
        cheapest.and_then(|(at, _)| first.iter().find(|(_, types, _)| types.contains(at))).map(|it| it.2);
    let next = able.iter().filter(|(.., pool)| Some(*pool) != best).min_by_key(|(rank, ..)| rank);
    [best, next.map(|it| it.2)]
}
