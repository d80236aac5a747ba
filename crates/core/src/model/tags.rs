//! The EC2 tags that say whose an instance is.

pub const CLUSTER_TAG: &str = "spotlevel/cluster";
pub const CLUSTER_UID_TAG: &str = "spotlevel/cluster-uid";
pub const PURPOSE_TAG: &str = "spotlevel/purpose";
pub const POOL_TAG: &str = "spotlevel/pool";
pub const INTENT_TAG: &str = "spotlevel/intent";
pub const DEADLINE_TAG: &str = "spotlevel/deadline";

/// spotlevel and Karpenter each end the instances that carry their own, and EC2 refuses `aws:`.
pub fn is_reserved_tag(key: &str) -> bool {
    ["spotlevel/", "karpenter.sh/", "karpenter.k8s.aws/", "aws:"].iter().any(|prefix| key.starts_with(prefix))
}
