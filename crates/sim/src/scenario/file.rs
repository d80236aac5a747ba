//! The keys of a scenario file.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use serde::{Deserialize, Deserializer};
use spotlevel_config::{ProbeSettings, ProvisionerSettings};
use spotlevel_core::{
    model::{Arch, ObjectKey, RegionName, TypeName, ZoneName, duration},
    named_enum,
};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ScenarioFile {
    #[serde(default)]
    pub description: String,
    pub region: Option<RegionName>,
    /// The zones that have a subnet. Empty means all.
    #[serde(default)]
    pub zones: BTreeSet<ZoneName>,
    #[serde(with = "duration")]
    pub duration: Duration,
    /// Pools, node classes and workloads.
    #[serde(default)]
    pub files: Vec<PathBuf>,
    /// The same, inline.
    pub manifests: Option<String>,
    #[serde(default)]
    pub load: Vec<Load>,
    #[serde(default)]
    pub disruption_budgets: Vec<DisruptionBudget>,
    #[serde(default)]
    pub shortages: Vec<Shortage>,
    #[serde(default)]
    pub depletions: Vec<Depletion>,
    pub replay: Option<Replay>,
    #[serde(default)]
    pub prices: Vec<PriceChange>,
    #[serde(default)]
    pub faults: Vec<ApiFault>,
    /// With none, the defaults with launch probes on.
    pub probes: Option<ProbeSettings>,
    #[serde(default)]
    pub provisioner: ProvisionerSettings,
}

/// How one workload changes over time.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Load {
    pub workload: ObjectKey,
    #[serde(default)]
    pub steps: Vec<LoadStep>,
    pub cycle: Option<Cycle>,
    pub copies: Option<Copies>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoadStep {
    #[serde(deserialize_with = "offset")]
    pub at: Duration,
    pub replicas: u32,
}

/// A cosine wave of replicas that starts at its low.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cycle {
    #[serde(with = "duration")]
    pub period: Duration,
    pub low: u32,
    pub high: u32,
}

/// Unrelated workloads of the same shape that come and go at random, in place of the workload itself.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Copies {
    /// How many exist at once, on average.
    pub count: u32,
    /// On average.
    #[serde(with = "duration")]
    pub lifetime: Duration,
}

/// A PodDisruptionBudget over one workload and its copies.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct DisruptionBudget {
    pub workload: ObjectKey,
    pub max_unavailable: u32,
}

/// A lack of Spot capacity. What it does not name, it covers.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Shortage {
    pub zone: Option<ZoneName>,
    pub arch: Option<Arch>,
    pub instance_type: Option<TypeName>,
    #[serde(default, deserialize_with = "offset")]
    pub at: Duration,
    /// With none, to the end.
    #[serde(default, rename = "for", deserialize_with = "span")]
    pub lasts: Option<Duration>,
    /// A cap on launches. With none, launches fail and running nodes are reclaimed.
    pub vcpus: Option<u32>,
}

/// Outages at random times, each after a decline in depth that scores and probes can see.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Depletion {
    pub each: Extent,
    /// On average.
    #[serde(with = "duration")]
    pub every: Duration,
    #[serde(with = "duration")]
    pub decline: Duration,
    #[serde(with = "duration")]
    pub outage: Duration,
}

named_enum! {
    /// What runs dry together.
    pub enum Extent {
        /// The sizes of one instance family in one zone.
        Family = "family",
        Zone = "zone",
    }
}

/// How a few recorded series become the capacity of many offerings.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Replay {
    /// The share of the shortages in a zone's own series that strike all of its types at once.
    pub shared_outages: f64,
    /// Whether each offering also follows a series of its own, from a point of its own.
    pub type_offsets: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PriceChange {
    pub zone: ZoneName,
    #[serde(default, deserialize_with = "offset")]
    pub at: Duration,
    /// Multiplies the zone's Spot prices from then on.
    pub factor: f64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApiFault {
    pub kind: FaultKind,
    #[serde(default, deserialize_with = "offset")]
    pub at: Duration,
    #[serde(rename = "for", with = "duration")]
    pub lasts: Duration,
    /// The share of AWS calls that it strikes. With none, all.
    pub chance: Option<f64>,
}

named_enum! {
    pub enum FaultKind {
        Throttling = "throttling",
        ServerErrors = "server-errors",
    }
}

/// From the scenario's start, so unlike other durations it may be zero.
fn offset<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    duration::parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

fn span<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    duration::deserialize(deserializer).map(Some)
}
