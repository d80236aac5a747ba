//! Users' files: spotlevel.yaml, Karpenter and eksctl pools, and Kubernetes manifests.

mod common;
mod consistency;
mod eksctl;
mod error;
mod karpenter;
pub mod kubernetes;
mod load;
mod objects;
mod pools;
mod probing;
pub mod profile;
mod review;
mod settings;
mod sources;
mod yaml;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

pub use error::{ConfigError, Place};
pub use load::{files_of, load};
use objects::ObjectReader;
pub use pools::Places;
pub use probing::{check_probes, probe_classes};
pub use profile::Profile;
pub use review::{Reach, Review, review};
pub use settings::{
    BenchmarkSettings, Binary, CloudWatchSettings, ClusterSettings, ControlNamespace, DEFAULT_LISTEN,
    DownloadUrl, HardwareSettings, LaunchProbeSettings, MetricsSettings, ProbeSettings, ProvisionerSettings,
    Resource, Settings, Sha256Hex, StateSettings, WatchScope,
};
use spotlevel_core::model::{Change, ClassName, NodeClass, Performance, Pool, RegionName};
pub use yaml::parse_strict;

/// The name of the image family whose pools are only ever probed for.
pub const WINDOWS: &str = "Windows";

/// spotlevel.yaml with everything that it points to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub settings: Settings,
    /// Sorted by name.
    pub pools: Vec<Arc<Pool>>,
    pub classes: BTreeMap<ClassName, Arc<NodeClass>>,
    pub places: Places,
    /// Where the pool files show it.
    pub implied_region: Option<RegionName>,
    /// The user's own.
    pub profiles: Vec<Profile>,
    /// From `hardware.results`.
    pub performance: Performance,
    pub warnings: Vec<String>,
}

/// What `-f` gives.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub pools: Vec<Arc<Pool>>,
    pub classes: BTreeMap<ClassName, Arc<NodeClass>>,
    pub places: Places,
    /// Workloads, as their pods, and every other object that planning needs.
    pub objects: Vec<Change>,
    /// Where the files show it.
    pub region: Option<RegionName>,
    pub warnings: Vec<String>,
}

/// Each path is a file, a folder or `-`.
pub fn read_inputs(paths: &[PathBuf]) -> Result<Inputs, ConfigError> {
    let mut reader = ObjectReader::with_workloads();
    for file in sources::files_under(paths)? {
        let source = sources::Source::open(&file)?;
        reader.read(&source.name, &source.text)?;
    }
    reader.finish()
}

/// As [`read_inputs`], for text that is already in memory. `name` is for messages.
pub fn parse_inputs(name: &str, text: &str) -> Result<Inputs, ConfigError> {
    let mut reader = ObjectReader::with_workloads();
    reader.read(name, text)?;
    reader.finish()
}

/// A live Karpenter NodePool object. Its class is not looked up.
pub fn karpenter_pool(object: &serde_json::Value) -> Result<Pool, ConfigError> {
    let read = yaml::read_fields(&yaml::Node::from_json(object), karpenter::node_pool);
    read.map(|(it, _)| it.pool).map_err(|problem| ConfigError::at("NodePool", problem.message))
}

/// `us-west-2` for `us-west-2b` and for `us-west-2-lax-1a`. `None` if it does not look like a zone's name.
fn region_of_zone(zone: &str) -> Option<RegionName> {
    let (area, rest) = zone.split_at(zone.find(|c: char| c.is_ascii_digit())?);
    let (number, suffix) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
    let shaped = area.find('-') == Some(2) && area.matches('-').count() >= 2 && area.ends_with('-');
    (shaped && (suffix.len() == 1 || suffix.starts_with('-'))).then(|| format!("{area}{number}").into())
}
