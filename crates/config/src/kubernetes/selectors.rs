//! Label selectors and node selectors.

use serde::Deserialize;
use spotlevel_core::model::{Labels, Requirement, Selector};

#[derive(Deserialize)]
struct RawExpression {
    key: String,
    /// Absent in a StorageClass's topologies, where it is always `In`.
    operator: Option<String>,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Deserialize)]
#[serde(try_from = "RawExpression")]
struct Expression(Requirement);

impl TryFrom<RawExpression> for Expression {
    type Error = String;

    fn try_from(raw: RawExpression) -> Result<Self, String> {
        Requirement::parse(&raw.key, raw.operator.as_deref().unwrap_or("In"), raw.values).map(Self)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    match_labels: Labels,
    match_expressions: Vec<Expression>,
}

impl LabelSelector {
    pub fn to_model(&self) -> Selector {
        let mut selector = Selector::exactly(&self.match_labels);
        selector.0.extend(self.match_expressions.iter().map(|it| it.0.clone()));
        selector
    }

    pub fn or_nothing(selector: Option<&Self>) -> Selector {
        selector.map_or_else(Selector::nothing, Self::to_model)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    #[serde(alias = "matchLabelExpressions")]
    match_expressions: Vec<Expression>,
    match_fields: Vec<Expression>,
}

impl NodeTerm {
    /// Unlike an empty label selector, an empty term matches no node.
    pub fn to_model(&self) -> Selector {
        let all: Vec<_> =
            self.match_expressions.iter().chain(&self.match_fields).map(|it| it.0.clone()).collect();
        if all.is_empty() { Selector::nothing() } else { Selector(all) }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    node_selector_terms: Vec<NodeTerm>,
}

impl NodeSelector {
    pub fn alternatives(&self) -> Vec<Selector> {
        self.node_selector_terms.iter().map(NodeTerm::to_model).collect()
    }
}
