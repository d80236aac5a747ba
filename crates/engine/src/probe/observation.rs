//! The kinds of measurement.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use spotlevel_bench::Summary;
use spotlevel_core::model::{Evidence, ProfileName, TypeName, ZoneId};

pub enum Observation {
    /// A launch result, a reclaim or a rebalance recommendation.
    Offering(Evidence),
    /// The answer to one placement score query.
    Scores {
        profile: ProfileName,
        types: Arc<BTreeSet<TypeName>>,
        zones: BTreeMap<ZoneId, u8>,
        fresh_until: Timestamp,
    },
    Benchmark(TypeName, Box<Summary>),
}

impl From<Evidence> for Observation {
    fn from(evidence: Evidence) -> Self {
        Self::Offering(evidence)
    }
}
