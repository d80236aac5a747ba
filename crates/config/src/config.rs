//! What users' files come to, once they are read.

use std::{collections::BTreeMap, sync::Arc};

use spotlevel_core::model::{Change, ClassName, NodeClass, Performance, Pool, RegionName};

use crate::{Places, Profile, Settings};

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

impl Config {
    /// The flag wins over `region`, and that over what the pool files show. `None` leaves it to the AWS environment.
    pub fn region(&self, flag: Option<&RegionName>) -> Option<RegionName> {
        flag.or(self.settings.region.as_ref()).or(self.implied_region.as_ref()).cloned()
    }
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
