//! Which of a pool's types suit a pod.

use std::sync::Arc;

use itertools::Itertools;

use crate::{
    model::{EFA, Labels, Pool, Selector, TaintEffect, labels},
    plan::{
        demand::PodNeeds,
        supply::{PoolSupply, TypeSet, ZoneSupply},
        topology::Topology,
    },
};

/// A bound on the combinations of custom label values that are tried for one pod.
const MOST_LABEL_CHOICES: usize = 64;

/// False where the pool's taints or its own labels settle the matter.
pub fn may_suit(pool_supply: &PoolSupply, needs: &PodNeeds) -> bool {
    let may_match = |selector: &Selector| !selector.0.iter().any(|it| pool_supply.rules_out(it));
    !pool_supply.pool().taints.iter().any(|taint| taint.repels(needs.node.tolerations))
        && may_match(needs.node.selector)
        && (needs.node.affinity.is_empty() || needs.node.affinity.iter().any(may_match))
}

/// Whether the pool has a `PreferNoSchedule` taint that the pod does not tolerate.
pub fn is_discouraged(pool: &Pool, needs: &PodNeeds) -> bool {
    pool.taints.iter().any(|taint| {
        taint.effect == TaintEffect::PreferNoSchedule
            && !needs.node.tolerations.iter().any(|it| it.tolerates(taint))
    })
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
    let by_custom = customs.iter().map(|custom| pool_supply.in_each_zone(custom)).collect_vec();
    let places = 0..by_custom.first().map_or(0, |supplies| supplies.len());
    places.cartesian_product(&by_custom).map(|(place, supplies)| supplies[place].clone()).collect()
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
