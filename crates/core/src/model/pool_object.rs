//! The Kubernetes objects that pools are made from, as the cluster holds them.

use std::{collections::BTreeMap, fmt, sync::Arc};

use super::ObjectName;
use crate::named_enum;

/// As JSON, since a pool can be made only once its class and the overlays are known too.
pub type PoolObjects = BTreeMap<PoolObjectKey, Arc<serde_json::Value>>;

named_enum! {
    pub enum PoolObjectKind {
        NodePool = "NodePool",
        Ec2NodeClass = "EC2NodeClass",
        AutoModeClass = "NodeClass",
        NodeOverlay = "NodeOverlay",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PoolObjectKey {
    pub kind: PoolObjectKind,
    pub name: ObjectName,
}

/// As kubectl takes it.
impl fmt::Display for PoolObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.as_str().to_lowercase(), self.name)
    }
}
