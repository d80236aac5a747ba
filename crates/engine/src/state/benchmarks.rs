//! What benchmark probes have measured.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spotlevel_bench::Summary;
use spotlevel_core::model::{Measurement, TypeName, duration};

/// A noisy result is better than none, but is not kept for long.
const REFRESH_NOISY_AFTER: Duration = Duration::from_hours(24);

/// The latest result of each family.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct BenchmarkLog(BTreeMap<String, Entry>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    at: Timestamp,
    instance_type: TypeName,
    /// As measured, with its suite version, so that a later spotlevel can tell whether it still compares.
    result: Summary,
}

impl Entry {
    fn measurement(&self) -> Option<Measurement> {
        self.result.measurement(&self.instance_type).ok()
    }
}

impl BenchmarkLog {
    pub fn record(&mut self, instance_type: TypeName, result: Summary, at: Timestamp) {
        self.0.insert(instance_type.family().to_owned(), Entry { at, instance_type, result });
    }

    /// Of the current suite. An old one stays in use until it is replaced.
    pub fn measurements(&self) -> impl Iterator<Item = Measurement> {
        self.0.values().filter_map(Entry::measurement)
    }

    pub fn types(&self) -> impl Iterator<Item = &TypeName> {
        self.0.values().map(|entry| &entry.instance_type)
    }

    pub fn is_fresh(&self, family: &str, refresh_after: Duration, now: Timestamp) -> bool {
        self.0.get(family).is_some_and(|entry| {
            let life =
                if entry.result.noisy { refresh_after.min(REFRESH_NOISY_AFTER) } else { refresh_after };
            duration::between(entry.at, now) < life && entry.measurement().is_some()
        })
    }

    pub fn merge(&mut self, stored: Self) {
        for (family, entry) in stored.0 {
            if self.0.get(&family).is_none_or(|own| own.at < entry.at) {
                self.0.insert(family, entry);
            }
        }
    }
}
