//! What an operator has told the daemon to stop doing.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{PoolName, ZoneName};
use crate::named_enum;

named_enum! {
    pub enum Pause {
        /// Nothing is removed by choice. Launches and interruptions go on.
        Disruption = "disruption",
        /// Nothing is launched, probed, drained or ended.
        All = "all",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Brakes {
    pub paused: Option<Pause>,
    /// Each zone with the time at which its exclusion ends, if it does.
    pub excluded_zones: BTreeMap<ZoneName, Option<Timestamp>>,
    pub retire_all: bool,
    pub retiring_pools: BTreeSet<PoolName>,
}

impl Brakes {
    pub fn excluded_at(&self, now: Timestamp) -> impl Iterator<Item = &ZoneName> {
        self.excluded_zones
            .iter()
            .filter(move |(_, until)| until.is_none_or(|end| now < end))
            .map(|(zone, _)| zone)
    }

    pub fn retires(&self, pool: &PoolName) -> bool {
        self.retire_all || self.retiring_pools.contains(pool)
    }
}

/// What is left of the retiring pools, as the daemon reports it to `spotlevel retire`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Retirement {
    /// The brakes that these counts answer.
    pub brakes: Brakes,
    pub instances: usize,
    pub nodes: usize,
    pub templates: usize,
    pub blockers: Vec<String>,
}
