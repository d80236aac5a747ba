//! Everything that could be launched for a pod, whatever the capacity just now.

use std::{cell::OnceCell, rc::Rc, sync::Arc};

use foldhash::HashMap;
use itertools::Itertools;
use typed_index_collections::TiVec;

use super::target::LaunchTarget;
use crate::{
    model::{Arch, EFA, Labels, TaintEffect, labels},
    plan::{
        Replacement, Snapshot,
        cluster::ClusterModel,
        demand::PodNeeds,
        index::{KeyIndex, PoolIndex, TargetIndex, TypeIndex},
        space::Space,
        supply::{PoolSupply, PoolTypes, TypeSet, ZoneSupply},
        topology::{Location, Topology},
        view::{NodeView, UNNAMED},
    },
};

/// A bound on the combinations of custom label values that are tried for one pod.
const MOST_LABEL_CHOICES: usize = 64;
/// Architectures and pools are compared on nodes of up to this many vCPUs, or on the first sizes that fit.
const COMPARED_VCPUS: u32 = 16;

/// For each topology key that depends on the type, which of its values some types have.
pub type TopologyValues = Vec<(KeyIndex, usize)>;

/// Types of one target that suit a pod equally well.
pub struct LaunchOption {
    pub target: Rc<LaunchTarget>,
    pub types: TypeSet,
    pub domains: TopologyValues,
    /// The summed strength of the node preferences that it meets.
    pub preference: i32,
    /// The pool has a `PreferNoSchedule` taint that the pod does not tolerate.
    pub discouraged: bool,
    /// None of the pool's usual types suits the pod.
    pub special: bool,
    /// The addresses that the pod needs beside its node's.
    pub addressed_pods: i64,
    space: Space,
    cost: OnceCell<f64>,
    location: OnceCell<Rc<Location>>,
}

pub type LaunchOptions = Rc<[Rc<LaunchOption>]>;

#[derive(Default)]
pub struct OptionCache<'a> {
    targets: TiVec<TargetIndex, Rc<LaunchTarget>>,
    by_supply: HashMap<(*const ZoneSupply, Arch), Option<Rc<LaunchTarget>>>,
    by_needs: HashMap<*const PodNeeds<'a>, LaunchOptions>,
    bounds: Replacement,
}

impl LaunchOption {
    /// The lowest expected cost for each pod, on a node full of such pods.
    pub fn cost(&self, snapshot: &Snapshot) -> f64 {
        *self.cost.get_or_init(|| {
            let (target, costs) = (&self.target, self.target.costs(snapshot));

            let mut open = self.types.intersection(&target.unblocked).map(TypeIndex).peekable();
            let most = open.peek().map_or(0, |smallest| COMPARED_VCPUS.max(4 * target.vcpus(*smallest)));
            let each = |at: TypeIndex| costs[at] / self.space.times_in(&target.supply.rooms[at]) as f64;
            open.take_while(|at| target.vcpus(*at) <= most).map(each).fold(f64::INFINITY, f64::min)
        })
    }

    /// The domains that a node of these types would be in.
    pub fn location(&self, model: &mut ClusterModel) -> &Rc<Location> {
        self.location.get_or_init(|| {
            let (target, example) = (&self.target, self.types.iter().next().unwrap_or(TypeIndex(0)));
            let expected = model.supply.own[target.pool].expected_in(&target.supply, example);
            let node = NodeView { name: UNNAMED, labels: &expected.labels, taints: &target.pool().taints };
            Rc::new(model.topology.location(None, node))
        })
    }
}

impl<'a> OptionCache<'a> {
    pub fn bound_by(&mut self, bounds: &Replacement) {
        self.targets.iter().for_each(|target| target.bound_by(bounds));
        self.bounds = bounds.clone();
    }

    pub fn suiting(&mut self, model: &mut ClusterModel, needs: &Rc<PodNeeds<'a>>) -> LaunchOptions {
        if let Some(known) = self.by_needs.get(&Rc::as_ptr(needs)) {
            return known.clone();
        }
        let pools = model.snapshot.pools.iter();
        let tolerated =
            pools.positions(|pool| !pool.taints.iter().any(|it| it.repels(needs.node.tolerations)));
        let options: LaunchOptions =
            tolerated.flat_map(|pool| self.in_pool(model, PoolIndex(pool), needs)).collect();
        self.by_needs.insert(Rc::as_ptr(needs), options.clone());
        options
    }

    /// Whatever the pool's taints.
    pub fn in_pool(
        &mut self,
        model: &mut ClusterModel,
        pool: PoolIndex,
        needs: &PodNeeds,
    ) -> Vec<Rc<LaunchOption>> {
        let pool_types = &model.supply.own[pool].pool_types.clone();
        let (mut found, mut all) = (Vec::new(), pool_types.none());
        for supply in zone_supplies(&model.supply.own[pool], needs, &model.topology) {
            let holding = fitting(&supply, needs);
            for arch in Arch::ALL.iter().filter(|_| !holding.is_clear()) {
                if let Some(target) = self.target(model, pool, &supply, *arch) {
                    let types = &holding & &target.types;
                    all.union_with(&types);
                    found.push((target, types));
                }
            }
        }
        let special = all.is_disjoint(&pool_types.usual);
        let discouraged = pool_types.pool.taints.iter().any(|taint| {
            taint.effect == TaintEffect::PreferNoSchedule
                && !needs.node.tolerations.iter().any(|it| it.tolerates(taint))
        });
        let mut options = Vec::new();
        for (target, mut types) in found {
            if !special {
                types.intersect_with(&pool_types.usual);
            }
            pool_types.narrow_to_min_values(&mut types);
            for (domains, types) in split_by_domain(pool_types, needs, &model.topology, types) {
                options.extend(by_preference(&target, needs, types).map(|(preference, types)| {
                    Rc::new(LaunchOption {
                        target: target.clone(),
                        types,
                        domains: domains.clone(),
                        preference,
                        discouraged,
                        special,
                        addressed_pods: needs.addressed_pods(),
                        space: needs.space.clone(),
                        cost: OnceCell::new(),
                        location: OnceCell::new(),
                    })
                }));
            }
        }
        options
    }

    fn target(
        &mut self,
        model: &mut ClusterModel,
        pool: PoolIndex,
        supply: &Arc<ZoneSupply>,
        arch: Arch,
    ) -> Option<Rc<LaunchTarget>> {
        let known = self.by_supply.entry((Arc::as_ptr(supply), arch)).or_insert_with(|| {
            let target = Rc::new(LaunchTarget::new(self.targets.next_key(), model, pool, supply, arch)?);
            target.bound_by(&self.bounds);
            self.targets.push(target.clone());
            Some(target)
        });
        known.clone()
    }
}

/// A pool's supply in each zone. A custom label takes its default value unless the pod cares about it.
pub fn zone_supplies(
    pool_supply: &PoolSupply,
    needs: &PodNeeds,
    topology: &Topology,
) -> Vec<Arc<ZoneSupply>> {
    let pool_types = &pool_supply.pool_types;
    let adapters = (needs.space.resources.get(EFA) > 0).then(|| (labels::EFA.to_owned(), "true".to_owned()));
    let mut customs = vec![Labels::from_iter(adapters)];
    for key in &pool_types.custom_keys {
        let asked = || needs.node.requirements().filter(|requirement| requirement.key == *key);
        let cares = asked().next().is_some() || needs.keys.iter().any(|it| topology.key_name(*it) == key);
        let mut values = pool_types.custom_values(key, asked());
        values.truncate(if cares { MOST_LABEL_CHOICES } else { 1 });
        // The values that the pod could take come first, so that the bound cuts off the others.
        values.sort_by_key(|value| !asked().all(|it| it.allows(value.as_deref())));
        let extended = values.iter().cartesian_product(&customs).map(|(value, custom)| {
            custom.clone().into_iter().chain(value.clone().map(|value| (key.clone(), value))).collect()
        });
        customs = extended.take(MOST_LABEL_CHOICES).collect();
    }
    itertools::iproduct!(pool_types.offered.keys(), pool_types.pool.capacity_types(), &customs)
        .map(|(zone, capacity_type, custom)| pool_supply.in_zone(zone, capacity_type, custom))
        .collect()
}

/// The zone's types whose labels suit the pod's own selectors.
pub fn selected(supply: &ZoneSupply, needs: &PodNeeds) -> TypeSet {
    let mut types = supply.types.clone();
    supply.narrow(&mut types, needs.node.selector);
    supply.narrow_to_any(&mut types, needs.node.affinity);
    types
}

/// Those that suit its volumes and its rules about DaemonSets too, whatever their size.
pub fn matching(supply: &ZoneSupply, needs: &PodNeeds) -> TypeSet {
    let mut types = selected(supply, needs);
    needs.node.volumes.iter().for_each(|places| supply.narrow_to_any(&mut types, places));
    needs.avoided_daemons.iter().for_each(|at| types.difference_with(&supply.daemons[*at]));
    needs.sought_daemons.iter().for_each(|at| types.intersect_with(&supply.daemons[*at]));
    types
}

/// Those that also have room for it.
pub fn fitting(supply: &ZoneSupply, needs: &PodNeeds) -> TypeSet {
    let mut types = matching(supply, needs);
    supply.narrow_to_room(&mut types, &needs.space);
    types
}

/// Splits the types so that each part is one domain for every key of the pod's rules.
fn split_by_domain(
    pool_types: &PoolTypes,
    needs: &PodNeeds,
    topology: &Topology,
    types: TypeSet,
) -> Vec<(TopologyValues, TypeSet)> {
    let mut parts = vec![(Vec::new(), types)];
    for key in &needs.keys {
        let Some(values) = pool_types.values_of(topology.key_name(*key)) else { continue };
        parts = (parts.iter().cartesian_product(values.iter().enumerate()))
            .filter(|((_, types), (_, (_, having)))| !types.is_disjoint(having))
            .map(|((domains, types), (value, (_, having)))| {
                ([&domains[..], &[(*key, value)]].concat(), types & having)
            })
            .collect();
    }
    parts.retain(|(_, types)| !types.is_clear());
    parts
}

/// The types that best meet the pod's node preferences, then all of them to fall back on.
fn by_preference(
    target: &LaunchTarget,
    needs: &PodNeeds,
    types: TypeSet,
) -> impl Iterator<Item = (i32, TypeSet)> + use<> {
    let (mut best, mut best_strength, mut sure_strength) = (types.clone(), 0, 0);
    for preference in needs.node.preferred.iter().sorted_by_key(|preference| -preference.strength) {
        let mut meeting = types.clone();
        target.supply.narrow(&mut meeting, &preference.term);
        if meeting == types {
            sure_strength += preference.strength;
        }
        if !meeting.is_disjoint(&best) {
            best.intersect_with(&meeting);
            best_strength += preference.strength;
        }
    }
    let fallback = (best != types).then_some((sure_strength, types));
    [(best_strength, best)].into_iter().chain(fallback)
}
