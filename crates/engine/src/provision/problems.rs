//! What has lately gone wrong in the provisioner's calls.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

/// A fault that has not come back for this long is taken to be over.
const PROBLEM_LIFE: Duration = Duration::from_secs(5 * 60);

/// The latest fault of each activity.
#[derive(Default)]
pub struct Problems(BTreeMap<&'static str, (String, Timestamp)>);

impl Problems {
    /// Logs a fault once, however often it repeats.
    pub fn raise(&mut self, activity: &'static str, message: String, now: Timestamp) {
        let before = self.0.insert(activity, (message.clone(), now));
        if before.is_none_or(|(said, at)| said != message || now >= at + PROBLEM_LIFE) {
            tracing::warn!("{activity}: {message}");
        }
    }

    pub fn current(&self, now: Timestamp) -> impl Iterator<Item = String> {
        let current = self.0.iter().filter(move |(_, (_, at))| now < *at + PROBLEM_LIFE);
        current.map(|(activity, (message, _))| format!("{activity}: {message}"))
    }
}
