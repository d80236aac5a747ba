//! The catalogue with its prices.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{CapacityType, Catalogue, Offering, TypeName, ZoneName};

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Usd(pub f64);

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UsdPerHour(pub f64);

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${:.*}", f.precision().unwrap_or(2), self.0)
    }
}

impl fmt::Display for UsdPerHour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${:.4}/h", self.0)
    }
}

pub type SpotPrices = BTreeMap<ZoneName, BTreeMap<TypeName, UsdPerHour>>;
pub type OnDemandPrices = BTreeMap<TypeName, UsdPerHour>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Market {
    pub catalogue: Arc<Catalogue>,
    pub spot: SpotPrices,
    /// Empty where the Pricing API is out of reach.
    pub on_demand: OnDemandPrices,
    /// The prices come from a formula, not from AWS, and must be shown as such.
    pub modelled: bool,
}

impl Market {
    pub fn price(&self, offering: &Offering) -> Option<UsdPerHour> {
        match offering.capacity_type {
            CapacityType::Spot => self.spot.get(&offering.zone)?.get(&offering.instance_type).copied(),
            CapacityType::OnDemand => self.on_demand.get(&offering.instance_type).copied(),
        }
    }

    /// The known price, else the modelled one, so that a missing price never stops a launch.
    pub fn price_or_estimate(&self, offering: &Offering) -> UsdPerHour {
        let estimate = || {
            let instance_type = self.catalogue.types.get(&offering.instance_type)?;
            Some(crate::catalogue::modelled_price(instance_type, offering.capacity_type))
        };
        self.price(offering).or_else(estimate).unwrap_or_default()
    }
}
