//! The keys of spotlevel.yaml. Nothing that costs money is on by default.

mod benchmark;
mod history;
mod metrics;
mod probes;
mod provisioner;
mod schema;
mod steer;

use std::{collections::BTreeSet, net::SocketAddr, path::PathBuf};

pub use benchmark::{BenchmarkSettings, Binary, DownloadUrl, HardwareSettings, Sha256Hex};
pub use history::HistorySettings;
pub use metrics::{CloudWatchSettings, MetricsSettings};
pub use probes::{LaunchProbeSettings, ProbeSettings, Resource};
pub use provisioner::ProvisionerSettings;
pub use schema::settings_schema;
use schemars::JsonSchema;
use serde::Deserialize;
use spotlevel_core::model::{ClusterName, Namespace, ObjectKey, RegionName, ZoneName};
pub use steer::{SteerSettings, TlsSettings};

pub const DEFAULT_LISTEN: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 19723);

/// Paths are absolute once loaded.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub region: Option<RegionName>,
    pub cluster: ClusterSettings,
    pub listen: SocketAddr,
    pub state: StateSettings,
    pub history: HistorySettings,
    pub pools: Vec<PathBuf>,
    pub probes: ProbeSettings,
    pub hardware: HardwareSettings,
    pub provisioner: ProvisionerSettings,
    pub steer: SteerSettings,
    pub interruption_queue: Option<String>,
    pub metrics: MetricsSettings,
    pub cloudwatch: CloudWatchSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            region: None,
            cluster: ClusterSettings::default(),
            listen: DEFAULT_LISTEN,
            state: StateSettings::default(),
            history: HistorySettings::default(),
            pools: Vec::new(),
            probes: ProbeSettings::default(),
            hardware: HardwareSettings::default(),
            provisioner: ProvisionerSettings::default(),
            steer: SteerSettings::default(),
            interruption_queue: None,
            metrics: MetricsSettings::default(),
            cloudwatch: CloudWatchSettings::default(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterSettings {
    /// Owns what is launched, so anything that launches needs it.
    pub name: Option<ClusterName>,
    pub endpoint: Option<String>,
    pub certificate_authority: Option<String>,
    pub service_cidr: Option<String>,
    pub version: Option<String>,
    pub observe: bool,
    /// Read NodePools, their classes and NodeOverlays from the cluster. It implies `observe`.
    pub pools: bool,
    /// The zones to level where no pool says.
    pub zones: BTreeSet<ZoneName>,
    /// Holds the Lease, the intents and the brakes.
    pub namespace: ControlNamespace,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct ControlNamespace(pub Namespace);

impl Default for ControlNamespace {
    fn default() -> Self {
        Self("kube-system".into())
    }
}

impl ControlNamespace {
    pub fn key(&self, name: &str) -> ObjectKey {
        ObjectKey::new(self.0.clone(), name)
    }
}

/// At most one. With neither, what is learned is kept in memory only.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct StateSettings {
    pub file: Option<PathBuf>,
    pub config_map: Option<ObjectKey>,
}

/// Which objects a daemon follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchScope {
    Brakes,
    /// Nodes and the brakes.
    Nodes,
    /// Those, and the objects that pools are made from.
    Pools,
    /// All that the provisioner reads.
    Everything,
    EverythingWithPools,
    /// The pools' scope, and Karpenter's claims with their failures.
    Steering,
    /// That, and all that it takes to tell whether a node's pods can move.
    SteeringWithPods,
}

impl Settings {
    pub fn reads_cluster_pools(&self) -> bool {
        self.cluster.pools || self.steer.enabled
    }

    pub fn watches_cluster(&self) -> bool {
        self.cluster.observe || self.reads_cluster_pools() || self.provisioner.enabled
    }

    /// There is one name, so that there is never a second pod, and RBAC can be tied to it.
    pub fn benchmark_pod(&self) -> ObjectKey {
        let namespace = self.probes.benchmark.pod.namespace.as_ref().unwrap_or(&self.cluster.namespace.0);
        ObjectKey::new(namespace.clone(), "spotlevel-benchmark")
    }

    pub fn needs_cluster(&self) -> bool {
        self.watches_cluster() || self.state.config_map.is_some()
    }

    /// Of a daemon that has a cluster. It always follows the brakes, since a reload can turn paid probes on.
    pub fn watch_scope(&self, dry_run: bool) -> WatchScope {
        let (plans, pools) = (self.provisioner.enabled || dry_run, self.reads_cluster_pools());
        match () {
            () if self.steer.enabled && self.steer.rebalance => WatchScope::SteeringWithPods,
            () if self.steer.enabled => WatchScope::Steering,
            () if plans && pools => WatchScope::EverythingWithPools,
            () if plans => WatchScope::Everything,
            () if pools => WatchScope::Pools,
            () if self.cluster.observe => WatchScope::Nodes,
            () => WatchScope::Brakes,
        }
    }

    /// Without a cluster there is no Lease, and a daemon that only reads must not write one.
    pub fn elects_leader(&self) -> bool {
        let acts = self.provisioner.enabled
            || self.steer.enabled
            || self.probes.costs_money()
            || self.state.config_map.is_some();
        self.needs_cluster() && acts
    }
}
