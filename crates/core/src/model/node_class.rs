//! A node class: the AWS side of a node, as written and as found in the account.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ClassName, ResourceName};

pub type Tags = BTreeMap<String, String>;

/// Of the main disk where a class gives none. EKS's images have the same.
pub(super) const DEFAULT_DISK_GIB: u32 = 20;
const ROOT_DEVICE: &str = "/dev/xvda";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeClass {
    pub name: ClassName,
    pub family: ImageFamily,
    /// Alternatives. With none, the family's latest image is used.
    pub images: Vec<ImageTerm>,
    /// Alternatives, like the security groups.
    pub subnets: Vec<ResourceTerm>,
    pub security_groups: Vec<ResourceTerm>,
    pub identity: Option<NodeIdentity>,
    /// With none, [`NodeClass::disks_or_default`] applies.
    pub disks: Vec<Disk>,
    /// Local NVMe disks are striped and hold the pods' ephemeral storage.
    pub instance_store_raid0: bool,
    pub metadata: MetadataOptions,
    pub public_ip: Option<bool>,
    pub detailed_monitoring: bool,
    pub tags: Tags,
    pub user_data: Option<String>,
    pub kubelet: Kubelet,
    /// See [`NodeClass::effective_kubelet`].
    pub user_data_kubelet: Option<UserDataKubelet>,
    /// The thousandths of nominal memory that a node does not get, in place of the usual estimate.
    pub memory_overhead_permille: Option<u32>,
}

/// The pod limits, reservations and eviction thresholds that a class's own user data sets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UserDataKubelet {
    pub config: Kubelet,
    pub flags: Kubelet,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ImageFamily {
    #[default]
    Al2023,
    Bottlerocket,
    /// The user data is sent as given.
    Custom,
    /// Loads for probing, but cannot be provisioned.
    Unsupported(String),
}

impl ImageFamily {
    /// The disk that holds the pods, unless a class marks another.
    pub fn main_device(&self) -> &'static str {
        if *self == Self::Bottlerocket { "/dev/xvdb" } else { ROOT_DEVICE }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ImageTerm {
    /// The family's EKS image, at a release such as `v20240807`, or the latest.
    Alias {
        release: Option<String>,
        /// Where it is not the class's own, as in a Custom class.
        family: Option<ImageFamily>,
    },
    SsmParameter(String),
    Search {
        term: ResourceTerm,
        owner: Option<String>,
    },
    /// Plain Amazon Linux, for instances that never join a cluster.
    Minimal,
}

/// Every part given must match. A tag's value may be `*`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResourceTerm {
    pub id: Option<String>,
    pub name: Option<String>,
    pub tags: Tags,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeIdentity {
    InstanceProfile(String),
    /// The instance profile that holds this role is looked up.
    Role(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Disk {
    pub device: String,
    pub size_gib: Option<u32>,
    pub volume_type: Option<String>,
    pub iops: Option<u32>,
    pub throughput: Option<u32>,
    pub encrypted: Option<bool>,
    pub kms_key: Option<String>,
    pub snapshot: Option<String>,
    /// The kubelet's data lives here.
    pub holds_pods: bool,
    /// `deleteOnTermination: false`.
    pub outlives_instance: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct MetadataOptions {
    pub endpoint_enabled: bool,
    pub ipv6_enabled: bool,
    pub tokens_required: bool,
    pub hop_limit: u32,
}

/// IMDSv2, out of the reach of pods.
impl Default for MetadataOptions {
    fn default() -> Self {
        Self { endpoint_enabled: true, ipv6_enabled: false, tokens_required: true, hop_limit: 1 }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kubelet {
    pub max_pods: Option<u32>,
    pub pods_per_core: Option<u32>,
    /// Network interfaces that give pods no addresses, as under custom networking.
    pub reserved_interfaces: u32,
    /// In the units of [`super::Resources::get`].
    pub kube_reserved: BTreeMap<ResourceName, i64>,
    pub system_reserved: BTreeMap<ResourceName, i64>,
    /// Signal to threshold, as the kubelet takes them: `memory.available` to `5%` or `500Mi`.
    pub eviction_hard: BTreeMap<String, String>,
    /// Settings that do not change what fits on a node, under their KubeletConfiguration names.
    pub other: BTreeMap<String, serde_json::Value>,
}

impl NodeClass {
    pub fn disks_or_default(&self) -> Vec<Disk> {
        let disk = |device: &str, size_gib, holds_pods| Disk {
            device: device.to_owned(),
            size_gib: Some(size_gib),
            volume_type: Some("gp3".to_owned()),
            encrypted: Some(true),
            holds_pods,
            ..Disk::default()
        };
        let main = || disk(self.family.main_device(), DEFAULT_DISK_GIB, true);
        match self.family {
            _ if !self.disks.is_empty() => self.disks.clone(),
            ImageFamily::Bottlerocket => vec![disk(ROOT_DEVICE, 4, false), main()],
            ImageFamily::Custom => Vec::new(),
            ImageFamily::Al2023 | ImageFamily::Unsupported(_) => vec![main()],
        }
    }
}
