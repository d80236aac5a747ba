//! What all of Karpenter's objects begin with.

use crate::{error::Problem, yaml::Field};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    V1,
    V1beta1,
}

/// Checks the version, and passes over what the API server and other tools keep on every object.
pub fn open(root: &Field<'_>) -> Result<Version, Problem> {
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
