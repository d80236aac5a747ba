//! The `history` section of spotlevel.yaml.

use std::{path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use spotlevel_core::model::duration;

/// The `history` section of spotlevel.yaml.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct HistorySettings {
    /// With none, the last day is kept in memory.
    pub dir: Option<PathBuf>,
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub keep: Duration,
}

impl Default for HistorySettings {
    fn default() -> Self {
        Self { dir: None, keep: Duration::from_hours(720) }
    }
}
