//! Well-known label, taint and annotation keys, and the labels that a type and a zone give a node.

use std::collections::BTreeMap;

use super::{InstanceType, RegionName, Zone};

pub type Labels = BTreeMap<String, String>;

pub const ARCH: &str = "kubernetes.io/arch";
pub const OS: &str = "kubernetes.io/os";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";
/// Put on a node by the EBS driver, with the same value as [`ZONE`].
pub const EBS_ZONE: &str = "topology.ebs.csi.aws.com/zone";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
/// `SPOT` or `ON_DEMAND`, on nodes of EKS managed groups.
pub const EKS_CAPACITY_TYPE: &str = "eks.amazonaws.com/capacityType";
pub const KARPENTER_POOL: &str = "karpenter.sh/nodepool";
pub const KARPENTER_CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
pub const POOL: &str = "spotlevel/pool";
/// On a node that is launched with Elastic Fabric Adapters.
pub const EFA: &str = "spotlevel/efa";
pub const NVIDIA_GPU_PRESENT: &str = "nvidia.com/gpu.present";
/// `true` on every node of Karpenter's that is in service.
pub const KARPENTER_MARKS: [&str; 3] =
    ["karpenter.sh/registered", "karpenter.sh/initialized", "karpenter.sh/do-not-sync-taints"];
pub const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// The taint a node registers with, until the labels of its actual type are on it.
pub const UNREGISTERED_TAINT: &str = "spotlevel/unregistered";

pub const BALANCE_GROUP_ANNOTATION: &str = "spotlevel/balance-group";
/// What spotlevel takes for `limits.cpu` once that is 0, which stops Karpenter.
pub const CPU_LIMIT_ANNOTATION: &str = "spotlevel/cpu-limit";
pub const LAUNCH_REASON_ANNOTATION: &str = "spotlevel/launch-reason";
pub const FOLLOWS_LOAD_ANNOTATION: &str = "spotlevel/follows-load";
pub const DO_NOT_DISRUPT_ANNOTATIONS: [&str; 3] =
    ["spotlevel/do-not-disrupt", "karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict"];

const TYPE_PREFIX: &str = "karpenter.k8s.aws/instance-";
const AUTO_MODE_TYPE_PREFIX: &str = "eks.amazonaws.com/instance-";

/// Older spellings that the kubelet and the cloud controller still set beside the current ones.
pub const LEGACY_KEYS: [(&str, &str); 5] = [
    ("beta.kubernetes.io/arch", ARCH),
    ("beta.kubernetes.io/os", OS),
    ("beta.kubernetes.io/instance-type", INSTANCE_TYPE),
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("failure-domain.beta.kubernetes.io/region", REGION),
];

/// Every key that Kubernetes, Karpenter or EKS gives a meaning on a node, in its [`canonical`] spelling.
pub fn well_known() -> impl Iterator<Item = &'static str> {
    [
        ARCH,
        OS,
        HOSTNAME,
        INSTANCE_TYPE,
        ZONE,
        REGION,
        ZONE_ID,
        CAPACITY_TYPE,
        EKS_CAPACITY_TYPE,
        KARPENTER_POOL,
        KARPENTER_CLASS,
        "eks.amazonaws.com/compute-type",
        "eks.amazonaws.com/nodegroup",
        "eks.amazonaws.com/nodegroup-image",
        "karpenter.k8s.aws/capacity-reservation-id",
        "karpenter.k8s.aws/capacity-reservation-interruptible",
        "karpenter.k8s.aws/capacity-reservation-type",
        "karpenter.k8s.aws/instance-accelerator-count",
        "karpenter.k8s.aws/instance-accelerator-manufacturer",
        "karpenter.k8s.aws/instance-accelerator-name",
        "karpenter.k8s.aws/instance-capability-flex",
        "karpenter.k8s.aws/instance-category",
        "karpenter.k8s.aws/instance-cpu",
        "karpenter.k8s.aws/instance-cpu-manufacturer",
        "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz",
        "karpenter.k8s.aws/instance-ebs-bandwidth",
        "karpenter.k8s.aws/instance-encryption-in-transit-supported",
        "karpenter.k8s.aws/instance-family",
        "karpenter.k8s.aws/instance-generation",
        "karpenter.k8s.aws/instance-gpu-count",
        "karpenter.k8s.aws/instance-gpu-manufacturer",
        "karpenter.k8s.aws/instance-gpu-memory",
        "karpenter.k8s.aws/instance-gpu-name",
        "karpenter.k8s.aws/instance-hypervisor",
        "karpenter.k8s.aws/instance-local-nvme",
        "karpenter.k8s.aws/instance-memory",
        "karpenter.k8s.aws/instance-network-bandwidth",
        "karpenter.k8s.aws/instance-size",
        "karpenter.k8s.aws/instance-tenancy",
    ]
    .into_iter()
    .chain(KARPENTER_MARKS)
}

/// The one spelling of a key that has several. Pools' requirements are held in this form.
pub fn canonical(key: &str) -> String {
    if let Some(name) = key.strip_prefix(AUTO_MODE_TYPE_PREFIX) {
        return format!("{TYPE_PREFIX}{name}");
    }
    let current = LEGACY_KEYS.iter().chain(&[(EBS_ZONE, ZONE)]).find(|(legacy, _)| *legacy == key);
    current.map_or(key, |(_, current)| current).to_owned()
}

/// EKS Auto Mode's spelling of one of Karpenter's type labels.
pub fn auto_mode_spelling(key: &str) -> Option<String> {
    key.strip_prefix(TYPE_PREFIX).map(|name| format!("{AUTO_MODE_TYPE_PREFIX}{name}"))
}

/// What decides the value of a canonical label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Type,
    Zone,
    CapacityType,
    /// The pool's own choice.
    Custom,
}

pub fn origin(key: &str) -> Origin {
    match key {
        ARCH | OS | INSTANCE_TYPE => Origin::Type,
        ZONE | ZONE_ID | REGION => Origin::Zone,
        CAPACITY_TYPE => Origin::CapacityType,
        _ if key.starts_with(TYPE_PREFIX) => Origin::Type,
        _ => Origin::Custom,
    }
}

/// Whether the zone decides the label's value, in any spelling. Storage drivers have keys of their own.
pub fn is_zonal(key: &str) -> bool {
    origin(key) == Origin::Zone || key.ends_with("/zone") || key.ends_with("/region")
}

pub fn of_zone(region: &RegionName, zone: &Zone) -> Labels {
    [(ZONE, zone.name.as_str()), (ZONE_ID, zone.id.as_str()), (REGION, region.as_str())]
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .into()
}

pub fn of_type(it: &InstanceType) -> Labels {
    fn text(value: impl ToString) -> Option<String> {
        Some(value.to_string())
    }
    let (gpu, accelerator) = (it.gpu.as_ref(), it.accelerator.as_ref());
    let described = [
        ("category", text(it.name.category())),
        ("generation", it.name.generation().and_then(text)),
        ("family", text(it.name.family())),
        ("size", it.name.as_str().split_once('.').and_then(|(_, size)| text(size))),
        ("capability-flex", text(it.name.family().contains("-flex"))),
        ("cpu", text(it.vcpus)),
        ("cpu-manufacturer", it.cpu_manufacturer.clone()),
        ("cpu-sustained-clock-speed-mhz", it.clock_mhz.and_then(text)),
        ("memory", text(it.memory_mib)),
        ("ebs-bandwidth", it.ebs_mbps.and_then(text)),
        ("network-bandwidth", it.network_mbps.and_then(text)),
        ("local-nvme", it.local_nvme_gb.and_then(text)),
        ("hypervisor", it.hypervisor.clone()),
        ("encryption-in-transit-supported", text(it.encrypts_in_transit)),
        ("tenancy", text("default")),
        ("gpu-name", gpu.map(|gpu| gpu.name.clone())),
        ("gpu-manufacturer", gpu.map(|gpu| gpu.manufacturer.clone())),
        ("gpu-count", gpu.and_then(|gpu| text(gpu.count))),
        ("gpu-memory", gpu.and_then(|gpu| gpu.memory_mib).and_then(text)),
        ("accelerator-name", accelerator.map(|device| device.name.clone())),
        ("accelerator-manufacturer", accelerator.map(|device| device.manufacturer.clone())),
        ("accelerator-count", accelerator.and_then(|device| text(device.count))),
    ];
    let basic = [(ARCH, it.arch.as_str()), (OS, "linux"), (INSTANCE_TYPE, it.name.as_str())];
    let nvidia = gpu.filter(|gpu| gpu.manufacturer == "nvidia").map(|_| (NVIDIA_GPU_PRESENT, "true"));
    described
        .into_iter()
        .filter_map(|(name, value)| Some((format!("{TYPE_PREFIX}{name}"), value?)))
        .chain(basic.into_iter().chain(nvidia).map(|(key, value)| (key.to_owned(), value.to_owned())))
        .collect()
}
