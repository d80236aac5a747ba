//! What a region sells: zones, instance types, and which zone offers which type.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{RegionName, TypeName, ZoneId, ZoneName};
use crate::named_enum;

named_enum! {
    #[derive(schemars::JsonSchema)]
    pub enum Arch {
        Arm64 = "arm64",
        Amd64 = "amd64",
    }
}

named_enum! {
    pub enum CapacityType {
        Spot = "spot",
        OnDemand = "on-demand",
    }
}

impl CapacityType {
    /// As EKS's managed node groups write it.
    pub fn eks_name(self) -> &'static str {
        match self {
            Self::Spot => "SPOT",
            Self::OnDemand => "ON_DEMAND",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Zone {
    pub name: ZoneName,
    pub id: ZoneId,
    /// A Local or Wavelength Zone, which is used only by a pool that names it.
    pub local: bool,
}

/// Something that can be launched.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Offering {
    pub zone: ZoneName,
    pub instance_type: TypeName,
    pub capacity_type: CapacityType,
}

impl Offering {
    pub fn spot(zone: &ZoneName, instance_type: &TypeName) -> Self {
        Self { zone: zone.clone(), instance_type: instance_type.clone(), capacity_type: CapacityType::Spot }
    }
}

impl fmt::Display for Offering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} in {}", self.capacity_type, self.instance_type, self.zone)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InstanceType {
    pub name: TypeName,
    pub arch: Arch,
    pub vcpus: u32,
    pub cores: u32,
    pub memory_mib: u64,
    pub supports_spot: bool,
    pub bare_metal: bool,
    pub burstable: bool,
    /// Network interfaces on the default network card.
    pub interfaces: u32,
    pub addresses_per_interface: u32,
    /// How many Elastic Fabric Adapters it takes, one to a network card.
    #[serde(default)]
    pub efa_interfaces: u32,
    /// In label form: `aws`, `intel`, `amd`.
    pub cpu_manufacturer: Option<String>,
    pub clock_mhz: Option<u32>,
    /// `nitro` or `xen`; none on bare metal.
    pub hypervisor: Option<String>,
    /// Only where the type is EBS-optimised by default.
    pub ebs_mbps: Option<u32>,
    pub network_mbps: Option<u32>,
    /// How many EBS volumes attach, where EC2 says.
    pub ebs_attachments: Option<u32>,
    pub local_nvme_gb: Option<u64>,
    pub encrypts_in_transit: bool,
    pub gpu: Option<Device>,
    pub accelerator: Option<Device>,
}

/// A GPU or other accelerator. Names are in label form: lower case, with hyphens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Device {
    pub name: String,
    pub manufacturer: String,
    pub count: u32,
    pub memory_mib: Option<u64>,
    /// Of each Neuron device.
    pub cores: Option<u32>,
}

named_enum! {
    /// The families that share one vCPU quota.
    pub enum QuotaClass {
        Standard = "standard",
        G = "g",
        P = "p",
        F = "f",
        X = "x",
        Inf = "inf",
        Trn = "trn",
        Dl = "dl",
        Other = "other",
    }
}

impl TypeName {
    /// The leading letters: `c`, `inf`, `u`.
    pub fn category(&self) -> &str {
        let name = self.as_str();
        &name[..name.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(name.len())]
    }

    /// The first number in the family, skipping a memory size as in `u-6tb1`.
    pub fn generation(&self) -> Option<u32> {
        let rest = &self.family()[self.category().len()..];
        let rest =
            rest.strip_prefix('-').and_then(|sized| sized.split_once("tb")).map_or(rest, |(_, after)| after);
        rest[..rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len())].parse().ok()
    }

    pub fn quota_class(&self) -> QuotaClass {
        match self.category() {
            "g" | "gr" | "vt" => QuotaClass::G,
            "p" => QuotaClass::P,
            "f" => QuotaClass::F,
            "x" => QuotaClass::X,
            "inf" => QuotaClass::Inf,
            "trn" => QuotaClass::Trn,
            "dl" => QuotaClass::Dl,
            "hpc" | "u" => QuotaClass::Other,
            _ => QuotaClass::Standard,
        }
    }
}

impl InstanceType {
    /// Neither bare metal nor accelerated: what a pod gets unless it needs more.
    pub fn is_ordinary(&self) -> bool {
        !self.bare_metal && self.gpu.is_none() && self.accelerator.is_none()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalogue {
    pub region: RegionName,
    pub zones: BTreeMap<ZoneName, Zone>,
    /// Only the types that some zone offers.
    pub types: BTreeMap<TypeName, Arc<InstanceType>>,
    /// Offered, which is not to say in stock.
    pub offered: BTreeMap<ZoneName, BTreeSet<TypeName>>,
}

impl Catalogue {
    pub fn offers(&self, zone: &ZoneName, instance_type: &TypeName) -> bool {
        self.offered.get(zone).is_some_and(|types| types.contains(instance_type))
    }

    pub fn zone_by_id(&self, id: &ZoneId) -> Option<&Zone> {
        self.zones.values().find(|zone| zone.id == *id)
    }
}
