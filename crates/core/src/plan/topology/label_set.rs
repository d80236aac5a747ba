//! A node's labels and taints, which is all that the rules between pods can see of it.

use std::sync::Arc;

use crate::{
    model::{Requirement, Selector, Taint, Toleration},
    plan::{
        index::{KeyIndex, TypeIndex},
        supply::{NodeLabels, ZoneSupply},
        view::NodeView,
    },
};

pub enum LabelSet<'a> {
    Existing {
        name: &'a str,
        labels: NodeLabels<'a>,
        taints: &'a [Taint],
    },
    /// Of every new node of this type.
    New(Arc<ZoneSupply>, TypeIndex),
}

impl LabelSet<'_> {
    pub fn label(&self, key: &str) -> Option<&str> {
        match self {
            Self::Existing { name, labels, taints } => {
                NodeView { name, labels: labels.get(), taints }.label(key)
            }
            Self::New(supply, at) => supply.label(*at, key),
        }
    }

    fn taints(&self) -> &[Taint] {
        match self {
            Self::Existing { taints, .. } => taints,
            Self::New(supply, _) => &supply.pool_types.pool.taints,
        }
    }
}

/// The nodes that a spread constraint looks at.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SpreadFilter<'a> {
    pub key: KeyIndex,
    /// The keys of all the pod's constraints. A node must have each.
    pub required: Vec<KeyIndex>,
    pub selection: Option<(&'a Selector, &'a [Selector])>,
    pub tolerations: Option<&'a [Toleration]>,
}

impl<'a> SpreadFilter<'a> {
    /// All but the required keys.
    pub fn selects(&self, node: &LabelSet) -> bool {
        self.selects_where(|it| it.allows(node.label(&it.key)))
            && self.tolerations.is_none_or(|all| !node.taints().iter().any(|taint| taint.repels(all)))
    }

    /// Whether it could select any node whose label `key` has this value.
    pub fn may_select(&self, key: &str, value: &str) -> bool {
        self.selects_where(|it| it.key != key || it.allows(Some(value)))
    }

    fn selects_where(&self, holds: impl Fn(&Requirement) -> bool) -> bool {
        let matches = |selector: &Selector| selector.0.iter().all(&holds);
        self.selection.is_none_or(|(all, any)| matches(all) && (any.is_empty() || any.iter().any(matches)))
    }

    /// The labels that it selects on.
    pub fn selected_keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let selectors = self.selection.into_iter().flat_map(|(all, any)| [all].into_iter().chain(any));
        selectors.flat_map(|selector| &selector.0).map(|requirement| requirement.key.as_str())
    }
}
