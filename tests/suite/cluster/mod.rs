//! spotlevel against a real Kubernetes control plane, and its reading of manifests.

mod commands;
mod fixtures;
mod manifests;
mod seam;
mod watching;
