//! What has lately gone wrong in the provisioner's calls.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use crate::status::{Problem, ProblemKind};

/// A fault that has not come back for this long is taken to be over.
const PROBLEM_LIFE: Duration = Duration::from_secs(5 * 60);

/// The latest fault of each kind.
#[derive(Default)]
pub struct Problems(BTreeMap<ProblemKind, (String, Timestamp)>);

impl Problems {
    /// Logs a fault once, however often it repeats.
    pub fn raise(&mut self, kind: ProblemKind, message: String, now: Timestamp) {
        let before = self.0.insert(kind, (message.clone(), now));
        if before.is_none_or(|(said, at)| said != message || now >= at + PROBLEM_LIFE) {
            tracing::warn!("{message}");
        }
    }

    /// The work has succeeded.
    pub fn clear(&mut self, kind: ProblemKind) {
        self.0.remove(&kind);
    }

    pub fn current(&self, now: Timestamp) -> impl Iterator<Item = Problem> {
        let current = self.0.iter().filter(move |(_, (_, at))| now < *at + PROBLEM_LIFE);
        current.map(|(kind, (message, _))| kind.because(message))
    }
}
