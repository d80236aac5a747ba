//! Finds an instance profile that will last as long as the nodes that use it.

use itertools::Itertools;
use spotlevel_core::model::{NodeClass, NodeIdentity};
use spotlevel_engine::cloud::{CloudError, CloudResult, NO_PROFILE};

use super::{Aws, paging::all_pages};

pub(super) const LIST: &str = "iam:ListInstanceProfilesForRole";

pub(super) async fn resolve(aws: &Aws, class: &NodeClass) -> CloudResult<Option<String>> {
    let refusal =
        |what: String| CloudError::new(LIST, NO_PROFILE, format!("node class `{}` {what}", class.name));
    let role = match &class.identity {
        None => return Ok(None),
        Some(NodeIdentity::InstanceProfile(profile)) => {
            return match fate(profile) {
                Some(fate) => Err(refusal(format!("names instance profile `{profile}`, which {fate}"))),
                None => Ok(Some(profile.clone())),
            };
        }
        // IAM wants the bare name, without an ARN's prefix or a path.
        Some(NodeIdentity::Role(role)) => role.rsplit('/').next().unwrap_or(role),
    };
    let request = aws.iam.list_instance_profiles_for_role().role_name(role);
    let profiles = all_pages(
        LIST,
        |marker| request.clone().set_marker(marker).send(),
        |page| (page.instance_profiles, page.marker),
    );
    let (mut lasting, mut borrowed) = (Vec::new(), Vec::new());
    for profile in profiles.await? {
        let name = profile.instance_profile_name;
        match fate(&format!("{}{name}", profile.path)) {
            Some(fate) => borrowed.push(format!("`{name}`, which {fate}")),
            // One named after its role was made to last.
            None => lasting.push((name != role, profile.create_date, name)),
        }
    }
    match lasting.into_iter().min() {
        Some((.., name)) => Ok(Some(name)),
        None if borrowed.is_empty() => {
            Err(refusal(format!("names role `{role}`, which is in no instance profile")))
        }
        None => Err(refusal(format!(
            "names role `{role}`, which is only in {}",
            borrowed.iter().join(", and in ")
        ))),
    }
}

/// How a profile that a controller made for itself ends, by its name, its path and name, or its ARN.
/// IAM's listing gives no tags.
fn fate(profile: &str) -> Option<&'static str> {
    let name = profile.rsplit('/').next().unwrap_or(profile);
    // Karpenter's older releases use no path, but all end the name with a 64-bit hash.
    let is_hashed =
        name.rsplit_once('_').is_some_and(|(_, end)| end.len() >= 15 && end.parse::<u64>().is_ok());
    let is_uuid = |text: &str| {
        text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
    };
    if profile.contains("/karpenter/") || is_hashed {
        Some("Karpenter deletes with its EC2NodeClass")
    } else if name.strip_prefix("eks-").is_some_and(is_uuid) {
        Some("EKS deletes with its managed node group")
    } else {
        None
    }
}
