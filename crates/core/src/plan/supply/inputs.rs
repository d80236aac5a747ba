//! The parts of a snapshot that decide what the pools can launch.

use std::{collections::BTreeMap, sync::Arc};

use crate::model::{ClusterState, Market, Performance, Pool, PoolName, Resources, TypeName};

pub struct SupplyInputs<'a> {
    pub cluster: &'a ClusterState,
    pub pools: &'a [Arc<Pool>],
    pub market: &'a Arc<Market>,
    pub performance: &'a Arc<Performance>,
    pub observed_allocatable: &'a BTreeMap<(PoolName, TypeName), Resources>,
}
