//! The catalogue with its prices.

use std::{collections::BTreeMap, sync::Arc};

use super::{CapacityType, Catalogue, Offering, TypeName, UsdPerHour, ZoneName, modelled_price};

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
            Some(modelled_price(instance_type, offering.capacity_type))
        };
        self.price(offering).or_else(estimate).unwrap_or_default()
    }
}
