//! The `probes.benchmark` and `hardware` sections of spotlevel.yaml.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use spotlevel_core::model::{Arch, Namespace, duration};

/// Leaves room for the script in EC2's 16 KB of user data.
const LONGEST_URL: usize = 8192;

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct BenchmarkSettings {
    pub enabled: bool,
    /// An architecture without one is not benchmarked.
    pub binaries: BTreeMap<Arch, Binary>,
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub refresh_after: Duration,
    /// For subnets that reach the binary only through an internet gateway.
    pub public_ip: bool,
    pub pod: BenchmarkPodSettings,
}

/// The free benchmark, on nodes that join empty.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct BenchmarkPodSettings {
    pub enabled: bool,
    /// The daemon's own.
    pub image: String,
    /// By default `cluster.namespace`.
    pub namespace: Option<Namespace>,
}

impl Default for BenchmarkSettings {
    fn default() -> Self {
        let refresh_after = Duration::from_hours(30 * 24);
        Self {
            enabled: false,
            binaries: BTreeMap::new(),
            refresh_after,
            public_ip: false,
            pod: BenchmarkPodSettings::default(),
        }
    }
}

/// A release build of spotlevel.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Binary {
    pub url: DownloadUrl,
    pub sha256: Sha256Hex,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct DownloadUrl(String);

impl DownloadUrl {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for DownloadUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // The URL is not repeated, because a presigned one is a secret.
        let rest = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
        if rest.is_none_or(str::is_empty) || !text.chars().all(|c| c.is_ascii_graphic()) {
            return Err("the URL must start with https:// or http://, and be percent-encoded".into());
        }
        if text.len() > LONGEST_URL {
            return Err(format!("the URL is too long for user data; the most is {LONGEST_URL} characters"));
        }
        Ok(Self(text))
    }
}

/// In lower case.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Sha256Hex(String);

impl Sha256Hex {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Sha256Hex {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.len() != 64 || !text.chars().all(|c| c.is_ascii_hexdigit()) {
            return Err(format!("`{text}` is not a SHA-256; give the 64 digits that `sha256sum` prints"));
        }
        Ok(Self(text.to_ascii_lowercase()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct HardwareSettings {
    /// Files from `bench -o json`, or one CSV table.
    pub results: Vec<PathBuf>,
}
