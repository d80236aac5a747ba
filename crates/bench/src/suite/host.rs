//! What machine this is.

use std::num::NonZeroUsize;

use serde::Serialize;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

const MIB: u64 = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Host {
    /// As Kubernetes spells it.
    pub arch: &'static str,
    pub cpu: String,
    pub vcpus: usize,
    pub cores: Option<usize>,
    pub memory_mib: u64,
    pub vector_extensions: Vec<&'static str>,
    /// The container's, in vCPUs.
    pub cpu_limit: Option<f64>,
    pub instance_type: Option<String>,
}

impl Host {
    pub fn describe() -> Self {
        let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
        let system = System::new_with_specifics(wanted.with_memory(MemoryRefreshKind::nothing().with_ram()));
        let brand = system.cpus().first().map(|cpu| cpu.brand().trim()).filter(|brand| !brand.is_empty());
        Self {
            arch: match std::env::consts::ARCH {
                "x86_64" => "amd64",
                "aarch64" => "arm64",
                other => other,
            },
            cpu: brand.unwrap_or("unknown").to_owned(),
            vcpus: system.cpus().len(),
            cores: System::physical_core_count(),
            memory_mib: system.total_memory() / MIB,
            vector_extensions: extensions().into_iter().filter(|it| it.1).map(|(name, _)| name).collect(),
            cpu_limit: cpu_limit(read),
            instance_type: instance_type(read),
        }
    }

    /// The vCPUs that affinity and the container's limit leave to this process.
    pub fn usable_threads() -> NonZeroUsize {
        std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
    }
}

pub fn free_memory_mib() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    // A container's own usage counts page cache that would be given up, so only its limit is held against it.
    let limit = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    system.available_memory().min(limit) / MIB
}

fn read(path: &str) -> Option<String> {
    std::fs::read_to_string(path).ok().map(|text| text.trim().to_owned())
}

/// With no limit, cgroup v2 gives a quota of `max` and v1 one of -1.
fn cpu_limit(read: impl Fn(&str) -> Option<String>) -> Option<f64> {
    let v1 = |name| read(&format!("/sys/fs/cgroup/cpu/cpu.cfs_{name}_us"));
    let limit =
        read("/sys/fs/cgroup/cpu.max").or_else(|| Some(format!("{} {}", v1("quota")?, v1("period")?)))?;
    let (quota, period) = limit.split_once(' ')?;
    Some(quota.parse::<f64>().ok()? / period.parse::<f64>().ok()?).filter(|vcpus| *vcpus > 0.0)
}

/// Nitro's firmware names the type, which needs no call to the metadata service.
fn instance_type(read: impl Fn(&str) -> Option<String>) -> Option<String> {
    let firmware = |name| read(&format!("/sys/devices/virtual/dmi/id/{name}"));
    firmware("sys_vendor").filter(|vendor| vendor == "Amazon EC2").and_then(|_| firmware("product_name"))
}

#[cfg(target_arch = "x86_64")]
fn extensions() -> Vec<(&'static str, bool)> {
    use std::arch::is_x86_feature_detected as has;
    vec![
        ("sse4.2", has!("sse4.2")),
        ("avx", has!("avx")),
        ("avx2", has!("avx2")),
        ("avx512f", has!("avx512f")),
        ("aes", has!("aes")),
        ("sha", has!("sha")),
    ]
}

#[cfg(target_arch = "aarch64")]
fn extensions() -> Vec<(&'static str, bool)> {
    use std::arch::is_aarch64_feature_detected as has;
    vec![
        ("neon", has!("neon")),
        ("sve", has!("sve")),
        ("sve2", has!("sve2")),
        ("aes", has!("aes")),
        ("sha2", has!("sha2")),
    ]
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn extensions() -> Vec<(&'static str, bool)> {
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(files: &[(&str, &str)]) -> impl Fn(&str) -> Option<String> {
        |path| files.iter().find(|(name, _)| path.ends_with(name)).map(|(_, text)| text.to_string())
    }

    #[test]
    fn a_containers_limit_is_read_from_either_cgroup_version() {
        assert_eq!(cpu_limit(files(&[("cpu.max", "150000 100000")])), Some(1.5));
        assert_eq!(cpu_limit(files(&[("cpu.max", "max 100000")])), None);
        assert_eq!(cpu_limit(files(&[("quota_us", "50000"), ("period_us", "100000")])), Some(0.5));
        assert_eq!(cpu_limit(files(&[("quota_us", "-1"), ("period_us", "100000")])), None);
    }

    #[test]
    fn only_amazons_firmware_names_an_instance_type() {
        let named = |vendor| instance_type(files(&[("sys_vendor", vendor), ("product_name", "c7g.large")]));
        assert_eq!(named("Amazon EC2").as_deref(), Some("c7g.large"));
        assert_eq!(named("QEMU"), None);
    }
}
