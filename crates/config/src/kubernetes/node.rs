//! Nodes.

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use spotlevel_core::model::{InstanceId, Node, Taint, TaintEffect};

use super::{Metadata, metadata::Condition, requests::Amounts};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeObject {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: String,
    taints: Vec<TaintObject>,
    unschedulable: bool,
}

#[derive(Deserialize)]
struct TaintObject {
    key: String,
    #[serde(default)]
    value: String,
    effect: TaintEffect,
    #[serde(rename = "timeAdded")]
    added: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    capacity: Option<Amounts>,
    allocatable: Option<Amounts>,
    conditions: Vec<Condition>,
    volumes_attached: Vec<IgnoredAny>,
}

impl NodeObject {
    pub fn reports_conditions(&self) -> bool {
        !self.status.conditions.is_empty()
    }

    pub fn into_model(self) -> Node {
        let Self { metadata, spec, status } = self;
        let created = metadata.creation_timestamp.unwrap_or_default();
        let ready = Condition::find(&status.conditions, "Ready");
        let (capacity, allocatable) = (status.capacity.as_ref(), status.allocatable.as_ref());
        let taint =
            |it: &TaintObject| Taint { key: it.key.clone(), value: it.value.clone(), effect: it.effect };
        Node {
            name: metadata.name.into(),
            uid: metadata.uid,
            revision: metadata.resource_version,
            created,
            instance: instance_of(&spec.provider_id),
            labels: metadata.labels,
            annotations: metadata.annotations,
            finalizers: metadata.finalizers,
            taints: spec.taints.iter().map(taint).collect(),
            taints_added: spec.taints.iter().filter_map(|it| Some((taint(it), it.added?))).collect(),
            cordoned: spec.unschedulable,
            deleting: metadata.deletion_timestamp.is_some(),
            ready: ready.is_some_and(Condition::holds),
            ready_changed: ready.and_then(|it| it.last_transition_time).unwrap_or(created),
            capacity: capacity.or(allocatable).map(Amounts::to_model).unwrap_or_default(),
            allocatable: allocatable.or(capacity).map(Amounts::to_model).unwrap_or_default(),
            attached_volumes: status.volumes_attached.len().try_into().unwrap_or(u32::MAX),
        }
    }
}

/// From `aws:///eu-south-1a/i-0abc`. Fargate and hybrid nodes have provider IDs of other forms, and no instance.
pub(super) fn instance_of(provider_id: &str) -> Option<InstanceId> {
    let (_, last) = provider_id.strip_prefix("aws://")?.rsplit_once('/')?;
    last.starts_with("i-").then(|| last.into())
}
