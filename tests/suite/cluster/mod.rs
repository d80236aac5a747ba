//! spotlevel against a real Kubernetes control plane, and its reading of manifests.

mod adopting;
mod brakes;
mod commands;
mod fixtures;
mod levelling;
mod manifests;
mod marks;
mod relisting;
mod rig;
mod seam;
mod surviving;
mod watching;
