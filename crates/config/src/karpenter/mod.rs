//! Karpenter's NodePool and EC2NodeClass, in v1 and v1beta1.

mod class;
mod disruption;
mod pool;

pub use class::node_class;
pub use pool::{NodePool, node_pool};
use spotlevel_core::model::Pool;

use super::{error::Problem, yaml::Field};
use crate::{ConfigError, yaml};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Version {
    V1,
    V1beta1,
}

/// Checks the version, and passes over what the API server and other tools keep on every object.
fn open(root: &Field<'_>) -> Result<Version, Problem> {
    root.pass_over(&["kind", "status"]);
    root.get("metadata").pass_over(&[
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "finalizers",
        "generation",
        "labels",
        "managedFields",
        "namespace",
        "ownerReferences",
        "resourceVersion",
        "selfLink",
        "uid",
    ]);
    let field = root.get("apiVersion");
    match field.required::<String>()?.rsplit('/').next() {
        Some("v1") => Ok(Version::V1),
        Some("v1beta1") => Ok(Version::V1beta1),
        _ => Err(field.error("this version is not read; convert the object to v1")),
    }
}

/// A live Karpenter NodePool object. Its class is not looked up.
pub fn karpenter_pool(object: &serde_json::Value) -> Result<Pool, ConfigError> {
    let read = yaml::read_fields(&yaml::Node::from_json(object), node_pool);
    read.map(|(it, _)| it.pool).map_err(|problem| ConfigError::at("NodePool", problem.message))
}
