//! The estimator's view of Spot capacity at one moment.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Arch, GroupName, InstanceType, ProfileName, TypeName, ZoneName};
use crate::named_enum;

named_enum! {
    pub enum RiskCause {
        Reclaim = "reclaim",
        Depth = "depth",
        Score = "score",
    }
}

/// Why an offering's nodes may soon be reclaimed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Risk {
    pub cause: RiskCause,
    pub seen: Timestamp,
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.cause {
            RiskCause::Reclaim => "EC2 reclaimed one of its nodes",
            RiskCause::Depth => "EC2 gave fewer instances than were asked for",
            RiskCause::Score => "its placement score fell",
        };
        write!(f, "{what} at {}", self.seen.strftime("%H:%M UTC"))
    }
}

/// The forecast for one Spot offering.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outlook {
    pub launch_chance: f64,
    /// The standard deviation of `launch_chance`.
    pub uncertainty: f64,
    /// Reclaims per node-hour.
    pub reclaim_rate: f64,
    pub at_risk: Option<Risk>,
    /// How many results stand behind it, after fading.
    pub evidence: f64,
    pub last_evidence: Option<Timestamp>,
}

/// Knowing nothing, every offering looks alike and worth trying.
impl Default for Outlook {
    fn default() -> Self {
        Self {
            // The share of one-instance probes that succeeded in the recordings.
            launch_chance: 0.94,
            uncertainty: 0.25,
            reclaim_rate: 0.02,
            at_risk: None,
            evidence: 0.0,
            last_evidence: None,
        }
    }
}

/// Some of a zone's types, which have a weight of their own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TypeSubset {
    Profile(ProfileName),
    /// What the Spot pools of a balance group permit.
    Group(GroupName),
}

/// As the fields of [`ZoneOutlook`], for one subset of its types.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SubsetOutlook {
    pub weight: f64,
    pub short: bool,
    pub last_trouble: Option<Timestamp>,
}

named_enum! {
    /// The strongest evidence behind a zone's weight.
    #[derive(Default)]
    pub enum WeightSource {
        /// A launch result or a reclaim in the last hour.
        Launches = "launches",
        Scores = "scores",
        /// Spot nodes that keep running.
        Nodes = "nodes",
        /// The weight is little more than the usual share of successes, which serves planning and is no measurement.
        #[default]
        Unknown = "unknown",
    }
}

/// What a zone's weight rests on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Grounds {
    pub source: WeightSource,
    /// When the source was last heard from. For an unknown weight, when anything was.
    pub last_evidence: Option<Timestamp>,
    /// The weight's standard deviation.
    pub uncertainty: f64,
}

impl Grounds {
    pub fn is_known(&self) -> bool {
        self.source != WeightSource::Unknown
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
    /// When the present shortage was first seen. It outlasts `short` in the pauses between attempts.
    pub short_since: Option<Timestamp>,
    pub grounds: Grounds,
    /// When the zone last looked short, or lost nodes in numbers. `None` is never.
    pub last_trouble: Option<Timestamp>,
    pub subsets: BTreeMap<TypeSubset, SubsetOutlook>,
    pub types: BTreeMap<TypeName, Outlook>,
    /// For a type with no results of its own.
    pub untried: Outlook,
}

impl ZoneOutlook {
    /// The whole zone's, for a subset that is not followed.
    pub fn of(&self, subset: &TypeSubset) -> SubsetOutlook {
        let Self { weight, short, last_trouble, .. } = *self;
        self.subsets.get(subset).copied().unwrap_or(SubsetOutlook { weight, short, last_trouble })
    }
}

impl Default for ZoneOutlook {
    fn default() -> Self {
        let untried = Outlook::default();
        Self {
            weight: untried.launch_chance,
            short: false,
            short_since: None,
            grounds: Grounds::default(),
            last_trouble: None,
            subsets: BTreeMap::new(),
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

    pub fn group(&self, zone: &ZoneName, arch: Arch, group: &GroupName) -> SubsetOutlook {
        self.zone(zone, arch).of(&TypeSubset::Group(group.clone()))
    }

    pub fn offering(&self, zone: &ZoneName, instance_type: &InstanceType) -> Outlook {
        let zone = self.zone(zone, instance_type.arch);
        zone.types.get(&instance_type.name).copied().unwrap_or(zone.untried)
    }
}
