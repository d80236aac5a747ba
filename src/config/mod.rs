//! Users' files: spotlevel.yaml, Karpenter and eksctl pools, and Kubernetes manifests.

mod settings;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::stream::BoxStream;
pub use settings::*;

use crate::{
    model::{Change, ClassName, NodeClass, Performance, Pool, RegionName},
    probe::Profile,
};

/// spotlevel.yaml with everything that it points to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub settings: Settings,
    /// Sorted by name.
    pub pools: Vec<Arc<Pool>>,
    pub classes: BTreeMap<ClassName, Arc<NodeClass>>,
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
    /// Workloads, as their pods, and every other object that planning needs.
    pub objects: Vec<Change>,
    /// Where the files show it.
    pub region: Option<RegionName>,
    pub warnings: Vec<String>,
}

/// Displays as file, line, cause and fix.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

pub fn load(_path: &Path) -> Result<Config, ConfigError> {
    todo!()
}

/// Each path is a file, a folder or `-`.
pub fn read_inputs(_paths: &[PathBuf]) -> Result<Inputs, ConfigError> {
    todo!()
}

/// As [`read_inputs`], for text that is already in memory. `name` is for messages.
pub fn parse_inputs(_name: &str, _text: &str) -> Result<Inputs, ConfigError> {
    todo!()
}

/// One YAML document in a format of our own, where an unknown key is an error with a suggestion.
pub fn parse_strict<T: serde::de::DeserializeOwned>(_name: &str, _text: &str) -> Result<T, ConfigError> {
    todo!()
}

/// A live Karpenter NodePool object. Its class is not looked up.
pub fn karpenter_pool(_object: &serde_json::Value) -> Result<Pool, ConfigError> {
    todo!()
}

/// Yields each time that the files under a config change.
pub fn reloads(_path: PathBuf) -> BoxStream<'static, Result<Config, ConfigError>> {
    todo!()
}
