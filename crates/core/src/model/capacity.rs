//! What a node of a given type will offer to pods, worked out before it exists.

use std::{borrow::Cow, collections::BTreeMap};

use super::{
    Arch, GIB, ImageFamily, InstanceType, Kubelet, MIB, NodeClass, Resources, node_class::DEFAULT_DISK_GIB,
    parse_quantity,
};

/// A network interface of a pod's own, which security groups for pods need.
pub const POD_ENI: &str = "vpc.amazonaws.com/pod-eni";
/// An Elastic Fabric Adapter. A node has these only if it is launched with them.
pub const EFA: &str = "vpc.amazonaws.com/efa";
const NVIDIA_GPU: &str = "nvidia.com/gpu";
const AMD_GPU: &str = "amd.com/gpu";
const GAUDI: &str = "habana.ai/gaudi";
const NEURON: &str = "aws.amazon.com/neuron";
const NEURON_CORE: &str = "aws.amazon.com/neuroncore";
/// The extended resources that come with an instance type.
pub const TYPE_RESOURCES: [&str; 7] = [POD_ENI, EFA, NVIDIA_GPU, AMD_GPU, GAUDI, NEURON, NEURON_CORE];

/// The share of nominal memory that the hypervisor and kernel keep, in thousandths. Karpenter's figure covers
/// small types. Part of the loss is fixed, so memory beyond them loses less.
const OVERHEAD_PERMILLE: i64 = 75;
const LARGE_OVERHEAD_PERMILLE: i64 = 45;
const LARGE_FROM_MIB: i64 = 64 * 1024;

impl InstanceType {
    /// An estimate, since no API gives the number. Pods' and the node's own interfaces share a total that
    /// follows the size, and is lower for flex and accelerated types.
    pub fn pod_enis(&self) -> u32 {
        if self.burstable || self.hypervisor.as_deref() == Some("xen") {
            return 0;
        }
        let step = match self.name.family() {
            "g4ad" => return 6,
            _ if self.gpu.is_some() || self.accelerator.is_some() => 4,
            family if family.ends_with("-flex") => 2,
            _ => 1,
        };
        let total: u32 = match self.vcpus / step {
            0..2 => 6,
            2..4 => 12,
            4..8 => 22,
            8..16 => 42,
            16..64 => 62,
            _ => 122,
        };
        total.saturating_sub(self.interfaces)
    }

    fn pods_by_addresses(&self, reserved_interfaces: u32) -> u32 {
        // The two extra are host-network pods, which need no address.
        self.interfaces.saturating_sub(reserved_interfaces) * self.addresses_per_interface.saturating_sub(1)
            + 2
    }
}

impl ImageFamily {
    pub fn boots_on(&self, it: &InstanceType) -> bool {
        let is_eks_image = matches!(self, Self::Al2023 | Self::Bottlerocket);
        match it.name.family() {
            // These come with swap, which stops the kubelet.
            _ if ["m1.small", "c1.medium"].contains(&it.name.as_str()) => false,
            // EC2's first generation, made for paravirtual images.
            "t1" | "m1" | "m2" | "c1" => !is_eks_image,
            // AL2023 needs ARMv8.2.
            "a1" => *self != Self::Al2023,
            _ => true,
        }
    }
}

impl Kubelet {
    fn overridden_by(mut self, top: &Self) -> Self {
        self.max_pods = top.max_pods.or(self.max_pods);
        self.pods_per_core = top.pods_per_core.or(self.pods_per_core);
        self.kube_reserved.extend(top.kube_reserved.clone());
        self.system_reserved.extend(top.system_reserved.clone());
        self.eviction_hard.extend(top.eviction_hard.clone());
        self
    }

    fn eviction_threshold(&self, signal: &str, total: i64) -> Option<i64> {
        let text = self.eviction_hard.get(signal)?;
        match text.strip_suffix('%') {
            // The kubelet reads 100% as "off".
            Some("100") => Some(0),
            Some(percent) => {
                Some((total as f64 * percent.parse::<f64>().ok()?.clamp(0.0, 100.0) / 100.0).ceil() as i64)
            }
            None => parse_quantity(signal, text).ok(),
        }
    }
}

impl NodeClass {
    /// What the kubelet will run with. Its flags beat every file. The class's settings are written after the
    /// user's own, except for a Custom class, whose user data is all that the node gets.
    pub fn effective_kubelet(&self) -> Cow<'_, Kubelet> {
        let Some(own) = &self.user_data_kubelet else { return Cow::Borrowed(&self.kubelet) };
        let files = self.kubelet.clone().overridden_by(&own.config);
        let files =
            if self.family == ImageFamily::Custom { files } else { files.overridden_by(&self.kubelet) };
        Cow::Owned(files.overridden_by(&own.flags))
    }

    /// Written into the user data too, so that the planner and the kubelet agree.
    pub fn max_pods(&self, it: &InstanceType) -> u32 {
        let kubelet = self.effective_kubelet();
        let by_cores = kubelet.pods_per_core.filter(|per_core| *per_core > 0);
        let limit = kubelet.max_pods.unwrap_or(it.pods_by_addresses(kubelet.reserved_interfaces));
        by_cores.map_or(limit, |per_core| limit.min(per_core.saturating_mul(it.vcpus)))
    }

    /// EKS's formula, under any amounts that the class sets itself.
    pub fn kube_reserved(&self, it: &InstanceType) -> Resources {
        let cores_between = |from: u32, to: u32| i64::from(it.vcpus.clamp(from, to) - from);
        let tenth_millis = 600 * cores_between(0, 1)
            + 100 * cores_between(1, 2)
            + 50 * cores_between(2, 4)
            + 25 * cores_between(4, u32::MAX);
        // Only Bottlerocket's reserve follows the pod limit.
        let pods = if self.family == ImageFamily::Bottlerocket {
            self.max_pods(it)
        } else {
            it.pods_by_addresses(0)
        };
        let mut reserved = Resources {
            cpu_millis: tenth_millis / 10,
            memory_bytes: (255 + 11 * i64::from(pods)) * MIB,
            ephemeral_bytes: GIB,
            ..Resources::default()
        };
        for (name, amount) in &self.effective_kubelet().kube_reserved {
            reserved.set(name.as_str(), *amount);
        }
        reserved
    }

    /// What the Node will report as its capacity. Pools' limits are charged this.
    pub fn capacity(&self, it: &InstanceType) -> Resources {
        let nominal_mib = it.memory_mib as i64 - if it.arch == Arch::Arm64 { 64 } else { 0 };
        let large_mib = (nominal_mib - LARGE_FROM_MIB).max(0);
        let usual = (nominal_mib - large_mib) * OVERHEAD_PERMILLE + large_mib * LARGE_OVERHEAD_PERMILLE;
        let overhead_mib =
            (self.memory_overhead_permille.map_or(usual, |own| nominal_mib * i64::from(own)) + 999) / 1000;
        Resources {
            cpu_millis: i64::from(it.vcpus) * 1000,
            memory_bytes: (nominal_mib - overhead_mib) * MIB,
            ephemeral_bytes: self.pod_disk_bytes(it),
            pods: self.max_pods(it).into(),
            extended: devices(it)
                .map(|(name, count)| (name.into(), count.into()))
                .collect::<BTreeMap<_, _>>(),
        }
    }

    pub fn allocatable(&self, it: &InstanceType) -> Resources {
        let (mut left, kubelet) = (self.capacity(it), self.effective_kubelet());
        left.memory_bytes -=
            kubelet.eviction_threshold("memory.available", left.memory_bytes).unwrap_or(100 * MIB);
        left.ephemeral_bytes -= kubelet
            .eviction_threshold("nodefs.available", left.ephemeral_bytes)
            .unwrap_or(left.ephemeral_bytes / 10);
        left -= &self.kube_reserved(it);
        for (name, amount) in &kubelet.system_reserved {
            left.set(name.as_str(), left.get(name.as_str()).saturating_sub(*amount));
        }
        left
    }

    fn pod_disk_bytes(&self, it: &InstanceType) -> i64 {
        if let Some(gb) = it.local_nvme_gb.filter(|_| self.instance_store_raid0) {
            return gb as i64 * 1_000_000_000;
        }
        let marked = self.disks.iter().find(|disk| disk.holds_pods);
        let disk = marked.or_else(|| match self.family {
            // Its devices' names say nothing, so Karpenter takes the last.
            ImageFamily::Custom => self.disks.last(),
            _ => self.disks.iter().find(|disk| disk.device == self.family.main_device()),
        });
        i64::from(disk.and_then(|disk| disk.size_gib).unwrap_or(DEFAULT_DISK_GIB)) * GIB
    }
}

/// The resources that the makers' device plugins advertise.
fn devices(it: &InstanceType) -> impl Iterator<Item = (&'static str, u32)> {
    let cores = it.accelerator.as_ref().and_then(|it| Some((NEURON_CORE, it.count * it.cores?)));
    let whole = it.gpu.iter().chain(&it.accelerator).filter_map(|device| {
        let name = match device.manufacturer.as_str() {
            "nvidia" => NVIDIA_GPU,
            "amd" => AMD_GPU,
            "habana" => GAUDI,
            "aws" => NEURON,
            _ => return None,
        };
        Some((name, device.count))
    });
    whole.chain(cores)
}
