//! What the selectors of a node class find in an account, and what EKS says of the cluster.

use super::{Arch, ImageFamily, ImageId, InstanceType, SecurityGroupId, SubnetId, ZoneName};
use crate::named_enum;

/// What a class's selectors found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResolvedClass {
    pub subnets: Vec<Subnet>,
    pub security_groups: Vec<SecurityGroupId>,
    /// Newest first.
    pub images: Vec<Image>,
    pub instance_profile: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subnet {
    pub id: SubnetId,
    pub zone: ZoneName,
    pub free_addresses: u32,
}

named_enum! {
    /// The drivers that an image carries.
    pub enum ImageVariant {
        Standard = "standard",
        Nvidia = "nvidia",
        Neuron = "neuron",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    pub id: ImageId,
    pub arch: Arch,
    /// `None` for an image that the user chose, which is trusted to suit every type of its architecture.
    pub variant: Option<ImageVariant>,
    /// The name that a disk mapping must have to describe the root disk.
    pub root_device: String,
}

impl Image {
    /// With its root disk where Amazon Linux and Bottlerocket have it.
    pub fn new(id: ImageId, arch: Arch, variant: Option<ImageVariant>) -> Self {
        Self { id, arch, variant, root_device: ImageFamily::Al2023.main_device().to_owned() }
    }
}

impl InstanceType {
    pub fn image_variant(&self) -> ImageVariant {
        match (&self.gpu, &self.accelerator) {
            (Some(gpu), _) if gpu.manufacturer == "nvidia" => ImageVariant::Nvidia,
            (_, Some(device)) if device.manufacturer == "aws" => ImageVariant::Neuron,
            _ => ImageVariant::Standard,
        }
    }
}

impl ResolvedClass {
    pub fn image_for(&self, instance_type: &InstanceType) -> Option<&Image> {
        let needed = instance_type.image_variant();
        self.images
            .iter()
            .find(|image| image.arch == instance_type.arch && image.variant.is_none_or(|it| it == needed))
    }
}

/// What a node needs to know to join.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterInfo {
    pub endpoint: String,
    /// Base64.
    pub certificate_authority: String,
    pub service_cidr: String,
    /// `1.34`.
    pub version: String,
    /// Set where EKS says that zonal shift is enabled.
    pub zonal_shift_arn: Option<String>,
}

impl ClusterInfo {
    pub fn is_ipv6(&self) -> bool {
        self.service_cidr.contains(':')
    }
}
