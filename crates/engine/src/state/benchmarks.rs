//! What benchmarks have measured.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spotlevel_bench::Summary;
use spotlevel_core::model::{Measurement, TypeName, duration};

/// A family whose last run was noisy is measured again this soon.
const REFRESH_NOISY_AFTER: Duration = Duration::from_hours(24);

/// The result of each family.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct BenchmarkLog(BTreeMap<String, Entry>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    /// The latest clean run. While there has been none, the latest run.
    #[serde(flatten)]
    kept: Run,
    /// A later one that was noisy in itself, or that disagreed with the one kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    noisy: Option<Run>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    at: Timestamp,
    instance_type: TypeName,
    /// As measured, with its suite version, so that a later spotlevel can tell whether it still compares.
    result: Summary,
}

impl Run {
    fn measurement(&self) -> Option<Measurement> {
        self.result.measurement(&self.instance_type).ok()
    }

    /// `None` unless both are clean runs on one type.
    fn agrees_with(&self, other: &Self) -> Option<bool> {
        let (own, theirs) = self.measurement().zip(other.measurement())?;
        (own.instance_type == theirs.instance_type).then(|| own.agrees_with(&theirs))
    }
}

impl Entry {
    fn latest(&self) -> &Run {
        self.noisy.as_ref().unwrap_or(&self.kept)
    }

    /// Two runs in a row that agree overrule the one kept, which may itself have been the odd one.
    fn yields_to(&self, run: &Run) -> bool {
        let is_confirmed = self.noisy.as_ref().is_some_and(|last| run.agrees_with(last) == Some(true));
        self.kept.measurement().is_none()
            || (run.measurement().is_some() && (run.agrees_with(&self.kept) != Some(false) || is_confirmed))
    }
}

impl BenchmarkLog {
    pub fn record(&mut self, instance_type: TypeName, result: Summary, at: Timestamp) {
        let (family, run) = (instance_type.family().to_owned(), Run { at, instance_type, result });
        match self.0.get_mut(&family).filter(|entry| !entry.yields_to(&run)) {
            Some(entry) => {
                tracing::info!(
                    "the run on {} counts as noisy, so the earlier result stays",
                    run.instance_type
                );
                entry.noisy = Some(run);
            }
            None => drop(self.0.insert(family, Entry { kept: run, noisy: None })),
        }
    }

    /// The clean ones of the current suite. An old one stays in use until it is replaced.
    pub fn measurements(&self) -> impl Iterator<Item = Measurement> {
        self.0.values().filter_map(|entry| entry.kept.measurement())
    }

    pub fn types(&self) -> impl Iterator<Item = &TypeName> {
        self.0.values().map(|entry| &entry.kept.instance_type)
    }

    /// Whether it is too soon to measure the family again.
    pub fn is_fresh(&self, family: &str, refresh_after: Duration, now: Timestamp) -> bool {
        self.0.get(family).is_some_and(|entry| {
            let latest = entry.latest();
            let is_noisy = latest.result.noisy || entry.noisy.is_some();
            let life = if is_noisy { refresh_after.min(REFRESH_NOISY_AFTER) } else { refresh_after };
            duration::between(latest.at, now) < life && latest.result.scores().is_ok()
        })
    }

    pub fn merge(&mut self, stored: Self) {
        let standing = |entry: &Entry| (entry.kept.measurement().is_some(), entry.kept.at, entry.latest().at);
        for (family, entry) in stored.0 {
            if self.0.get(&family).is_none_or(|own| standing(own) < standing(&entry)) {
                self.0.insert(family, entry);
            }
        }
    }
}
