//! What the pools can launch. It changes seldom, so it is kept between rounds.

mod common;
mod inputs;
mod label_values;
mod node_sizes;
mod pool_supply;
mod pool_types;
mod rooms;
mod type_set;
mod type_table;
mod zone_supply;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex},
};

use foldhash::HashMap;
pub use inputs::SupplyInputs;
use label_values::LabelValues;
pub use node_sizes::NodeSizes;
use node_sizes::PoolType;
pub use pool_supply::{NodeLabels, PoolSupply};
pub use pool_types::PoolTypes;
pub use rooms::Rooms;
pub use type_set::TypeSet;
use type_table::TypeTable;
use typed_index_collections::TiVec;
pub use zone_supply::ZoneSupply;

use self::common::{Common, lock};
use super::index::{DaemonSetIndex, PoolIndex};
use crate::model::{CapacityType, DaemonSet, Pool, PoolName, Resources, TypeName, ZoneName};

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
            Some(supply) if supply.describes(inputs) && !supply.common.has_cached_too_much() => {
                supply.clone()
            }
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
    /// As their real pods are.
    pub daemon_sets: Arc<TiVec<DaemonSetIndex, Arc<DaemonSet>>>,
    positions: HashMap<PoolName, PoolIndex>,
    common: Arc<Common>,
    observed: BTreeMap<(PoolName, TypeName), Resources>,
}

impl Supply {
    fn new(inputs: &SupplyInputs, earlier: Option<&Self>) -> Self {
        let catalogue = &inputs.market.catalogue;
        let earlier = earlier.filter(|earlier| same(&earlier.common.market.catalogue, catalogue));
        let table = earlier.map_or_else(|| Arc::new(TypeTable::new(catalogue)), |it| it.common.table.clone());
        let earlier = earlier.filter(|earlier| same(&earlier.common.performance, inputs.performance));
        let supplies = earlier.iter().flat_map(|earlier| earlier.own.iter().chain(&earlier.karpenter));
        let mut known: Vec<_> = supplies.map(|it| it.pool_types.clone()).collect();
        let mut pool_types = |pool: &Arc<Pool>| {
            if let Some(kept) = known.iter().find(|it| same(&it.pool, pool)) {
                return kept.clone();
            }
            let shared = known.iter().find(|it| NodeSizes::are_shared(&it.pool, pool));
            let sizes = shared.map(|it| it.sizes.clone()).unwrap_or_else(|| {
                let new = Arc::new(NodeSizes::new(pool, &table, inputs.performance));
                known.iter().map(|it| &it.sizes).find(|it| **it == new).unwrap_or(&new).clone()
            });
            let new = Arc::new(PoolTypes::new(pool, catalogue, &table, sizes));
            known.push(new.clone());
            new
        };
        let own: Vec<_> = inputs.pools.iter().map(&mut pool_types).collect();
        let karpenter: Vec<_> = inputs.cluster.karpenter_pools.values().map(pool_types).collect();
        let mut permitted = table.none();
        own.iter().chain(&karpenter).for_each(|it| permitted.union_with(&it.permitted));
        let common = Arc::new(Common::new(inputs, table, permitted));
        Self {
            own: own.into_iter().map(|it| PoolSupply::own(it, &common, inputs)).collect(),
            karpenter: karpenter.into_iter().map(|it| PoolSupply::karpenters(it, &common, inputs)).collect(),
            daemon_sets: common.daemon_sets.clone(),
            positions: inputs.pools.iter().enumerate().map(|(at, it)| (it.name.clone(), at.into())).collect(),
            observed: inputs.observed_allocatable.clone(),
            common,
        }
    }

    fn describes(&self, inputs: &SupplyInputs) -> bool {
        let cluster = inputs.cluster;
        same(&self.common.market, inputs.market)
            && same(&self.common.performance, inputs.performance)
            && all_same(self.own.iter().map(PoolSupply::pool), inputs.pools.iter())
            && all_same(self.karpenter.iter().map(PoolSupply::pool), cluster.karpenter_pools.values())
            && all_same(self.daemon_sets.iter(), cluster.daemon_sets_as_admitted().collect::<Vec<_>>().iter())
            && self.common.pod_enis == cluster.uses_pod_enis()
            && self.observed == *inputs.observed_allocatable
    }

    /// The types that some pool permits.
    pub fn permitted(&self) -> &TypeSet {
        &self.common.permitted
    }

    /// Of [`Self::permitted`].
    pub fn prices(&self, zone: &ZoneName, capacity_type: CapacityType) -> Arc<zone_supply::Prices> {
        self.common.prices(zone, capacity_type)
    }

    pub fn position(&self, pool: &PoolName) -> Option<PoolIndex> {
        self.positions.get(pool).copied()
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{catalogue::embedded_market, model::Labels, plan::Snapshot};

    #[test]
    fn what_was_cached_for_many_label_values_is_let_go_and_the_index_of_types_is_kept() {
        let market = Arc::new(embedded_market(&"us-east-2".into()).unwrap());
        let snapshot = Snapshot { pools: vec![Arc::default()], market, ..Snapshot::default() };
        let first = snapshot.supply();
        let ask_for = |tenants: std::ops::Range<u32>| {
            for tenant in tenants {
                first.own[PoolIndex(0)].in_each_zone(&Labels::from([("tenant".into(), tenant.to_string())]));
            }
            snapshot.supply()
        };
        assert!(Arc::ptr_eq(&first, &ask_for(0..100)));
        let later = ask_for(100..3000);
        assert!(!Arc::ptr_eq(&first, &later));
        assert!(Arc::ptr_eq(&first.own[PoolIndex(0)].pool_types, &later.own[PoolIndex(0)].pool_types));
    }
}
