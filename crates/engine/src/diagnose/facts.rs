//! Everything that a diagnosis may look at.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use spotlevel_config::{Config, Review};
use spotlevel_core::model::{ClusterState, Market, PoolName, Subnet, ZoneName};

use crate::probe::CapacityReport;

#[derive(Default)]
pub struct Facts {
    pub config: Arc<Config>,
    /// Of the config's pools.
    pub review: Arc<Review>,
    pub cluster: Arc<ClusterState>,
    /// Modelled prices are no evidence.
    pub market: Arc<Market>,
    /// Empty where AWS was not asked.
    pub capacity: Arc<CapacityReport>,
    /// Of the pools whose subnets were looked up in the account.
    pub subnets: BTreeMap<PoolName, Vec<Subnet>>,
    /// The pools that spotlevel is known to launch for.
    pub provisioned: BTreeSet<PoolName>,
    /// The zones that are kept empty on purpose.
    pub excluded: BTreeSet<ZoneName>,
}
