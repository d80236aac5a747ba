//! Taints and tolerations.

use std::fmt;

use super::labels;
use crate::named_enum;

named_enum! {
    pub enum TaintEffect {
        NoSchedule = "NoSchedule",
        PreferNoSchedule = "PreferNoSchedule",
        NoExecute = "NoExecute",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: TaintEffect,
}

/// Keys under these prefixes mark a passing state of a node, not what the node is for.
const PASSING_PREFIXES: [&str; 13] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "spotlevel/",
    "karpenter.sh/",
    "aws-node-termination-handler/",
    "eks-arc-zonal-shift/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "node.cilium.io/agent-not-ready",
    "ebs.csi.aws.com/agent-not-ready",
    "efs.csi.aws.com/agent-not-ready",
];

impl Taint {
    pub fn no_schedule(key: &str) -> Self {
        Self { key: key.to_owned(), value: String::new(), effect: TaintEffect::NoSchedule }
    }

    /// Whether it is for the provisioner to remove. User data that was written for Karpenter registers Karpenter's.
    pub fn awaits_registration(&self) -> bool {
        [labels::UNREGISTERED_TAINT, "karpenter.sh/unregistered"].contains(&self.key.as_str())
    }

    pub fn is_lasting(&self) -> bool {
        !PASSING_PREFIXES.iter().any(|prefix| self.key.starts_with(prefix))
    }

    /// Whether it keeps a pod with these tolerations from being scheduled.
    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        self.effect != TaintEffect::PreferNoSchedule && !tolerations.iter().any(|it| it.tolerates(self))
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value.as_str() {
            "" => write!(f, "{}:{}", self.key, self.effect),
            value => write!(f, "{}={value}:{}", self.key, self.effect),
        }
    }
}

/// Each `None` matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Toleration {
    pub key: Option<String>,
    pub value: Option<String>,
    pub effect: Option<TaintEffect>,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}
