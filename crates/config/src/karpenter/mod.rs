//! Karpenter's NodePool and EC2NodeClass, in v1 and v1beta1.

mod class;
mod disruption;
mod pool;
mod version;

pub use class::{WrittenClass, node_class};
pub use pool::{NodePool, karpenter_pool, node_pool};
