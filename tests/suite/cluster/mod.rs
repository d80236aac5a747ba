//! spotlevel against a real Kubernetes control plane, and its reading of manifests.

mod adopting;
mod brakes;
pub mod commands;
mod fixtures;
pub mod karpenter;
mod levelling;
mod manifests;
mod marks;
mod relisting;
pub mod rig;
mod seam;
mod steering;
mod surviving;
mod watching;
