//! One pool's offerings in one zone, at one capacity type, with one choice of custom labels.

use std::sync::Arc;

use typed_index_collections::TiVec;

use super::{PoolTypes, TypeSet};
use crate::{
    model::{CapacityType, Labels, Offering, Selector, TypeName, UsdPerHour, ZoneName, labels},
    plan::{
        index::{DaemonSetIndex, TypeIndex},
        space::Space,
        view::{NodeView, UNNAMED},
    },
};

pub struct ZoneSupply {
    pub pool_types: Arc<PoolTypes>,
    pub zone: ZoneName,
    pub capacity_type: CapacityType,
    pub custom: Labels,
    pub types: TypeSet,
    pub prices: TiVec<TypeIndex, UsdPerHour>,
    /// What is left for pods once the DaemonSets have theirs.
    pub rooms: TiVec<TypeIndex, Space>,
    /// The types that each of the cluster's DaemonSets runs on.
    pub daemons: TiVec<DaemonSetIndex, TypeSet>,
    /// How many of those that run on any type are off the host's network.
    pub addressed_daemons: i64,
    /// Those that do not depend on the type.
    pub(super) labels: Labels,
}

impl ZoneSupply {
    pub fn offering(&self, name: &TypeName) -> Offering {
        Offering { zone: self.zone.clone(), instance_type: name.clone(), capacity_type: self.capacity_type }
    }

    /// Keeps the types whose nodes would match.
    pub fn narrow(&self, types: &mut TypeSet, selector: &Selector) {
        let node = NodeView { name: UNNAMED, labels: &self.labels, taints: &[] };
        for requirement in &selector.0 {
            match self.pool_types.allowed_by(requirement) {
                Some(allowed) => types.intersect_with(&allowed),
                None if requirement.allows(node.label(&requirement.key)) => {}
                None => return types.clear(),
            }
        }
    }

    /// No alternatives at all restrict nothing.
    pub fn narrow_to_any(&self, types: &mut TypeSet, alternatives: &[Selector]) {
        if alternatives.is_empty() {
            return;
        }
        let before = std::mem::replace(types, self.pool_types.none());
        for selector in alternatives {
            let mut matching = before.clone();
            self.narrow(&mut matching, selector);
            types.union_with(&matching);
        }
    }

    /// Keeps the types with room for `load`. One that its DaemonSets overfill suits not even a pod that asks nothing.
    pub fn narrow_to_room(&self, types: &mut TypeSet, load: &Space) {
        types.retain(|at| {
            let room = &self.rooms[at];
            load.fits_in(room) && room.resources.cpu_millis >= 0 && room.resources.memory_bytes >= 0
        });
    }

    /// The adapters that a node of this type is launched with.
    pub fn efa_interfaces(&self, at: TypeIndex) -> u32 {
        if self.custom.contains_key(labels::EFA) { self.pool_types[at].info.efa_interfaces } else { 0 }
    }
}
