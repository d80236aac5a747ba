//! How each group's vCPUs are spread over its zones.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Arch, GroupName, ZoneName};

/// One architecture within one group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Balance {
    pub group: GroupName,
    pub arch: Arch,
    pub zones: BTreeMap<ZoneName, ZoneLoad>,
    /// (fullest - emptiest) / total, over the zones that the group's pools permit, excluded ones too.
    pub skew: f64,
    /// "One node", in the balance guarantee.
    pub largest_node_vcpus: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ZoneLoad {
    pub own_vcpus: u32,
    pub other_vcpus: u32,
    /// The part of the total that the zone should hold. Zero where it is excluded or not permitted.
    pub share: f64,
}
