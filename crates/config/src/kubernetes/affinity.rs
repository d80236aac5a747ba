//! A pod's affinities, spread constraints and tolerations.

use serde::Deserialize;
use spotlevel_core::model::{
    Labels, Namespace, Operator, PodTerm, Preference, Requirement, Selector, Spread, TaintEffect, Toleration,
};

use super::selectors::{LabelSelector, NodeSelector, NodeTerm};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: NodeAffinity,
    pub pod_affinity: PodAffinity,
    pub pod_anti_affinity: PodAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: NodeSelector,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<PreferredNodes>,
}

#[derive(Deserialize)]
struct PreferredNodes {
    weight: i32,
    preference: NodeTerm,
}

impl NodeAffinity {
    pub fn preferred(&self) -> Vec<Preference<Selector>> {
        self.preferred
            .iter()
            .map(|it| Preference { strength: it.weight, term: it.preference.to_model() })
            .collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<Term>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<PreferredPods>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PreferredPods {
    weight: i32,
    pod_affinity_term: Term,
}

impl PodAffinity {
    pub fn required(&self, namespace: &Namespace, labels: &Labels) -> Vec<PodTerm> {
        self.required.iter().map(|term| term.to_model(namespace, labels)).collect()
    }

    pub fn preferred(&self, namespace: &Namespace, labels: &Labels) -> Vec<Preference<PodTerm>> {
        let convert = |it: &PreferredPods| Preference {
            strength: it.weight,
            term: it.pod_affinity_term.to_model(namespace, labels),
        };
        self.preferred.iter().map(convert).collect()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Term {
    topology_key: String,
    label_selector: Option<LabelSelector>,
    #[serde(default)]
    namespaces: Vec<Namespace>,
    namespace_selector: Option<LabelSelector>,
    #[serde(default)]
    match_label_keys: Vec<String>,
    #[serde(default)]
    mismatch_label_keys: Vec<String>,
}

impl Term {
    fn to_model(&self, namespace: &Namespace, labels: &Labels) -> PodTerm {
        let mut selector = LabelSelector::or_nothing(self.label_selector.as_ref());
        narrow(&mut selector, &self.match_label_keys, labels, |own| Operator::In([own].into()));
        narrow(&mut selector, &self.mismatch_label_keys, labels, |own| Operator::NotIn([own].into()));
        let names_no_namespace = self.namespaces.is_empty() && self.namespace_selector.is_none();
        PodTerm {
            topology_key: self.topology_key.clone(),
            selector,
            namespaces: if names_no_namespace { vec![namespace.clone()] } else { self.namespaces.clone() },
            namespace_selector: self.namespace_selector.as_ref().map(LabelSelector::to_model),
        }
    }
}

/// Adds a requirement on the pod's own value of each key, unless the API server already has.
fn narrow(selector: &mut Selector, keys: &[String], labels: &Labels, operator: fn(String) -> Operator) {
    for (key, own) in keys.iter().filter_map(|key| labels.get_key_value(key)) {
        let requirement = Requirement { key: key.clone(), operator: operator(own.clone()) };
        if !selector.0.contains(&requirement) {
            selector.0.push(requirement);
        }
    }
}

#[derive(Deserialize, PartialEq)]
enum WhenUnsatisfiable {
    DoNotSchedule,
    ScheduleAnyway,
}

#[derive(Deserialize, PartialEq)]
enum InclusionPolicy {
    Honor,
    Ignore,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SpreadConstraint {
    topology_key: String,
    max_skew: std::num::NonZeroU32,
    when_unsatisfiable: Option<WhenUnsatisfiable>,
    label_selector: Option<LabelSelector>,
    #[serde(default)]
    match_label_keys: Vec<String>,
    min_domains: Option<u32>,
    node_affinity_policy: Option<InclusionPolicy>,
    node_taints_policy: Option<InclusionPolicy>,
}

impl SpreadConstraint {
    pub fn to_model(&self, labels: &Labels) -> Spread {
        let mut selector = LabelSelector::or_nothing(self.label_selector.as_ref());
        narrow(&mut selector, &self.match_label_keys, labels, |own| Operator::In([own].into()));
        Spread {
            topology_key: self.topology_key.clone(),
            max_skew: self.max_skew.get(),
            hard: self.when_unsatisfiable != Some(WhenUnsatisfiable::ScheduleAnyway),
            selector,
            min_domains: self.min_domains,
            ignore_node_affinity: self.node_affinity_policy == Some(InclusionPolicy::Ignore),
            honour_taints: self.node_taints_policy == Some(InclusionPolicy::Honor),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TolerationObject {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

impl TolerationObject {
    pub fn to_model(&self) -> Result<Toleration, String> {
        let effect = (!self.effect.is_empty()).then(|| self.effect.parse::<TaintEffect>()).transpose();
        Ok(Toleration {
            key: (!self.key.is_empty()).then(|| self.key.clone()),
            value: (self.operator != "Exists").then(|| self.value.clone()),
            effect: effect.map_err(|error| format!("a toleration's effect {error}"))?,
        })
    }
}
