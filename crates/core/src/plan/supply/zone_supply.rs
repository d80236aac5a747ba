//! One pool's offerings in one zone, at one capacity type, with one choice of custom labels.

use std::sync::Arc;

use typed_index_collections::TiVec;

use super::{PoolTypes, Rooms, TypeSet, pool_types::UntypedLabels};
use crate::{
    model::{CapacityType, Labels, Offering, Selector, TypeName, UsdPerHour, ZoneName, labels},
    plan::{
        index::{DaemonSetIndex, TypeIndex},
        space::Space,
    },
};

pub type Prices = TiVec<TypeIndex, UsdPerHour>;
/// The types that each of the cluster's DaemonSets runs on.
pub type DaemonTypes = TiVec<DaemonSetIndex, TypeSet>;

pub struct ZoneSupply {
    pub pool_types: Arc<PoolTypes>,
    pub zone: ZoneName,
    pub capacity_type: CapacityType,
    pub custom: Arc<Labels>,
    pub types: TypeSet,
    /// This and the next two cover the types of all pools, so that supplies can share them.
    pub prices: Arc<Prices>,
    /// What is left for pods once the DaemonSets have theirs.
    pub rooms: Arc<Rooms>,
    pub daemons: Arc<DaemonTypes>,
    /// How many of the DaemonSets that run on any type are off the host's network.
    pub addressed_daemons: i64,
    pub(super) labels: UntypedLabels,
}

impl ZoneSupply {
    pub fn offering(&self, name: &TypeName) -> Offering {
        Offering { zone: self.zone.clone(), instance_type: name.clone(), capacity_type: self.capacity_type }
    }

    /// What a node of this type would have.
    pub fn label(&self, at: TypeIndex, key: &str) -> Option<&str> {
        self.pool_types.values_of(key).map_or_else(|| self.labels.get(key), |values| values.of(at))
    }

    /// Keeps the types whose nodes would match.
    pub fn narrow(&self, types: &mut TypeSet, selector: &Selector) {
        self.pool_types.narrow(types, selector, &self.labels);
    }

    pub fn narrow_to_any(&self, types: &mut TypeSet, alternatives: &[Selector]) {
        self.pool_types.narrow_to_any(types, alternatives, &self.labels);
    }

    pub fn narrow_to_room(&self, types: &mut TypeSet, load: &Space) {
        self.rooms.narrow(types, load);
    }

    /// The adapters that a node of this type is launched with.
    pub fn efa_interfaces(&self, at: TypeIndex) -> u32 {
        if self.custom.contains_key(labels::EFA) { self.pool_types[at].info.efa_interfaces } else { 0 }
    }
}
