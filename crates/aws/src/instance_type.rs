//! EC2's description of an instance type, reduced to what planning and labels need.

use aws_sdk_ec2::types::{
    ArchitectureType, EbsOptimizedSupport, EphemeralNvmeSupport, InstanceTypeInfo, NetworkInfo,
    UsageClassType,
};
use spotlevel_core::model::{Arch, Device, InstanceType};

/// `None` for a type that cannot run Linux on ARM64 or AMD64, such as a Mac.
pub(super) fn read(it: &InstanceTypeInfo) -> Option<InstanceType> {
    let (processor, cpus, network) = (it.processor_info()?, it.v_cpu_info()?, it.network_info()?);
    let vcpus = amount(cpus.default_v_cpus())?;
    let ebs_by_default =
        it.ebs_info().filter(|ebs| ebs.ebs_optimized_support() == Some(&EbsOptimizedSupport::Default));
    let nvme = it
        .instance_storage_info()
        .filter(|disks| disks.nvme_support() != Some(&EphemeralNvmeSupport::Unsupported));
    let baseline_gbps: f64 =
        network.network_cards().iter().filter_map(|card| card.baseline_bandwidth_in_gbps()).sum();
    let (gpu, neuron_listed_as_gpu) = match gpu(it) {
        // EC2 lists Trainium3 among GPUs, under the name of AWS's chip maker.
        Some(device) if device.manufacturer == "annapurna" => {
            (None, Some(Device { manufacturer: "aws".to_owned(), ..device }))
        }
        gpu => (gpu, None),
    };
    Some(InstanceType {
        name: it.instance_type()?.as_str().into(),
        arch: processor.supported_architectures().iter().find_map(arch)?,
        vcpus,
        cores: amount(cpus.default_cores()).unwrap_or(vcpus),
        memory_mib: amount(it.memory_info()?.size_in_mib())?,
        supports_spot: it.supported_usage_classes().contains(&UsageClassType::Spot),
        bare_metal: it.bare_metal().unwrap_or(false),
        burstable: it.burstable_performance_supported().unwrap_or(false),
        interfaces: amount(interfaces(network))?,
        addresses_per_interface: amount(network.ipv4_addresses_per_interface())?,
        efa_interfaces: network.efa_info().and_then(|efa| amount(efa.maximum_efa_interfaces())).unwrap_or(0),
        cpu_manufacturer: processor.manufacturer().map(label_form),
        clock_mhz: processor.sustained_clock_speed_in_ghz().and_then(thousandfold),
        hypervisor: it.hypervisor().map(|hypervisor| hypervisor.as_str().to_owned()),
        ebs_mbps: ebs_by_default
            .and_then(|ebs| amount(ebs.ebs_optimized_info()?.maximum_bandwidth_in_mbps())),
        network_mbps: thousandfold(baseline_gbps),
        ebs_attachments: it.ebs_info().and_then(|ebs| amount(ebs.maximum_ebs_attachments())),
        local_nvme_gb: nvme.and_then(|disks| amount(disks.total_size_in_gb())),
        encrypts_in_transit: network.encryption_in_transit_supported().unwrap_or(false),
        gpu,
        accelerator: neuron_device(it)
            .or(neuron_listed_as_gpu)
            .or_else(|| inference_accelerator(it))
            .or_else(|| undescribed_device(it)),
    })
}

fn arch(it: &ArchitectureType) -> Option<Arch> {
    match it {
        ArchitectureType::Arm64 => Some(Arch::Arm64),
        ArchitectureType::X8664 => Some(Arch::Amd64),
        _ => None,
    }
}

/// The VPC CNI uses only the default card.
fn interfaces(network: &NetworkInfo) -> Option<i32> {
    let default_card = network
        .network_cards()
        .iter()
        .find(|card| card.network_card_index() == network.default_network_card_index());
    default_card.and_then(|card| card.maximum_network_interfaces()).or(network.maximum_network_interfaces())
}

fn gpu(it: &InstanceTypeInfo) -> Option<Device> {
    let gpu = it.gpu_info()?.gpus().first()?;
    Some(Device {
        name: label_form(gpu.name()?),
        manufacturer: label_form(gpu.manufacturer()?),
        // A type with a slice of a GPU counts none, yet its node advertises one.
        count: amount(gpu.count().filter(|count| *count > 0).or(gpu.logical_gpu_count())).unwrap_or(0),
        memory_mib: gpu.memory_info().and_then(|memory| amount(memory.size_in_mib())),
        cores: None,
    })
}

fn neuron_device(it: &InstanceTypeInfo) -> Option<Device> {
    let device = it.neuron_info()?.neuron_devices().first()?;
    Some(Device {
        name: label_form(device.name()?),
        manufacturer: "aws".to_owned(),
        count: amount(device.count())?,
        memory_mib: device.memory_info().and_then(|memory| amount(memory.size_in_mib())),
        cores: device.core_info().and_then(|cores| amount(cores.count())),
    })
}

fn inference_accelerator(it: &InstanceTypeInfo) -> Option<Device> {
    let device = it.inference_accelerator_info()?.accelerators().first()?;
    Some(Device {
        name: label_form(device.name()?),
        manufacturer: label_form(device.manufacturer()?),
        count: amount(device.count())?,
        memory_mib: device.memory_info().and_then(|memory| amount(memory.size_in_mib())),
        cores: None,
    })
}

/// EC2 lists no device for the UltraServer form of trn2.48xlarge, which would pass for an ordinary type.
fn undescribed_device(it: &InstanceTypeInfo) -> Option<Device> {
    (it.instance_type()?.as_str() == "trn2u.48xlarge").then(|| Device {
        name: "trainium2".to_owned(),
        manufacturer: "aws".to_owned(),
        count: 16,
        memory_mib: Some(524_288),
        cores: Some(8),
    })
}

/// The SDK's numbers are all optional and signed.
fn amount<Unsigned>(number: Option<impl TryInto<Unsigned>>) -> Option<Unsigned> {
    number?.try_into().ok()
}

fn thousandfold(giga: f64) -> Option<u32> {
    (giga > 0.0).then(|| (giga * 1000.0).round() as u32)
}

fn label_form(name: &str) -> String {
    name.to_lowercase().replace(' ', "-")
}
