//! What a node of each type holds and how fast it works. Most pools agree on that, and share one list.

use std::{collections::BTreeMap, sync::Arc};

use typed_index_collections::TiVec;

use super::{LabelValues, TypeTable};
use crate::{
    model::{EFA, InstanceType, POD_ENI, Performance, Pool, Resources, WORK_LABEL, WorkRate},
    plan::index::TypeIndex,
};

#[derive(PartialEq)]
pub struct NodeSizes {
    pub types: TiVec<TypeIndex, PoolType>,
    /// Of [`WORK_LABEL`].
    pub work_labels: Arc<LabelValues>,
}

#[derive(PartialEq)]
pub struct PoolType {
    pub info: Arc<InstanceType>,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub work: WorkRate,
    /// Types of one shape hold much the same pods, so packing tries only the cheapest.
    pub shape: usize,
    /// Types with the same number may share a fleet.
    pub(super) fleet: usize,
}

impl NodeSizes {
    pub fn new(pool: &Pool, table: &TypeTable, performance: &Performance) -> Self {
        fn number<K: Ord>(known: &mut BTreeMap<K, usize>, key: K) -> usize {
            let next = known.len();
            *known.entry(key).or_insert(next)
        }
        let class = pool.class.clone().unwrap_or_default();
        let (mut shapes, mut fleets) = (BTreeMap::new(), BTreeMap::new());
        let types = table.types.iter().map(|it| {
            let (capacity, reserved) = (pool.capacity(it), class.kube_reserved(it).memory_bytes);
            let devices = capacity.extended.clone();
            PoolType {
                info: it.clone(),
                allocatable: class.allocatable(it),
                work: performance.of(it, &pool.work_mix),
                shape: number(&mut shapes, (it.vcpus, it.memory_mib, capacity.pods, devices)),
                fleet: number(&mut fleets, (it.arch, it.vcpus, it.image_variant(), capacity.pods, reserved)),
                capacity,
            }
        });
        let labels: TiVec<TypeIndex, _> =
            table.types.iter().map(|it| performance.node_labels(it, &pool.work_mix)).collect();
        let values = labels.iter_enumerated().map(|(at, it)| (at, it.get(WORK_LABEL).map(String::as_str)));
        Self { types: types.collect(), work_labels: Arc::new(LabelValues::new(labels.len(), values)) }
    }

    /// Whether two pools are sure to have the same, because they differ only in fields that are not read here.
    pub fn are_shared(one: &Pool, other: &Pool) -> bool {
        let bare = |pool: &Pool| {
            let mut limits = pool.limits.clone();
            limits.retain(|name, _| [EFA, POD_ENI].contains(&name.as_str()));
            (limits, pool.overlays.clone(), pool.work_mix.clone())
        };
        one.class == other.class && bare(one) == bare(other)
    }
}
