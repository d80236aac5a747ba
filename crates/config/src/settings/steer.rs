//! The `steer` section of spotlevel.yaml.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use schemars::JsonSchema;
use serde::Deserialize;
use spotlevel_core::model::PoolName;

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct SteerSettings {
    /// Whether a running Karpenter's new NodeClaims are narrowed to the zone that is furthest below its share.
    pub enabled: bool,
    /// Where the admission webhook is served, over HTTPS.
    pub listen: SocketAddr,
    pub tls: TlsSettings,
    /// The NodePools to steer. Empty means all.
    pub pools: BTreeSet<PoolName>,
    /// Whether running nodes are marked as drifted, one at a time, to level the zones.
    pub rebalance: bool,
}

impl Default for SteerSettings {
    fn default() -> Self {
        Self {
            enabled: false,
            listen: (Ipv4Addr::LOCALHOST, 19724).into(),
            tls: TlsSettings::default(),
            pools: BTreeSet::new(),
            rebalance: false,
        }
    }
}

/// PEM files, which are read again when they change.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TlsSettings {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Default for TlsSettings {
    fn default() -> Self {
        Self { certificate: "tls.crt".into(), key: "tls.key".into() }
    }
}
