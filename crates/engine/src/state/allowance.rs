//! The account's daily allowance of score queries, which all of its regions share.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spotlevel_core::model::RegionName;

use super::QueryLog;

/// The same types and size are another query in another region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Allowance {
    logs: BTreeMap<RegionName, QueryLog>,
    /// New queries that have been sent and not yet answered.
    #[serde(skip)]
    in_flight: BTreeMap<RegionName, usize>,
}

impl Allowance {
    pub fn log(&mut self, region: &RegionName) -> &mut QueryLog {
        self.logs.entry(region.clone()).or_default()
    }

    pub fn logs(&self) -> impl Iterator<Item = (&RegionName, &QueryLog)> {
        self.logs.iter().filter(|(_, log)| **log != QueryLog::default())
    }

    pub fn expire(&mut self, now: Timestamp) {
        self.logs.values_mut().for_each(|log| log.expire(now));
    }

    pub fn set_in_flight(&mut self, region: &RegionName, new_queries: usize) {
        self.in_flight.insert(region.clone(), new_queries);
    }

    pub fn used(&self) -> usize {
        self.logs.values().map(QueryLog::count).chain(self.in_flight.values().copied()).sum()
    }

    /// How many new queries may be started.
    pub fn room(&self, most: usize) -> usize {
        if self.is_refused() { 0 } else { most.saturating_sub(self.used()) }
    }

    /// AWS does not say whether a refusal holds for one region or for all, so it is taken for all.
    pub fn is_refused(&self) -> bool {
        self.logs.values().any(QueryLog::is_refused)
    }

    pub fn merge(&mut self, stored: Self) {
        for (region, log) in stored.logs {
            self.log(&region).merge(log);
        }
    }
}
