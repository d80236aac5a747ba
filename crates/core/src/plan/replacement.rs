//! The bounds on a launch that replaces a node.

use crate::model::{CapacityType, InstanceType, TypeName, UsdPerHour, ZoneName};

/// What may be launched to take the pods that fit nowhere else.
#[derive(Clone, Debug, Default)]
pub struct Replacement {
    pub max_nodes: usize,
    pub zone: Option<ZoneName>,
    pub capacity_type: Option<CapacityType>,
    /// A cap on each type that the fleet may pick.
    pub max_price: Option<UsdPerHour>,
    pub max_vcpus: Option<u32>,
    pub avoided: Vec<TypeName>,
}

impl Replacement {
    /// Whether a type at this price is within the bounds that concern types.
    pub(super) fn allows(&self, it: &InstanceType, price: UsdPerHour) -> bool {
        self.max_price.is_none_or(|most| price <= most)
            && self.max_vcpus.is_none_or(|most| it.vcpus <= most)
            && !self.avoided.contains(&it.name)
    }
}
