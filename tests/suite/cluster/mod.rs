//! The built binary against a real Kubernetes control plane.
