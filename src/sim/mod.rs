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

pub use cluster::*;
pub use fault::Fault;
pub use kubelet::*;
pub use region::*;
pub use world::*;
