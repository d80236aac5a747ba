//! The role of a node group's instances.

use itertools::Itertools;
use spotlevel_core::model::NodeIdentity;

use crate::{
    error::Problem,
    unhonoured::{IAM_POLICIES, PERMISSIONS_BOUNDARY},
    yaml::Field,
};

pub fn identity(iam: &Field<'_>) -> Result<Option<NodeIdentity>, Problem> {
    let name = |key| Ok(iam.get(key).text()?.and_then(|arn| arn.rsplit('/').next().map(str::to_owned)));
    let (profile, role) = (name("instanceProfileARN")?, name("instanceRoleARN")?);
    let role = role.or(name("instanceRoleName")?);
    let identity = profile.map(NodeIdentity::InstanceProfile).or(role.map(NodeIdentity::Role));
    let boundary = iam.get("instanceRolePermissionsBoundary");
    if identity.is_none() {
        boundary.not_honoured(&PERMISSIONS_BOUNDARY);
    }
    list_policies(iam)?;
    Ok(identity)
}

fn list_policies(iam: &Field<'_>) -> Result<(), Problem> {
    let (arns, inline, addons) =
        (iam.get("attachPolicyARNs"), iam.get("attachPolicy"), iam.get("withAddonPolicies"));
    let wanted =
        addons.entries()?.into_iter().filter(|(_, it)| it.asks_for_something()).map(|(name, _)| name);
    // An ARN often holds a variable, which need not be set just to be listed.
    let named: Vec<_> = arns.items()?.iter().filter_map(|it| it.verbatim().transpose()).try_collect()?;
    for (field, policies) in [
        (arns, named.join(", ")),
        (inline, "the one written here".to_owned()),
        (addons, wanted.format(", ").to_string()),
    ] {
        if field.asks_for_something() {
            field.report(&IAM_POLICIES, format_args!("{}: {policies}", IAM_POLICIES.note));
        }
    }
    Ok(())
}
