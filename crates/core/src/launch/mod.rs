//! From a pool and a type to a launch template whose node joins the cluster.

mod al2023;
mod bottlerocket;
mod label_rules;

mod registration;
#[cfg(test)]
mod tests;

pub use label_rules::{check_label_key, check_label_value, kubelet_may_set};

pub use registration::{NodeLaunch, Registration};

use crate::model::{Disk, Image, ImageFamily, LaunchTemplate, NodeClass, Pool, labels};

/// EC2's limit, before base64.
const USER_DATA_LIMIT: usize = 16 * 1024;

/// The node registers with the pool's taints and startup taints, and with `spotlevel/unregistered`.
/// The error names the cause and the fix.
pub fn node_template(launch: &NodeLaunch<'_>) -> Result<LaunchTemplate, String> {
    let NodeLaunch { class, resolved, instance_type, .. } = launch;
    let in_class = |problem: String| format!("node class `{}`: {problem}", class.name);
    let image = resolved.image_for(instance_type).ok_or_else(|| {
        in_class(format!(
            "no {} {} image was found for {}; add one to amiSelectorTerms, or keep the pool off this type",
            instance_type.arch,
            instance_type.image_variant(),
            instance_type.name
        ))
    })?;
    if resolved.security_groups.is_empty() {
        return Err(in_class("no security group was found; check securityGroupSelectorTerms".to_owned()));
    }
    let mut security_groups = resolved.security_groups.clone();
    security_groups.sort();
    Ok(LaunchTemplate {
        cluster: launch.cluster.clone(),
        pool: Some(launch.pool.name.clone()),
        image: image.id.clone(),
        security_groups,
        instance_profile: resolved.instance_profile.clone(),
        user_data: user_data(launch).and_then(within_limit).map_err(in_class)?,
        disks: disks(class, image),
        metadata: class.metadata.clone(),
        public_ip: class.public_ip,
        ipv6: launch.info.is_ipv6(),
        efa_interfaces: if launch.labels.contains_key(labels::EFA) {
            instance_type.efa_interfaces
        } else {
            0
        },
        detailed_monitoring: class.detailed_monitoring,
    })
}

impl Registration {
    /// Reads AL2023 or Bottlerocket user data that [`node_template`] wrote, as a simulated node must.
    pub fn from_user_data(user_data: &str) -> Result<Self, String> {
        if al2023::is_mime(user_data) { al2023::read(user_data) } else { bottlerocket::read(user_data) }
    }
}

/// A mapping under any name but the image's own would add a spare disk, and leave the root small and unencrypted.
fn disks(class: &NodeClass, image: &Image) -> Vec<Disk> {
    let mut disks = class.disks_or_default();
    // A Custom class's user data may mount its disks by name.
    if class.family != ImageFamily::Custom && disks.iter().all(|disk| disk.device != image.root_device) {
        for root in disks.iter_mut().filter(|disk| disk.device == ImageFamily::Al2023.main_device()) {
            root.device.clone_from(&image.root_device);
        }
    }
    disks
}

/// Why nodes of this pool can never be launched, with the fix.
pub fn refusal(pool: &Pool) -> Option<String> {
    if let Some(refusal) = pool.field_refusal() {
        return Some(refusal);
    }
    let Some(class) = &pool.class else {
        return Some(match pool.auto_mode_labels {
            true => "it has no node class but EKS Auto Mode's; put it in a pool file with an EC2NodeClass of that name",
            false => "it has no node class; add the EC2NodeClass that it names to the pool files",
        }.to_owned());
    };
    launchable(class).err().map(|problem| format!("node class `{}`: {problem}", class.name))
}

/// Several pieces of a user's own user data as one, in order.
pub fn join_user_data(family: &ImageFamily, pieces: &[String]) -> Result<String, String> {
    match family {
        ImageFamily::Bottlerocket => bottlerocket::join(pieces),
        ImageFamily::Al2023 | ImageFamily::Custom => al2023::join(pieces),
        ImageFamily::Unsupported(_) => Ok(pieces.join("\n")),
    }
}

/// The bodies of a MIME document's parts, or else the whole text.
pub fn user_data_parts(own: &str) -> Vec<String> {
    match mailparse::parse_mail(own.trim_start().as_bytes()) {
        Ok(message) if al2023::is_mime(own) => {
            message.parts().filter(|it| it.subparts.is_empty()).filter_map(|it| it.get_body().ok()).collect()
        }
        _ => vec![own.to_owned()],
    }
}

fn launchable(class: &NodeClass) -> Result<(), String> {
    let own = class.user_data.as_deref().unwrap_or_default();
    match &class.family {
        ImageFamily::Al2023 => drop(al2023::own_parts(own)?),
        ImageFamily::Bottlerocket => {
            bottlerocket::own_settings(own)?;
            class.kubelet.other.keys().try_for_each(|field| bottlerocket::setting_name(field).map(drop))?;
        }
        ImageFamily::Custom if class.images.is_empty() => {
            return Err(
                "the Custom family has no image of its own; name one in amiSelectorTerms by alias, id, \
                        name, tags or ssmParameter"
                    .to_owned(),
            );
        }
        ImageFamily::Custom => {}
        ImageFamily::Unsupported(family) => return Err(unsupported(family)),
    }
    within_limit(own.to_owned())?;
    let missing = [
        (class.identity.is_none(), "role or instanceProfile"),
        (class.subnets.is_empty(), "subnetSelectorTerms"),
        (class.security_groups.is_empty(), "securityGroupSelectorTerms"),
    ];
    let missing: Vec<_> = missing.iter().filter(|(absent, _)| *absent).map(|(_, field)| *field).collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(format!("a launch needs more than it gives; add an EC2NodeClass with {}", missing.join(", ")))
}

fn user_data(launch: &NodeLaunch<'_>) -> Result<String, String> {
    let own = launch.class.user_data.as_deref().unwrap_or_default();
    match &launch.class.family {
        ImageFamily::Al2023 => al2023::user_data(&Registration::of(launch)?, launch.class, own),
        ImageFamily::Bottlerocket => bottlerocket::user_data(&Registration::of(launch)?, launch.class, own),
        ImageFamily::Custom => Ok(own.to_owned()),
        ImageFamily::Unsupported(family) => Err(unsupported(family)),
    }
}

fn unsupported(family: &str) -> String {
    format!("{family} nodes can be probed for but not launched; use AL2023, Bottlerocket or Custom")
}

fn within_limit(user_data: String) -> Result<String, String> {
    if user_data.len() <= USER_DATA_LIMIT {
        return Ok(user_data);
    }
    Err(format!(
        "the user data comes to {} bytes and EC2 takes {USER_DATA_LIMIT}; shorten userData, for example by \
         fetching a long script at boot",
        user_data.len()
    ))
}
