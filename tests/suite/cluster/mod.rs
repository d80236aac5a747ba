//! spotlevel against a real Kubernetes control plane, and its reading of manifests.

mod adopting;
mod brakes;
pub mod commands;
mod fixtures;
mod levelling;
mod manifests;
mod marks;
mod relisting;
pub mod rig;
mod seam;
mod surviving;
mod watching;
