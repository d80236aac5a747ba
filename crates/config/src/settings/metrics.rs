//! The `metrics` and `cloudwatch` sections of spotlevel.yaml.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use spotlevel_core::model::duration;

/// The `metrics` section of spotlevel.yaml.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct MetricsSettings {
    /// How many offerings may have series of their own.
    pub max_offerings: usize,
}

impl Default for MetricsSettings {
    fn default() -> Self {
        Self { max_offerings: 300 }
    }
}

/// The `cloudwatch` section of spotlevel.yaml.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CloudWatchSettings {
    pub enabled: bool,
    pub namespace: String,
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub interval: Duration,
}

impl Default for CloudWatchSettings {
    fn default() -> Self {
        Self { enabled: false, namespace: "spotlevel".to_owned(), interval: Duration::from_secs(300) }
    }
}
