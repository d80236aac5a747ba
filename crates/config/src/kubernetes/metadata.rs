//! What every object has.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;
use spotlevel_core::model::{Labels, Namespace, ObjectKey, Revision, Uid};

/// Any object, read for its metadata alone.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub generate_name: String,
    pub namespace: String,
    pub uid: Uid,
    pub resource_version: Revision,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: Labels,
    pub annotations: Labels,
    pub finalizers: BTreeSet<String>,
    pub owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub controller: bool,
}

impl Metadata {
    pub fn namespace(&self) -> Namespace {
        if self.namespace.is_empty() { "default" } else { &self.namespace }.into()
    }

    pub fn key(&self) -> ObjectKey {
        let name = if self.name.is_empty() { self.generate_name.trim_end_matches('-') } else { &self.name };
        ObjectKey::new(self.namespace(), name)
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    /// The kind and name of the workload that a Pod is a replica of.
    pub fn workload(&self) -> Option<(String, ObjectKey)> {
        let owner = self.controller()?;
        let behind_replica_set =
            [("Deployment", "pod-template-hash"), ("Rollout", "rollouts-pod-template-hash")]
                .into_iter()
                .find_map(|(kind, label)| {
                    Some((kind, owner.name.strip_suffix(self.labels.get(label)?)?.strip_suffix('-')?))
                });
        let (kind, name) = behind_replica_set.unwrap_or((&owner.kind, &owner.name));
        Some((kind.to_owned(), ObjectKey::new(self.namespace(), name)))
    }

    /// A Namespace's labels, with the one that the API server adds.
    pub fn into_namespace_labels(mut self) -> Labels {
        self.labels.insert("kubernetes.io/metadata.name".to_owned(), self.name);
        self.labels
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub last_transition_time: Option<Timestamp>,
}

impl Condition {
    pub fn find<'a>(conditions: &'a [Self], kind: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn holds(&self) -> bool {
        self.status == "True"
    }
}
