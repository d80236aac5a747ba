//! What the models remember between rounds.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use spotlevel_core::model::{CapacityType, InstanceId, NodeName, ObjectName, ZoneName};

use super::offerings::Choice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Starting,
    Serving,
    Draining,
}

pub struct Machine {
    pub choice: Arc<Choice>,
    pub node: Option<NodeName>,
    pub claim: Option<ObjectName>,
    pub phase: Phase,
    /// Also set when it turns Ready.
    pub pods_changed: Timestamp,
    /// For cluster-autoscaler.
    pub underused_since: Option<Timestamp>,
}

#[derive(Default)]
pub enum Consolidation {
    #[default]
    Due,
    FoundNothing(Timestamp),
    Proposed(Timestamp, Vec<InstanceId>),
    Replacing {
        leaving: Vec<InstanceId>,
        replacements: Vec<InstanceId>,
    },
}

impl Consolidation {
    /// The machines whose replacement has been asked for.
    pub fn leaving(&self) -> &[InstanceId] {
        if let Self::Replacing { leaving, .. } = self { leaving } else { &[] }
    }

    pub fn forget_last_look(&mut self) {
        if matches!(self, Self::FoundNothing(_)) {
            *self = Self::Due;
        }
    }
}

pub const FIRST_BACKOFF: Duration = Duration::from_secs(5 * 60);

pub const LONGEST_BACKOFF: Duration = Duration::from_secs(30 * 60);

pub const BACKOFF_RESET: Duration = Duration::from_secs(3 * 3600);

pub type Group = (ZoneName, u32, CapacityType);

/// When each group last failed, and how long it was then left alone.
#[derive(Default)]
pub struct Backoffs(BTreeMap<Group, (Timestamp, Duration)>);

impl Backoffs {
    /// Gives the time at which the group may be tried again.
    pub(super) fn extend(&mut self, group: Group, now: Timestamp) -> Timestamp {
        let (since, wait) = match self.0.get(&group) {
            Some((since, wait)) if now < *since + *wait => (*since, *wait),
            Some((since, wait)) if now < *since + BACKOFF_RESET => (now, (*wait * 2).min(LONGEST_BACKOFF)),
            _ => (now, FIRST_BACKOFF),
        };
        self.0.insert(group, (since, wait));
        since + wait
    }
}
