//! The `probes` section of spotlevel.yaml.

use std::{path::PathBuf, time::Duration};

use serde::Deserialize;

use crate::{
    bench::BenchmarkSettings,
    model::{Usd, duration},
};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ProbeSettings {
    pub profiles: Vec<PathBuf>,
    #[serde(with = "duration")]
    pub score_interval: Duration,
    /// Distinct score queries. Zero turns scores off.
    pub max_score_queries: usize,
    pub launch: LaunchProbeSettings,
    pub benchmark: BenchmarkSettings,
}

impl Default for ProbeSettings {
    fn default() -> Self {
        Self {
            profiles: Vec::new(),
            score_interval: Duration::from_secs(300),
            max_score_queries: 10,
            launch: LaunchProbeSettings::default(),
            benchmark: BenchmarkSettings::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LaunchProbeSettings {
    pub enabled: bool,
    #[serde(with = "duration")]
    pub interval: Duration,
    pub daily_budget_usd: Usd,
}

impl Default for LaunchProbeSettings {
    fn default() -> Self {
        Self { enabled: false, interval: Duration::from_secs(600), daily_budget_usd: Usd(5.0) }
    }
}
