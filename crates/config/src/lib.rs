//! Users' files: spotlevel.yaml, Karpenter and eksctl pools, and Kubernetes manifests.

mod common;
mod config;
mod consistency;
mod eksctl;
mod error;
mod karpenter;
pub mod kubernetes;
mod label_keys;
mod limits;
mod live_pools;
mod load;
mod objects;
mod places;
mod pools;
mod probing;
pub mod profile;
mod regions;
mod review;
mod settings;
mod sources;
pub mod unhonoured;
mod user_data;
mod yaml;
mod zone;

pub use config::{Config, Inputs, WINDOWS};
pub use error::{ConfigError, Place};
pub use karpenter::{ClassSubnets, karpenter_pool};
pub use live_pools::LivePools;
pub use load::{files_of, load};
pub use objects::{parse_inputs, read_inputs};
pub use places::Places;
pub use pools::region_of_nodes;
pub use probing::{check_probes, probe_classes};
pub use profile::Profile;
pub use regions::check_region_name;
pub use review::{FEWEST_SPOT_TYPES, Reach, Review, review};
pub use settings::{
    BenchmarkSettings, Binary, CloudWatchSettings, ClusterSettings, ControlNamespace, DEFAULT_LISTEN,
    DownloadUrl, HardwareSettings, HistorySettings, LaunchProbeSettings, MetricsSettings, ProbeSettings,
    ProvisionerSettings, Resource, Settings, Sha256Hex, StateSettings, SteerSettings, TlsSettings,
    WatchScope, settings_schema,
};
pub use yaml::parse_strict;
use zone::region_of_zone;
