//! The most that a count in a file may be. Each is far above real use, and the manual states them.

/// That all pools together keep even when empty. Kubernetes supports 5,000 in a cluster.
pub const MOST_KEPT_NODES: u32 = 20_000;
/// Of whatever has no limit of its own. People write a row of nines for "no limit".
pub const MOST_OF_ANYTHING: u32 = 2_000_000_000;
pub const MOST_PODS_PER_NODE: u32 = 100_000;
/// EBS's own limit.
pub const MOST_DISK_GIB: u32 = 65_536;
/// EC2's own limit.
pub const MOST_HOPS: u32 = 64;
/// As many types as one request to EC2 can offer with room to spare. Karpenter takes 50.
pub const MOST_MIN_VALUES: u32 = 100;
pub const MOST_POOLS: usize = 5_000;
