//! The estimator's view of Spot capacity at one moment.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Arch, InstanceType, TypeName, ZoneName};

/// The forecast for one Spot offering.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outlook {
    pub launch_chance: f64,
    /// The standard deviation of `launch_chance`.
    pub uncertainty: f64,
    /// Reclaims per node-hour.
    pub reclaim_rate: f64,
    /// It has just refused a launch or taken a node back, and has not delivered since.
    pub dry: bool,
    /// How many results stand behind it, after fading.
    pub evidence: f64,
    pub last_evidence: Option<Timestamp>,
}

/// Knowing nothing, every offering looks alike and worth trying.
impl Default for Outlook {
    fn default() -> Self {
        Self {
            launch_chance: 0.85,
            uncertainty: 0.25,
            reclaim_rate: 0.02,
            dry: false,
            evidence: 0.0,
            last_evidence: None,
        }
    }
}

/// The forecast for one architecture in one zone.
#[derive(Clone, Debug, PartialEq)]
pub struct ZoneOutlook {
    /// The chance that the zone delivers a Spot node that lasts.
    pub weight: f64,
    /// Recent failures say that a launch would fail too, so the zone is tried last.
    /// Scores alone never set this, and it lapses within minutes unless failures go on.
    pub short: bool,
    /// When the zone last looked short, or lost nodes in numbers. `None` is never.
    pub last_trouble: Option<Timestamp>,
    pub types: BTreeMap<TypeName, Outlook>,
    /// For a type with no results of its own.
    pub untried: Outlook,
}

impl Default for ZoneOutlook {
    fn default() -> Self {
        let untried = Outlook::default();
        Self {
            weight: untried.launch_chance,
            short: false,
            last_trouble: None,
            types: BTreeMap::new(),
            untried,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights {
    pub zones: BTreeMap<(ZoneName, Arch), ZoneOutlook>,
    pub unknown_zone: ZoneOutlook,
}

impl Weights {
    pub fn zone(&self, zone: &ZoneName, arch: Arch) -> &ZoneOutlook {
        self.zones.get(&(zone.clone(), arch)).unwrap_or(&self.unknown_zone)
    }

    pub fn offering(&self, zone: &ZoneName, instance_type: &InstanceType) -> Outlook {
        let zone = self.zone(zone, instance_type.arch);
        zone.types.get(&instance_type.name).copied().unwrap_or(zone.untried)
    }
}
