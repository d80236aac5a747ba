//! What was decided and why, and how often.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use spotlevel_core::model::Removal;
use tokio::sync::mpsc;

use crate::status::{Action, Decision};

const KEPT: usize = 100;

#[derive(Default)]
pub struct Journal {
    pub removals: BTreeMap<Removal, u64>,
    pub evictions: u64,
    recent: VecDeque<Decision>,
    listener: Option<mpsc::UnboundedSender<Decision>>,
}

impl Journal {
    pub fn new(listener: Option<mpsc::UnboundedSender<Decision>>) -> Self {
        Self { listener, ..Self::default() }
    }

    pub fn record(&mut self, at: Timestamp, action: Action, subject: String, reason: String) {
        tracing::info!(%reason, "{action} {subject}");
        let decision = Decision { at, action, subject, reason };
        self.listener.take_if(|listener| listener.send(decision.clone()).is_err());
        self.recent.push_front(decision);
        self.recent.truncate(KEPT);
    }

    /// Newest first.
    pub fn recent(&self) -> Vec<Decision> {
        self.recent.iter().cloned().collect()
    }
}
