//! An embedded snapshot of EC2's catalogue, and modelled prices, for work without an account.

use crate::model::{CapacityType, InstanceType, Market, RegionName, UsdPerHour};

/// The region's real types and offerings, with modelled prices. The error lists the known regions.
pub fn embedded_market(_region: &RegionName) -> Result<Market, String> {
    todo!()
}

/// From a formula on the type's size and family. Not a price that AWS quoted.
pub fn modelled_price(_instance_type: &InstanceType, _capacity_type: CapacityType) -> UsdPerHour {
    todo!()
}
