//! Instances, and the tags that say whose they are.

use jiff::Timestamp;
use spotlevel_core::{
    model::{
        ClusterName, ImageId, InstanceId, IntentId, Offering, PoolName, SubnetId, Tags, Uid,
        tags::{CLUSTER_TAG, CLUSTER_UID_TAG, DEADLINE_TAG, INTENT_TAG, POOL_TAG, PURPOSE_TAG},
    },
    named_enum,
};

named_enum! {
    pub enum Purpose {
        Node = "node",
        Probe = "probe",
        Benchmark = "benchmark",
    }
}

/// Set in the launch call itself, so that no instance ever exists without it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ownership {
    pub cluster: ClusterName,
    /// Of the namespace kube-system in the cluster that a node was launched for.
    pub cluster_uid: Option<Uid>,
    pub purpose: Purpose,
    pub pool: Option<PoolName>,
    pub intent: Option<IntentId>,
    /// After this, anyone may end a probe.
    pub deadline: Option<Timestamp>,
}

impl Ownership {
    pub fn to_tags(&self) -> Tags {
        [
            (CLUSTER_TAG, Some(self.cluster.to_string())),
            (CLUSTER_UID_TAG, self.cluster_uid.as_ref().map(ToString::to_string)),
            (PURPOSE_TAG, Some(self.purpose.to_string())),
            (POOL_TAG, self.pool.as_ref().map(ToString::to_string)),
            (INTENT_TAG, self.intent.as_ref().map(ToString::to_string)),
            (DEADLINE_TAG, self.deadline.map(|deadline| format!("{deadline:.0}"))),
        ]
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value?)))
        .collect()
    }

    pub fn from_tags(tags: &Tags) -> Option<Self> {
        let tag = |key: &str| tags.get(key).map(String::as_str);
        Some(Self {
            cluster: tag(CLUSTER_TAG)?.into(),
            cluster_uid: tag(CLUSTER_UID_TAG).map(Into::into),
            purpose: tag(PURPOSE_TAG)?.parse().ok()?,
            pool: tag(POOL_TAG).map(Into::into),
            intent: tag(INTENT_TAG).map(Into::into),
            deadline: tag(DEADLINE_TAG).and_then(|deadline| deadline.parse().ok()),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub id: InstanceId,
    pub offering: Offering,
    pub subnet: Option<SubnetId>,
    pub image: ImageId,
    pub launched: Timestamp,
    pub state: InstanceState,
    /// EC2's own words for why it stopped or ended.
    pub state_reason: Option<String>,
    /// `None` for an instance that no spotlevel launched.
    pub ownership: Option<Ownership>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstanceState {
    /// Pending or running.
    Live,
    /// Stopping or stopped. It does no work, but has not gone.
    Stopped,
    /// It is no longer billed and cannot come back, but its pods may run for minutes yet.
    ShuttingDown(EndCause),
    /// Terminated.
    Ended(EndCause),
}

impl InstanceState {
    /// Set from the moment that it begins to shut down.
    pub fn end_cause(self) -> Option<EndCause> {
        match self {
            Self::ShuttingDown(cause) | Self::Ended(cause) => Some(cause),
            Self::Live | Self::Stopped => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndCause {
    Reclaimed,
    /// The launch was accepted, and then found no capacity.
    NoCapacity,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InstanceFilter {
    /// Those that carry this cluster's tag, for any purpose.
    OwnedBy(ClusterName),
    /// Unknown IDs are left out.
    Ids(Vec<InstanceId>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shutdown {
    Graceful,
    /// Skips the operating system's shutdown.
    Immediate,
}
