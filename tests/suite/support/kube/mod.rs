//! A real Kubernetes control plane, and stand-ins for the kubelets that it lacks.

mod client;
mod control_plane;
mod identity;
mod kubelets;
mod pod_network;

pub use client::*;
pub use control_plane::*;
pub use identity::*;
pub use kubelets::*;
