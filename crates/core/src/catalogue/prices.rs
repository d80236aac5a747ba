//! A market of modelled prices, in which each Spot offering has a price of its own.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::model::{CapacityType, Catalogue, InstanceType, Market, UsdPerHour, Zone, modelled_price};

/// How far a Spot price strays from the formula, either way, for a family and then for one offering.
const FAMILY_SPREAD: f64 = 0.08;
const OFFERING_SPREAD: f64 = 0.06;

pub(super) fn modelled_market(catalogue: Catalogue) -> Market {
    let spot_in = |zone: &Zone| {
        let sold =
            catalogue.types.values().filter(|it| it.supports_spot && catalogue.offers(&zone.name, &it.name));
        sold.map(|it| (it.name.clone(), spot_price(it, zone))).collect()
    };
    let on_demand = |it: &Arc<InstanceType>| (it.name.clone(), modelled_price(it, CapacityType::OnDemand));
    Market {
        spot: catalogue.zones.values().map(|zone| (zone.name.clone(), spot_in(zone))).collect(),
        on_demand: catalogue.types.values().map(on_demand).collect(),
        catalogue: Arc::new(catalogue),
        modelled: true,
    }
}

fn spot_price(it: &InstanceType, zone: &Zone) -> UsdPerHour {
    let family = 1.0 + FAMILY_SPREAD * scatter(it.name.family());
    let offering = 1.0 + OFFERING_SPREAD * scatter(&format!("{}/{}", zone.id, it.name));
    // Whole millionths, as EC2 quotes them.
    UsdPerHour((modelled_price(it, CapacityType::Spot).0 * family * offering * 1e6).round() / 1e6)
}

/// From -1 to 1, and always the same for one key.
fn scatter(key: &str) -> f64 {
    f64::from(Sha256::digest(key)[0]) / 127.5 - 1.0
}
