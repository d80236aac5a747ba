//! An EC2 launch template.

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{
    CapacityType, ClusterName, Disk, ImageId, MetadataOptions, PoolName, SecurityGroupId, Tags, TemplateName,
};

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
    /// Each instance gets an IPv6 address, whether or not its subnet assigns one.
    pub ipv6: bool,
    /// Elastic Fabric Adapters.
    pub efa_interfaces: u32,
    pub detailed_monitoring: bool,
}

const NAME_PREFIX: &str = "spotlevel-";
const HASH_BYTES: usize = 16;

impl LaunchTemplate {
    /// Made from the content, so that no retry or restart can create a second copy. The tags are content too, and so is
    /// the capacity type, since only a template for Spot may tag a Spot request.
    pub fn name(&self, tags: &Tags, capacity_type: CapacityType) -> TemplateName {
        let content = serde_json::to_vec(&(self, tags, capacity_type)).expect("plain data always serialises");
        format!("{NAME_PREFIX}{}", hex::encode(&Sha256::digest(content)[..HASH_BYTES])).into()
    }

    /// Whether [`Self::name`] could have given it, in this release or an earlier one.
    pub fn is_own_name(name: &str) -> bool {
        let hash = name.strip_prefix(NAME_PREFIX).and_then(|hash| hex::decode(hash).ok());
        hash.is_some_and(|hash| hash.len() == HASH_BYTES)
    }
}
