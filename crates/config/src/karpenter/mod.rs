//! Karpenter's NodePool and EC2NodeClass, in v1 and v1beta1, and its NodeOverlay.

mod class;
mod disruption;
mod overlay;
mod pool;
mod subnets;
mod version;

pub use class::{WrittenClass, node_class};
pub use overlay::{NodeOverlay, node_overlay};
pub use pool::{NodePool, class_key, is_auto_mode, is_stopped, karpenter_pool, node_pool};
pub use subnets::ClassSubnets;
