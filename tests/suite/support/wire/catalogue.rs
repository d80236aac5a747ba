//! Zones, types and offerings, as EC2 describes them.

use serde_json::{Value, json};
use spotlevel_core::model::{Arch, Catalogue, Device, InstanceType, Zone};

pub fn zones(catalogue: &Catalogue) -> Vec<Value> {
    let zone = |it: &Zone| {
        let kind = if it.local { "local-zone" } else { "availability-zone" };
        json!({"zoneName": it.name, "zoneId": it.id, "zoneType": kind, "zoneState": "available"})
    };
    catalogue.zones.values().map(zone).collect()
}

pub fn offerings(catalogue: &Catalogue) -> Vec<Value> {
    let offered =
        catalogue.offered.iter().flat_map(|(zone, names)| names.iter().map(move |name| (zone, name)));
    offered.map(|(zone, name)| json!({"instanceType": name, "location": catalogue.zones[zone].id})).collect()
}

pub fn machine(arch: Arch) -> &'static str {
    match arch {
        Arch::Arm64 => "arm64",
        Arch::Amd64 => "x86_64",
    }
}

pub fn instance_type(it: &InstanceType) -> Value {
    let giga = |mega: Option<u32>| mega.map(|mega| f64::from(mega) / 1000.0);
    let device = |it: &Device| {
        let memory = json!({"sizeInMiB": it.memory_mib});
        let cores = json!({"count": it.cores});
        json!([{"name": it.name, "manufacturer": it.manufacturer, "count": it.count, "memoryInfo": memory, "coreInfo": cores}])
    };
    json!({
        "instanceType": it.name,
        "supportedUsageClasses": ["on-demand", it.supports_spot.then_some("spot")],
        "bareMetal": it.bare_metal,
        "burstablePerformanceSupported": it.burstable,
        "hypervisor": it.hypervisor,
        "processorInfo": {
            "supportedArchitectures": [machine(it.arch)],
            "manufacturer": it.cpu_manufacturer,
            "sustainedClockSpeedInGhz": giga(it.clock_mhz),
        },
        "vCpuInfo": {"defaultVCpus": it.vcpus, "defaultCores": it.cores},
        "memoryInfo": {"sizeInMiB": it.memory_mib},
        "ebsInfo": {
            "ebsOptimizedSupport": if it.ebs_mbps.is_some() { "default" } else { "unsupported" },
            "ebsOptimizedInfo": {"maximumBandwidthInMbps": it.ebs_mbps},
            "maximumEbsAttachments": it.ebs_attachments,
        },
        "instanceStorageInfo": it.local_nvme_gb.map(|gb| json!({"totalSizeInGB": gb, "nvmeSupport": "required"})),
        "networkInfo": {
            "defaultNetworkCardIndex": 0,
            "ipv4AddressesPerInterface": it.addresses_per_interface,
            "efaInfo": {"maximumEfaInterfaces": it.efa_interfaces},
            "encryptionInTransitSupported": it.encrypts_in_transit,
            "networkCards": [{
                "networkCardIndex": 0,
                "maximumNetworkInterfaces": it.interfaces,
                "baselineBandwidthInGbps": giga(it.network_mbps),
            }],
        },
        "gpuInfo": it.gpu.as_ref().map(|gpu| json!({"gpus": device(gpu)})),
        "neuronInfo": it.accelerator.as_ref().map(|it| json!({"neuronDevices": device(it)})),
    })
}
