//! Both seams simulated, so that the daemon's own code runs with no account and no cluster;
//! and on top of them the demo, and the comparison with models of other provisioners.

mod cluster;
pub mod compare;
pub mod demo;
mod fault;
mod kubelet;
mod region;
mod rival;
pub mod scenario;
mod timeline;
mod world;

pub use cluster::{
    ClusterFault, ClusterOp, ClusterTiming, PodTally, Protection, SimCluster, Workload, Write,
};
pub use fault::Fault;
pub use kubelet::{Boot, Kubelets, registered_node};
pub use region::{
    Bill, CloudCall, CloudFault, CloudOp, Console, Lifecycle, Offerings, RegionSettings, SimInstance,
    SimRegion, SimSubnet,
};
pub use world::{EPOCH, Replica, World, in_virtual_time, provisioning_config, provisioning_config_from};
