//! An EC2 launch template.

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{ClusterName, Disk, ImageId, MetadataOptions, PoolName, SecurityGroupId, TemplateName};

/// Instances always end when they power off, and their disks go with them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct LaunchTemplate {
    pub cluster: ClusterName,
    pub pool: Option<PoolName>,
    pub image: ImageId,
    pub security_groups: Vec<SecurityGroupId>,
    pub instance_profile: Option<String>,
    /// Plain text.
    pub user_data: String,
    pub disks: Vec<Disk>,
    pub metadata: MetadataOptions,
    pub public_ip: Option<bool>,
    /// Elastic Fabric Adapters. Left out at none, so that other templates keep their names.
    #[serde(skip_serializing_if = "is_zero")]
    pub efa_interfaces: u32,
    pub detailed_monitoring: bool,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl LaunchTemplate {
    /// Made from the content, so that no retry or restart can create a second copy.
    pub fn name(&self) -> TemplateName {
        let content = serde_json::to_vec(self).expect("plain data always serialises");
        format!("spotlevel-{}", hex::encode(&Sha256::digest(content)[..16])).into()
    }
}
