//! What the review finds out about one pool.

use std::collections::BTreeSet;

use serde::Serialize;
use spotlevel_core::model::{Arch, CapacityType, GroupName, PoolName, TypeName, ZoneName};

/// What a pool can really launch.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reach {
    pub name: PoolName,
    pub priority: u32,
    pub balance_group: GroupName,
    pub zones: BTreeSet<ZoneName>,
    pub architectures: BTreeSet<Arch>,
    pub capacity_types: Vec<CapacityType>,
    pub instance_types: BTreeSet<TypeName>,
}

pub struct Finding {
    /// The key of the requirement to point at.
    pub(super) label: Option<String>,
    pub(super) message: String,
}

impl Finding {
    pub(super) fn on(label: &str, message: String) -> Self {
        Self { label: Some(label.to_owned()), message }
    }

    pub(super) fn general(message: String) -> Self {
        Self { label: None, message }
    }
}
