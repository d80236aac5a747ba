//! The bounds on a launch that replaces a node.

use crate::model::{CapacityType, TypeName, UsdPerHour, ZoneName};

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
