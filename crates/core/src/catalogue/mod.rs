//! An embedded snapshot of EC2's catalogue, and modelled prices, for work without an account.

mod prices;
mod snapshot;

use std::{
    collections::BTreeMap,
    sync::{LazyLock, Mutex, PoisonError},
};

use itertools::Itertools;
pub use snapshot::Snapshot;

use crate::model::{Market, RegionName};

/// Sells nearly every type, so it answers for a type where no region is given.
pub const WIDEST_REGION: &str = "us-east-1";

/// Written by `spotlevel catalogue`.
static EMBEDDED: LazyLock<Snapshot> = LazyLock::new(|| {
    Snapshot::decode(include_bytes!("snapshot.json.gz")).expect("the tests read the embedded snapshot")
});

pub fn embedded_regions() -> impl Iterator<Item = &'static RegionName> {
    EMBEDDED.regions()
}

/// The region's real types and offerings, with modelled prices. The error lists the known regions.
pub fn embedded_market(region: &RegionName) -> Result<Market, String> {
    static BUILT: Mutex<BTreeMap<RegionName, Market>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(market) = built.get(region) {
        return Ok(market.clone());
    }
    let catalogue = EMBEDDED.catalogue(region).ok_or_else(|| {
        format!("the embedded catalogue has no region `{region}`; it has {}", embedded_regions().join(", "))
    })?;
    Ok(built.entry(region.clone()).or_insert(prices::modelled_market(catalogue)).clone())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Arch, Offering};

    fn market(region: &str) -> Market {
        embedded_market(&region.into()).unwrap()
    }

    #[test]
    fn zones_have_their_ids_and_their_own_offerings() {
        let virginia = market("us-east-1").catalogue;
        assert_eq!(virginia.zones.len(), 6);
        let oldest = &virginia.zone_by_id(&"use1-az3".into()).unwrap().name;
        assert!(virginia.offers(oldest, &"m4.large".into()));
        assert!(!virginia.offers(oldest, &"m6g.large".into()));
        assert_eq!(market("eu-south-1").catalogue.zones["eu-south-1b"].id.as_str(), "eus1-az2");
    }

    #[test]
    fn a_type_is_described_as_ec2_describes_it() {
        let it = &market("us-west-2").catalogue.types["g5g.xlarge"];
        assert_eq!((it.arch, it.vcpus, it.memory_mib), (Arch::Arm64, 4, 8192));
        assert_eq!((it.interfaces, it.addresses_per_interface), (4, 15));
        let gpu = it.gpu.as_ref().unwrap();
        assert_eq!((gpu.manufacturer.as_str(), gpu.name.as_str(), gpu.count), ("nvidia", "t4g", 1));
    }

    #[test]
    fn older_families_and_those_that_ec2_describes_in_part_are_complete() {
        let oregon = market("us-west-2").catalogue;
        let maker = |name: &str| oregon.types[name].gpu.as_ref().map(|it| it.manufacturer.as_str());
        assert_eq!(["g4ad.xlarge", "p3.2xlarge", "a1.large"].map(maker), [Some("amd"), Some("nvidia"), None]);
        let hyderabad = market("ap-south-2").catalogue;
        let ultra = &hyderabad.types["trn2u.48xlarge"].accelerator;
        assert_eq!(*ultra, market("us-east-2").catalogue.types["trn2.48xlarge"].accelerator);
    }

    #[test]
    fn a_snapshot_is_completed_only_by_the_types_that_it_lacks() {
        let whole = (*market("eu-south-1").catalogue).clone();
        let (mut partial, mut other) = (whole.clone(), whole.clone());
        partial.types.remove("m6g.large").unwrap();
        std::sync::Arc::make_mut(other.types.get_mut("m5.large").unwrap()).vcpus = 99;
        let completed = Snapshot::of(&[partial]).completed_by(&[other]);
        assert!(completed.catalogue(&whole.region).unwrap() == whole);
    }

    #[test]
    fn every_region_has_several_zones_and_both_architectures() {
        assert!(embedded_regions().count() >= 30);
        for region in embedded_regions() {
            let catalogue = EMBEDDED.catalogue(region).unwrap();
            assert!(catalogue.zones.len() >= 2, "{region}");
            for arch in Arch::ALL {
                assert!(catalogue.types.values().any(|it| it.arch == *arch), "{region} {arch}");
            }
        }
    }

    #[test]
    fn spot_is_cheaper_than_on_demand_wherever_it_is_sold() {
        let market = market("us-east-2");
        assert!(market.modelled);
        for (zone, names) in &market.catalogue.offered {
            for name in names {
                let spot = market.price(&Offering::spot(zone, name));
                assert_eq!(spot.is_some(), market.catalogue.types[name].supports_spot);
                assert!(spot.is_none_or(|spot| spot.0 > 0.0 && spot < market.on_demand[name]), "{name}");
            }
        }
    }

    #[test]
    fn modelled_prices_rank_families_as_one_expects() {
        let prices = market("us-west-2").on_demand;
        let rising = ["t4g.xlarge", "m6g.xlarge", "m6i.xlarge", "m7i.xlarge", "r7i.xlarge", "g5.xlarge"];
        assert!(rising.map(|name| prices[name]).is_sorted());
    }

    #[test]
    fn an_unknown_region_is_refused_with_the_known_ones() {
        assert!(embedded_market(&"eu-south-9".into()).unwrap_err().contains("eu-south-1, eu-south-2"));
    }
}
