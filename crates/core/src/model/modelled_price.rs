//! Modelled prices: close enough to rank types and size a budget, and never a quote.

use super::{CapacityType, Device, InstanceType, UsdPerHour};

const USD_PER_VCPU: f64 = 0.035;
const USD_PER_GIB: f64 = 0.0035;
const USD_PER_LOCAL_GB: f64 = 0.00013;
/// A burstable type's CPU allowance grows with its memory, not with its vCPUs.
const USD_PER_BURSTABLE_GIB: f64 = 0.0104;
const SPOT_SHARE_OF_ON_DEMAND: f64 = 0.38;

/// From a formula on the type's size and family. Not a price that AWS quoted.
pub fn modelled_price(it: &InstanceType, capacity_type: CapacityType) -> UsdPerHour {
    let memory_gib = it.memory_mib as f64 / 1024.0;
    let machine = if it.burstable {
        memory_gib * USD_PER_BURSTABLE_GIB
    } else {
        f64::from(it.vcpus) * USD_PER_VCPU + memory_gib * USD_PER_GIB
    };
    let disks = it.local_nvme_gb.unwrap_or(0) as f64 * USD_PER_LOCAL_GB;
    let devices: f64 = it.gpu.iter().chain(&it.accelerator).map(|device| device_price(it, device)).sum();
    let on_demand = machine * processor_factor(it) * variant_factor(it) + disks + devices;
    UsdPerHour(match capacity_type {
        CapacityType::OnDemand => on_demand,
        CapacityType::Spot => on_demand * SPOT_SHARE_OF_ON_DEMAND,
    })
}

fn processor_factor(it: &InstanceType) -> f64 {
    let generation = it.name.generation().unwrap_or(6);
    let maker = match it.cpu_manufacturer.as_deref() {
        Some("aws") => 0.8,
        // From the seventh generation, each of AMD's vCPUs is a whole core.
        Some("amd") if generation >= 7 => 1.15,
        Some("amd") => 0.9,
        _ => 1.0,
    };
    let age = match generation {
        ..=4 if !it.burstable => 1.1,
        _ => 1.0 + 0.05 * f64::from(generation.saturating_sub(6)),
    };
    maker * age
}

/// What the letters after the generation add: the `n` of `c7gn`, the `-flex` of `m7i-flex`.
fn variant_factor(it: &InstanceType) -> f64 {
    let letters = it.name.family().rsplit(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
    let factors = [("-flex", 0.95), ("n", 1.3), ("z", 1.35), ("b", 1.2)];
    factors.iter().filter(|(mark, _)| letters.contains(mark)).map(|(_, factor)| factor).product()
}

/// A device's memory is the best guide to its price that the catalogue holds.
fn device_price(it: &InstanceType, device: &Device) -> f64 {
    let usd_per_gib = if it.name.category() == "p" { 0.06 } else { 0.025 };
    f64::from(device.count) * device.memory_mib.map_or(16.0, |mib| mib as f64 / 1024.0) * usd_per_gib
}
