//! What the prober knows, for the status routes and the metrics.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spotlevel_core::{
    model::{
        Arch, FailureReason, Grounds, GroupName, LaunchSource, Offering, ProfileName, RegionName, Risk,
        TypeName, Usd, UsdPerHour, ZoneId, ZoneName,
    },
    named_enum,
};

use crate::latency::Latency;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CapacityReport {
    /// A row for each zone and profile.
    pub zones: Vec<ProfileRow>,
    /// A row for each zone and architecture.
    pub weights: Vec<WeightRow>,
    /// The zones of `probes.regions`, each with its region. They have rows too, and are none of the cluster's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub other_zones: BTreeMap<ZoneName, RegionName>,
    /// Only offerings that were probed or launched of late, up to `metrics.maxOfferings`.
    pub offerings: Vec<OfferingRow>,
    /// Offerings left out by that cap.
    pub offerings_omitted: u64,
    /// Those with most nodes first, up to `metrics.maxOfferings`.
    #[serde(default)]
    pub at_risk: Vec<AtRiskRow>,
    /// Newest first.
    pub recent_probes: Vec<ProbeRecord>,
    /// `None` until the state has been read.
    pub spent_today: Option<Usd>,
    /// The bill is `spent_today` or less: a price is not known, or a launch got no answer.
    #[serde(default)]
    pub spend_estimated: bool,
    /// Probes that are past their deadline and have not ended. `None` until probes have been listed.
    pub overdue_probes: Option<usize>,
    /// `None` while nothing that costs money is enabled.
    pub daily_budget: Option<Usd>,
    pub budget_exhausted: bool,
    pub last_success: BTreeMap<ProbeKind, Timestamp>,
    pub launch_latency: Latency,
    pub hardware: Vec<HardwareRow>,
    /// What is wrong just now, each with its fix.
    pub problems: Vec<String>,
}

impl CapacityReport {
    /// Adds the rows and the problems of another region.
    pub(super) fn add_region(&mut self, region: &RegionName, other: Self) {
        let zones = other
            .weights
            .iter()
            .map(|row| &row.zone)
            .chain(other.offerings.iter().map(|row| &row.offering.zone));
        self.other_zones.extend(zones.map(|zone| (zone.clone(), region.clone())));
        self.zones.extend(other.zones);
        self.weights.extend(other.weights);
        self.offerings.extend(other.offerings);
        self.offerings_omitted += other.offerings_omitted;
        self.at_risk.extend(other.at_risk);
        self.recent_probes.extend(other.recent_probes);
        self.recent_probes.sort_by_key(|probe| std::cmp::Reverse(probe.at));
        self.overdue_probes =
            self.overdue_probes.into_iter().chain(other.overdue_probes).reduce(|a, b| a + b);
        self.spend_estimated |= other.spend_estimated;
        self.problems.extend(other.problems);
    }
}

named_enum! {
    pub enum ProbeKind {
        Score = "score",
        Price = "price",
        Launch = "launch",
        Benchmark = "benchmark",
    }
}

named_enum! {
    pub enum ScoreState {
        Fresh = "fresh",
        Stale = "stale",
        /// AWS would not take the query.
        Refused = "refused",
        Unknown = "unknown",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProfileRow {
    pub zone: ZoneName,
    pub zone_id: ZoneId,
    pub arch: Arch,
    pub profile: ProfileName,
    /// Only while it is fresh.
    pub score: Option<u8>,
    pub score_state: ScoreState,
    /// The zone's, for this profile's types.
    pub weight: f64,
    /// Of the profile's cheapest type.
    pub price_per_vcpu: Option<UsdPerHour>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WeightRow {
    pub zone: ZoneName,
    pub zone_id: ZoneId,
    pub arch: Arch,
    /// A number even while it is unknown, since the planner needs one.
    pub weight: f64,
    #[serde(flatten)]
    pub grounds: Grounds,
    pub short: bool,
    pub short_since: Option<Timestamp>,
    /// The weight for the types of each balance group.
    #[serde(default)]
    pub groups: BTreeMap<GroupName, f64>,
    /// Oldest first, bounded, and with gaps where the weight was unknown.
    pub history: Vec<(Timestamp, f64)>,
    pub reclaims: u64,
    pub rebalance_advisories: u64,
}

impl WeightRow {
    pub fn known_weight(&self) -> Option<f64> {
        self.grounds.is_known().then_some(self.weight)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OfferingRow {
    #[serde(flatten)]
    pub offering: Offering,
    pub arch: Arch,
    pub price: Option<UsdPerHour>,
    /// Spot only.
    pub forecast: Option<Forecast>,
    pub attempts: BTreeMap<LaunchSource, u64>,
    pub failures: BTreeMap<LaunchSource, BTreeMap<FailureReason, u64>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    pub launch_chance: f64,
    pub uncertainty: f64,
    pub reclaims_per_node_hour: f64,
    pub evidence: f64,
    pub last_evidence: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProbeRecord {
    pub at: Timestamp,
    pub offering: Offering,
    pub asked: u32,
    pub launched: u32,
    pub failure: Option<FailureReason>,
    /// Why the probe was spent here.
    pub reason: String,
}

/// For a type that is in use or being probed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HardwareRow {
    pub instance_type: TypeName,
    pub arch: Arch,
    pub work_per_vcpu: f64,
    pub measured: bool,
    /// At its cheapest Spot price: reference vCPU-hours for a dollar.
    pub work_per_usd: Option<f64>,
}

/// A Spot offering whose nodes may soon be reclaimed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AtRiskRow {
    pub zone: ZoneName,
    pub arch: Arch,
    pub instance_type: TypeName,
    /// Ready ones, anyone's.
    pub nodes: u32,
    #[serde(flatten)]
    pub risk: Risk,
}
