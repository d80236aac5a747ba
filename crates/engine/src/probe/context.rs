//! What every part of the prober may read about its region, and none may change.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use spotlevel_config::Config;
use spotlevel_core::model::{
    Arch, CapacityType, Market, Offering, QuotaClass, RegionName, TypeName, Usd, UsdPerHour, ZoneName,
};

use super::{ProbeGate, scope::Scope};
use crate::{clock::Clock, cloud::Cloud};

/// EC2's minimum, however soon the instance ends.
pub const LEAST_BILLED: Duration = Duration::from_mins(1);

/// What the cluster is doing, so that probes go where they teach most and keep out of the way.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Activity {
    /// Running Spot nodes, anyone's.
    pub live_spot: BTreeMap<Offering, u32>,
    /// Zones below their share, which the next launch will want.
    pub wanted: BTreeSet<(ZoneName, Arch)>,
    /// Real launches are under way, and need the API rate and the quota.
    pub launching: bool,
    pub spot_quota_hit: BTreeSet<QuotaClass>,
    pub excluded_zones: BTreeSet<ZoneName>,
    pub paused: bool,
}

impl Activity {
    /// The part that holds in other regions too.
    pub(super) fn brakes(&self) -> Self {
        Self { paused: self.paused, excluded_zones: self.excluded_zones.clone(), ..Self::default() }
    }
}

pub struct Context {
    pub config: Arc<Config>,
    /// The cluster is here. In any other region, `config` is cut down to what holds there.
    pub is_home: bool,
    pub cloud: Arc<dyn Cloud>,
    pub clock: Clock,
    pub activity: Activity,
    pub gate: ProbeGate,
    pub scope: Scope,
    pub market: Arc<Market>,
}

impl Context {
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn region(&self) -> &RegionName {
        &self.market.catalogue.region
    }

    pub fn arch_of(&self, instance_type: &TypeName) -> Option<Arch> {
        self.market.catalogue.types.get(instance_type).map(|it| it.arch)
    }

    /// What a probe may cost. With no Spot price known, the on-demand one bounds it.
    pub fn hourly_bound(&self, offering: &Offering) -> UsdPerHour {
        let on_demand = || Offering { capacity_type: CapacityType::OnDemand, ..offering.clone() };
        self.market.price(offering).unwrap_or_else(|| self.market.price_or_estimate(&on_demand()))
    }

    pub fn cost(&self, offering: &Offering, time: Duration) -> Usd {
        Usd(self.hourly_bound(offering).0 * (time.as_secs_f64() / 3600.0))
    }

    /// Of one launch probe instance.
    pub fn probe_cost(&self, offering: &Offering) -> Usd {
        self.cost(offering, LEAST_BILLED)
    }
}
