//! A real control plane, and a stand-in for its kubelets.
