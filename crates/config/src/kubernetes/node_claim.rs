//! Karpenter's NodeClaims, and the Events that say why one was deleted.

use serde::{Deserialize, de::IgnoredAny};
use spotlevel_core::model::{CapacityError, CapacityType, NodeClaim, Offering, Requirement, labels};

use super::{Metadata, metadata::Condition, node::instance_of, requests::Amounts};

/// What every condition of a new claim starts with.
const NOT_TRIED_YET: &str = "AwaitingReconciliation";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeClaimObject {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    requirements: Vec<RequirementObject>,
    resources: Resources,
    termination_grace_period: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RequirementObject {
    key: String,
    operator: String,
    values: Option<Vec<String>>,
    min_values: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    #[serde(rename = "providerID")]
    provider_id: String,
    node_name: String,
    conditions: Vec<Condition>,
}

impl NodeClaimObject {
    /// As they are spelt and ordered in the object, which a patch must know.
    pub fn requirement_keys(&self) -> Vec<String> {
        self.spec.requirements.iter().map(|requirement| requirement.key.clone()).collect()
    }

    pub fn into_model(self) -> Result<NodeClaim, String> {
        let Self { metadata, spec, status } = self;
        let label = |key| metadata.labels.get(key).map(String::as_str);
        let owner = metadata.owner_references.iter().find(|owner| owner.kind == "NodePool");
        let holds = |kind| Condition::find(&status.conditions, kind).is_some_and(Condition::holds);
        let launched = label(labels::ZONE).zip(label(labels::INSTANCE_TYPE)).map(|(zone, name)| Offering {
            zone: zone.into(),
            instance_type: name.into(),
            capacity_type: (label(labels::CAPACITY_TYPE).and_then(|it| it.parse().ok()))
                .unwrap_or(CapacityType::OnDemand),
        });
        let mut claim = NodeClaim {
            name: metadata.name.as_str().into(),
            pool: label(labels::KARPENTER_POOL)
                .or(owner.map(|it| it.name.as_str()))
                .unwrap_or_default()
                .into(),
            uid: metadata.uid,
            revision: metadata.resource_version,
            created: metadata.creation_timestamp.unwrap_or_default(),
            annotations: metadata.annotations,
            requests: spec.resources.requests.to_model(),
            has_termination_grace_period: spec.termination_grace_period.is_some(),
            launched,
            launch_is_failing: Condition::find(&status.conditions, "Launched")
                .is_some_and(|it| !it.holds() && it.reason != NOT_TRIED_YET),
            instance: instance_of(&status.provider_id),
            node: Some(status.node_name.as_str()).filter(|name| !name.is_empty()).map(Into::into),
            initialized: holds("Initialized"),
            drifted: holds("Drifted"),
            disrupting: holds("DisruptionReason"),
            deleting: metadata.deletion_timestamp.is_some(),
            ..NodeClaim::default()
        };
        for RequirementObject { key, operator, values, min_values } in spec.requirements {
            let key = labels::canonical(&key);
            // Thousands of launched claims would each hold hundreds of names.
            if claim.launched.is_none() || key != labels::INSTANCE_TYPE {
                claim.requirements.push(Requirement::parse(&key, &operator, values.unwrap_or_default())?);
            }
            if let Some(least) = min_values {
                let known = claim.min_values.entry(key).or_default();
                *known = least.max(*known);
            }
        }
        Ok(claim)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EventObject {
    involved_object: Involved,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Involved {
    name: String,
}

impl EventObject {
    pub fn into_model(self) -> CapacityError {
        CapacityError { claim: self.involved_object.name.into(), message: self.message }
    }
}
