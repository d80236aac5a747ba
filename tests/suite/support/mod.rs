//! What the tests share.

pub mod kube;
pub mod process;
pub mod wire;
