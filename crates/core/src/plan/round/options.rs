//! Everything that could be launched for a pod, whatever the capacity just now.

use std::{cell::OnceCell, rc::Rc};

use itertools::Itertools;

use super::{
    matching::{fitting, is_discouraged, zone_supplies},
    target::{LaunchTarget, Targets},
};
use crate::{
    model::Arch,
    plan::{
        Snapshot,
        cluster::ClusterModel,
        demand::PodNeeds,
        index::{KeyIndex, PoolIndex, TypeIndex},
        space::Space,
        supply::{PoolTypes, TypeSet},
        topology::{Location, Topology},
    },
};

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
}

pub type LaunchOptions = Rc<[Rc<LaunchOption>]>;

impl LaunchOption {
    /// The lowest expected cost for each pod, on a node full of such pods.
    pub fn cost(&self, snapshot: &Snapshot) -> f64 {
        *self.cost.get_or_init(|| self.target.cost_for_each(&self.space, &self.types, snapshot))
    }

    /// The domains that a node of these types would be in.
    pub fn location(&self, model: &mut ClusterModel) -> Location {
        let example = self.types.iter().next().unwrap_or(TypeIndex(0));
        Location { host: None, labels: model.topology.domains.set_of_new(&self.target.supply, example) }
    }
}

/// One pool's options, whatever its taints.
pub fn in_pool(
    targets: &mut Targets,
    model: &mut ClusterModel,
    pool: PoolIndex,
    needs: &PodNeeds,
) -> Vec<Rc<LaunchOption>> {
    let pool_types = &model.supply.own[pool].pool_types.clone();
    let (mut found, mut all) = (Vec::new(), pool_types.none());
    for supply in zone_supplies(&model.supply.own[pool], needs, &model.topology) {
        let holding = fitting(&supply, needs);
        for arch in Arch::ALL.iter().filter(|_| !holding.is_clear()) {
            if let Some(target) = targets.get(model, pool, &supply, *arch) {
                let types = &holding & &target.types;
                all.union_with(&types);
                found.push((target, types));
            }
        }
    }
    let special = all.is_disjoint(&pool_types.usual);
    let discouraged = is_discouraged(&pool_types.pool, needs);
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
                })
            }));
        }
    }
    options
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
