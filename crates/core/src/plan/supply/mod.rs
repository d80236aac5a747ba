//! What the pools can launch. It changes seldom, so it is kept between rounds.

mod inputs;
mod pool_supply;
mod pool_types;
mod type_set;
mod zone_supply;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex},
};

pub use inputs::SupplyInputs;
pub use pool_supply::{ExpectedNode, PoolSupply};
pub use pool_types::PoolTypes;
pub use type_set::TypeSet;
use typed_index_collections::TiVec;
pub use zone_supply::ZoneSupply;

use self::pool_supply::{DaemonSets, lock};
use super::index::PoolIndex;
use crate::model::{Market, Performance, Pool, PoolName, Resources, TypeName};

/// Work saved from earlier rounds. Clones share it, and it notices for itself when it is out of date.
#[derive(Clone, Default)]
pub struct SupplyCache(Arc<Mutex<Option<Arc<Supply>>>>);

impl fmt::Debug for SupplyCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SupplyCache")
    }
}

impl SupplyCache {
    pub(super) fn supply(&self, inputs: &SupplyInputs) -> Arc<Supply> {
        let mut kept = lock(&self.0);
        match kept.as_ref() {
            Some(supply) if supply.describes(inputs) => supply.clone(),
            earlier => {
                let supply = Arc::new(Supply::new(inputs, earlier.map(Arc::as_ref)));
                kept.insert(supply).clone()
            }
        }
    }
}

pub struct Supply {
    /// In the order of the pools.
    pub own: TiVec<PoolIndex, PoolSupply>,
    pub karpenter: Vec<PoolSupply>,
    market: Arc<Market>,
    performance: Arc<Performance>,
    /// As their real pods are.
    pub daemon_sets: DaemonSets,
    pod_enis: bool,
    observed: BTreeMap<(PoolName, TypeName), Resources>,
}

impl Supply {
    fn new(inputs: &SupplyInputs, earlier: Option<&Self>) -> Self {
        let earlier = earlier.filter(|earlier| {
            same(&earlier.market.catalogue, &inputs.market.catalogue)
                && same(&earlier.performance, inputs.performance)
        });
        let pool_types = |pool: &Arc<Pool>| {
            let mut supplies =
                earlier.iter().flat_map(|earlier| earlier.own.iter().chain(&earlier.karpenter));
            supplies.find(|it| same(it.pool(), pool)).map_or_else(
                || Arc::new(PoolTypes::new(pool, &inputs.market.catalogue, inputs.performance)),
                |it| it.pool_types.clone(),
            )
        };
        let karpenter_pools = inputs.cluster.karpenter_pools.values();
        let daemon_sets: DaemonSets = Arc::new(inputs.cluster.daemon_sets_as_admitted().collect());
        Self {
            own: inputs
                .pools
                .iter()
                .map(|pool| PoolSupply::own(pool_types(pool), &daemon_sets, inputs))
                .collect(),
            karpenter: karpenter_pools
                .map(|pool| PoolSupply::karpenters(pool_types(pool), &daemon_sets, inputs))
                .collect(),
            market: inputs.market.clone(),
            performance: inputs.performance.clone(),
            daemon_sets,
            pod_enis: inputs.cluster.uses_pod_enis(),
            observed: inputs.observed_allocatable.clone(),
        }
    }

    fn describes(&self, inputs: &SupplyInputs) -> bool {
        let cluster = inputs.cluster;
        same(&self.market, inputs.market)
            && same(&self.performance, inputs.performance)
            && all_same(self.own.iter().map(PoolSupply::pool), inputs.pools.iter())
            && all_same(self.karpenter.iter().map(PoolSupply::pool), cluster.karpenter_pools.values())
            && all_same(self.daemon_sets.iter(), cluster.daemon_sets_as_admitted().collect::<Vec<_>>().iter())
            && self.pod_enis == cluster.uses_pod_enis()
            && self.observed == *inputs.observed_allocatable
    }

    pub fn position(&self, pool: &PoolName) -> Option<PoolIndex> {
        self.own.position(|it| it.pool().name == *pool)
    }
}

fn same<T: PartialEq>(one: &Arc<T>, other: &Arc<T>) -> bool {
    Arc::ptr_eq(one, other) || one == other
}

fn all_same<'a, T: PartialEq + 'a>(
    these: impl ExactSizeIterator<Item = &'a Arc<T>>,
    those: impl ExactSizeIterator<Item = &'a Arc<T>>,
) -> bool {
    these.len() == those.len() && these.zip(those).all(|(one, other)| same(one, other))
}
