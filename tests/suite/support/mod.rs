//! What the tests share.

pub mod kube;
pub mod process;
pub mod proxy;
pub mod wire;
