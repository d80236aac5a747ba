//! A node as selectors and tolerations see it.

use crate::model::{Labels, PodSpec, Selector, Taint, Toleration, labels};

/// The name of a node that has none yet. No selector can spell it, since it is not a valid name.
pub const UNNAMED: &str = "(new node)";

#[derive(Clone, Copy)]
pub struct NodeView<'a> {
    pub name: &'a str,
    pub labels: &'a Labels,
    pub taints: &'a [Taint],
}

impl<'a> NodeView<'a> {
    pub fn label(&self, key: &str) -> Option<&'a str> {
        self.labels.get(key).map(String::as_str).or_else(|| match key {
            "metadata.name" | labels::HOSTNAME => Some(self.name),
            labels::EBS_ZONE => self.label(labels::ZONE),
            _ => None,
        })
    }

    pub fn matches(&self, selector: &Selector) -> bool {
        selector.0.iter().all(|requirement| requirement.allows(self.label(&requirement.key)))
    }

    /// No alternatives at all restrict nothing.
    pub fn matches_any(&self, alternatives: &[Selector]) -> bool {
        alternatives.is_empty() || alternatives.iter().any(|selector| self.matches(selector))
    }

    /// Whether a DaemonSet of such pods puts one here.
    pub fn runs_daemon(&self, spec: &PodSpec) -> bool {
        self.matches(&spec.node_selector)
            && self.matches_any(&spec.node_affinity)
            && !self.repels(&spec.tolerations)
    }

    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        self.taints.iter().any(|taint| taint.repels(tolerations))
    }
}
