//! Both seams simulated, so that the daemon's own code runs with no account and no cluster.

mod cluster;
mod fault;
mod kubelet;
mod region;
mod timeline;
mod user_data;
mod world;

pub use cluster::*;
pub use fault::Fault;
pub use kubelet::*;
pub use region::*;
pub use user_data::*;
pub use world::*;
