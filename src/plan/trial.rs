//! Trying out the removal of nodes.

use super::{Balance, Host, MachineId, PlannedNode, Snapshot};
use crate::model::{CapacityType, ObjectKey, UsdPerHour, ZoneName};

/// The cluster as it would be after the removals accepted so far, with waiting pods and those
/// of leaving nodes already placed.
pub struct Trial<'a>(&'a Snapshot);

/// What may be launched to take the pods that fit nowhere else.
#[derive(Clone, Debug, Default)]
pub struct Replacement {
    pub max_nodes: usize,
    pub zone: Option<ZoneName>,
    pub capacity_type: Option<CapacityType>,
    /// A cap on each type that the fleet may pick.
    pub max_price: Option<UsdPerHour>,
    pub max_vcpus: Option<u32>,
    pub min_vcpus: Option<u32>,
}

/// Where the pods would go.
#[derive(Clone, Debug, Default)]
pub struct Relocation {
    pub nodes: Vec<PlannedNode>,
    pub receivers: Vec<Host>,
}

impl<'a> Trial<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self(snapshot)
    }

    /// Takes the machines out and places their pods. The change is kept only if every pod has a place
    /// and `accept` agrees, seeing the balances as they would then be. The error is a pod that fits nowhere.
    pub fn vacate(
        &mut self,
        _machines: &[MachineId],
        _replacement: &Replacement,
        _accept: impl FnOnce(&Relocation, &[Balance]) -> bool,
    ) -> Result<Option<Relocation>, ObjectKey> {
        todo!()
    }

    pub fn balances(&self) -> &[Balance] {
        todo!()
    }

    /// Whether pods from elsewhere have been placed on it.
    pub fn is_awaited(&self, _machine: &MachineId) -> bool {
        todo!()
    }
}
