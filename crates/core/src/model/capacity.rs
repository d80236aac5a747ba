//! What a node of a given type will offer to pods, worked out before it exists.

use std::collections::BTreeMap;

use super::{
    Arch, GIB, InstanceType, MIB, NodeClass, Resources, node_class::DEFAULT_DISK_GIB, parse_quantity,
};

/// The share of nominal memory that the hypervisor and kernel keep, in thousandths.
const VM_OVERHEAD_PERMILLE: i64 = 75;

impl NodeClass {
    /// Written into the user data too, so that the planner and the kubelet agree.
    pub fn max_pods(&self, it: &InstanceType) -> u32 {
        let interfaces = it.interfaces.saturating_sub(self.kubelet.reserved_interfaces);
        // The two extra are host-network pods, which need no address.
        let by_addresses = interfaces * it.addresses_per_interface.saturating_sub(1) + 2;
        let by_cores = self.kubelet.pods_per_core.filter(|per_core| *per_core > 0);
        let limit = self.kubelet.max_pods.unwrap_or(by_addresses);
        by_cores.map_or(limit, |per_core| limit.min(per_core.saturating_mul(it.vcpus)))
    }

    /// EKS's formula, under any amounts that the class sets itself.
    pub fn kube_reserved(&self, it: &InstanceType) -> Resources {
        let cores_between = |from: u32, to: u32| i64::from(it.vcpus.clamp(from, to) - from);
        let tenth_millis = 600 * cores_between(0, 1)
            + 100 * cores_between(1, 2)
            + 50 * cores_between(2, 4)
            + 25 * cores_between(4, u32::MAX);
        let mut reserved = Resources {
            cpu_millis: tenth_millis / 10,
            memory_bytes: (255 + 11 * i64::from(self.max_pods(it))) * MIB,
            ephemeral_bytes: GIB,
            ..Resources::default()
        };
        for (name, amount) in &self.kubelet.kube_reserved {
            reserved.set(name.as_str(), *amount);
        }
        reserved
    }

    /// What the Node will report as its capacity. Pools' limits are charged this.
    pub fn capacity(&self, it: &InstanceType) -> Resources {
        let nominal_mib = it.memory_mib as i64 - if it.arch == Arch::Arm64 { 64 } else { 0 };
        let overhead_mib = (nominal_mib * VM_OVERHEAD_PERMILLE + 999) / 1000;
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
        let mut left = self.capacity(it);
        left.memory_bytes -=
            self.eviction_threshold("memory.available", left.memory_bytes).unwrap_or(100 * MIB);
        left.ephemeral_bytes -= self
            .eviction_threshold("nodefs.available", left.ephemeral_bytes)
            .unwrap_or(left.ephemeral_bytes / 10);
        left -= &self.kube_reserved(it);
        for (name, amount) in &self.kubelet.system_reserved {
            left.set(name.as_str(), left.get(name.as_str()).saturating_sub(*amount));
        }
        left
    }

    fn eviction_threshold(&self, signal: &str, total: i64) -> Option<i64> {
        let text = self.kubelet.eviction_hard.get(signal)?;
        match text.strip_suffix('%') {
            // The kubelet reads 100% as "off".
            Some("100") => Some(0),
            Some(percent) => {
                Some((total as f64 * percent.parse::<f64>().ok()?.clamp(0.0, 100.0) / 100.0).ceil() as i64)
            }
            None => parse_quantity(signal, text).ok(),
        }
    }

    fn pod_disk_bytes(&self, it: &InstanceType) -> i64 {
        if let Some(gb) = it.local_nvme_gb.filter(|_| self.instance_store_raid0) {
            return gb as i64 * 1_000_000_000;
        }
        let marked = self.disks.iter().find(|disk| disk.holds_pods);
        let disk = marked.or_else(|| self.disks.iter().find(|disk| disk.device == self.family.main_device()));
        i64::from(disk.and_then(|disk| disk.size_gib).unwrap_or(DEFAULT_DISK_GIB)) * GIB
    }
}

/// The resources that the makers' device plugins advertise.
fn devices(it: &InstanceType) -> impl Iterator<Item = (&'static str, u32)> {
    it.gpu.iter().chain(&it.accelerator).filter_map(|device| {
        let name = match device.manufacturer.as_str() {
            "nvidia" => "nvidia.com/gpu",
            "amd" => "amd.com/gpu",
            "habana" => "habana.ai/gaudi",
            "aws" => "aws.amazon.com/neuron",
            _ => return None,
        };
        Some((name, device.count))
    })
}
