//! A Karpenter EC2NodeClass.

use spotlevel_core::model::{
    Disk, GIB, ImageFamily, ImageTerm, MetadataOptions, NodeClass, NodeIdentity, RefusedField, ResourceTerm,
    parse_quantity,
};

use super::version::{Version, open};
use crate::{
    WINDOWS, common,
    error::{Problem, suggestion},
    limits::{MOST_DISK_GIB, MOST_HOPS},
    unhonoured::{self, Object},
    yaml::Field,
};

const RESERVED_INTERFACES_ANNOTATION: &str = "spotlevel/reserved-interfaces";
const MEMORY_OVERHEAD_ANNOTATION: &str = "spotlevel/memory-overhead";

/// A class with what its pools need to know of how it was written.
#[derive(Clone, Debug, PartialEq)]
pub struct WrittenClass {
    pub class: NodeClass,
    pub refused_fields: Vec<RefusedField>,
    pub sets_hop_limit: bool,
}

pub fn node_class(root: &Field<'_>) -> Result<WrittenClass, Problem> {
    let version = open(root)?;
    let (metadata, spec) = (root.get("metadata"), root.get("spec"));
    let mut class = NodeClass {
        name: common::name(&metadata.get("name"))?,
        subnets: resource_terms(&spec.get("subnetSelectorTerms"))?,
        security_groups: resource_terms(&spec.get("securityGroupSelectorTerms"))?,
        identity: identity(&spec)?,
        disks: spec.get("blockDeviceMappings").items()?.iter().map(disk).collect::<Result<_, _>>()?,
        instance_store_raid0: choice(&spec.get("instanceStorePolicy"), &["RAID0"])?.is_some(),
        metadata: metadata_options(&spec.get("metadataOptions"), version)?,
        public_ip: spec.get("associatePublicIPAddress").optional()?,
        detailed_monitoring: spec.get("detailedMonitoring").or_default()?,
        tags: common::instance_tags(&spec.get("tags"))?,
        user_data: spec.get("userData").verbatim()?,
        ..NodeClass::default()
    };
    read_images(&spec, &mut class)?;
    common::read_kubelet(&spec.get("kubelet"), &mut class.kubelet)?;
    if let Some(text) = &class.user_data {
        common::report_own_taints(&spec.get("userData"), &class.family, text);
    }
    for (key, field) in metadata.get("annotations").entries()? {
        field.refuse_slip(&key, &[RESERVED_INTERFACES_ANNOTATION, MEMORY_OVERHEAD_ANNOTATION])?;
        if key == RESERVED_INTERFACES_ANNOTATION {
            class.kubelet.reserved_interfaces = field.required()?;
        } else if key == MEMORY_OVERHEAD_ANNOTATION {
            class.memory_overhead_permille = field.read(permille)?;
        } else if key.starts_with("spotlevel/") {
            field.not_honoured(&unhonoured::UNKNOWN_ANNOTATION);
        }
    }
    root.report_unhonoured(Object::NodeClass)?;
    let mut refused_fields = root.take_refused();
    refused_fields.iter_mut().for_each(|it| it.path += &format!(" of node class `{}`", class.name));
    let sets_hop_limit = spec.get("metadataOptions").get("httpPutResponseHopLimit").is_given();
    Ok(WrittenClass { class, refused_fields, sets_hop_limit })
}

fn permille(text: &str) -> Result<u32, String> {
    let percent =
        text.strip_suffix('%').and_then(|it| it.parse::<f64>().ok()).filter(|it| (0.0..=50.0).contains(it));
    percent
        .map(|it| (it * 10.0).round() as u32)
        .ok_or_else(|| format!("`{text}` is not a share of memory; write it like 4.5%, up to 50%"))
}

fn identity(spec: &Field<'_>) -> Result<Option<NodeIdentity>, Problem> {
    match (spec.get("role").optional()?, spec.get("instanceProfile").optional()?) {
        (Some(_), Some(_)) => Err(spec.get("role").error("instanceProfile is given too; keep one of them")),
        (role, profile) => Ok(role.map(NodeIdentity::Role).or(profile.map(NodeIdentity::InstanceProfile))),
    }
}

fn resource_terms(field: &Field<'_>) -> Result<Vec<ResourceTerm>, Problem> {
    field.items()?.iter().map(resource_term).collect()
}

fn resource_term(item: &Field<'_>) -> Result<ResourceTerm, Problem> {
    let term = ResourceTerm {
        id: item.get("id").optional()?,
        name: item.get("name").optional()?,
        tags: item.get("tags").or_default()?,
    };
    if term == ResourceTerm::default() {
        return Err(item.error("this would select everything in the account; give an id, a name or tags"));
    }
    Ok(term)
}

fn read_images(spec: &Field<'_>, class: &mut NodeClass) -> Result<(), Problem> {
    let family_field = spec.get("amiFamily");
    let mut family = family_field.read(image_family)?;
    for item in spec.get("amiSelectorTerms").items()? {
        let alias = item.get("alias");
        let given =
            |keys: &[&'static str]| keys.iter().filter(|key| item.get(key).asks_for_something()).count();
        if given(&["alias", "ssmParameter"]) + given(&["id", "name", "owner", "tags"]).min(1) > 1 {
            return Err(item.error("an alias or an ssmParameter names an image by itself; remove the rest"));
        }
        if let Some((named, release)) = alias.read(image_alias)? {
            match &family {
                Some(ImageFamily::Custom) => {
                    if matches!(named, ImageFamily::Unsupported(_)) {
                        alias.not_honoured(&unhonoured::OTHER_ALIAS);
                    }
                    class.images.push(ImageTerm::Alias { release, family: Some(named) });
                }
                Some(other) if *other != named => {
                    return Err(alias.error("this is of another family than amiFamily; make them agree"));
                }
                _ => {
                    family = Some(named);
                    class.images.push(ImageTerm::Alias { release, family: None });
                }
            }
        } else if let Some(parameter) = item.get("ssmParameter").optional()? {
            class.images.push(ImageTerm::SsmParameter(parameter));
        } else {
            class.images.push(ImageTerm::Search {
                term: resource_term(&item)?,
                owner: item.get("owner").optional()?,
            });
        }
    }
    if family.is_none() && !class.images.is_empty() {
        return Err(family_field
            .error("is needed to write user data for these images; add AL2023, Bottlerocket or Custom"));
    }
    class.family = family.unwrap_or_default();
    Ok(())
}

fn image_family(name: &str) -> Result<ImageFamily, String> {
    match name.to_lowercase().as_str() {
        "al2023" => Ok(ImageFamily::Al2023),
        "bottlerocket" => Ok(ImageFamily::Bottlerocket),
        "custom" => Ok(ImageFamily::Custom),
        "al2" => Ok(ImageFamily::Unsupported("AL2".to_owned())),
        "ubuntu" => Ok(ImageFamily::Unsupported("Ubuntu".to_owned())),
        other if other.starts_with("windows") => Ok(ImageFamily::Unsupported(WINDOWS.to_owned())),
        _ => Err(format!(
            "unknown family `{name}`; {}",
            suggestion(name, &["AL2023", "Bottlerocket", "Custom"])
        )),
    }
}

fn image_alias(alias: &str) -> Result<(ImageFamily, Option<String>), String> {
    match alias.split_once('@') {
        Some((family, release)) if !release.is_empty() => {
            Ok((image_family(family)?, (release != "latest").then(|| release.to_owned())))
        }
        _ => Err(format!("`{alias}` is not an alias; write it like al2023@latest or al2023@v20240807")),
    }
}

fn disk(item: &Field<'_>) -> Result<Disk, Problem> {
    let ebs = item.get("ebs");
    let gib = |text: &str| {
        let whole = parse_quantity("storage", text)?.unsigned_abs().div_ceil(GIB.unsigned_abs());
        let size =
            u32::try_from(whole).ok().filter(|it| *it <= MOST_DISK_GIB && text.ends_with(['i', 'G', 'T']));
        size.ok_or_else(|| {
            format!("`{text}` is not the size of a disk; write it like 100Gi, up to {MOST_DISK_GIB}Gi")
        })
    };
    Ok(Disk {
        device: item.get("deviceName").required()?,
        size_gib: ebs.get("volumeSize").read(gib)?,
        volume_type: ebs.get("volumeType").optional()?,
        iops: ebs.get("iops").optional()?,
        throughput: ebs.get("throughput").optional()?,
        encrypted: ebs.get("encrypted").optional()?,
        kms_key: ebs.get("kmsKeyID").optional()?,
        snapshot: ebs.get("snapshotID").optional()?,
        outlives_instance: ebs.get("deleteOnTermination").optional()? == Some(false),
        holds_pods: item.get("rootVolume").or_default()?,
    })
}

fn metadata_options(field: &Field<'_>, version: Version) -> Result<MetadataOptions, Problem> {
    let usual = match version {
        Version::V1 => MetadataOptions::default(),
        Version::V1beta1 => MetadataOptions { hop_limit: 2, ..MetadataOptions::default() },
    };
    let switch = |key, on, off| Ok(choice(&field.get(key), &[on, off])?.map(|chosen| chosen == on));
    Ok(MetadataOptions {
        endpoint_enabled: switch("httpEndpoint", "enabled", "disabled")?.unwrap_or(usual.endpoint_enabled),
        ipv6_enabled: switch("httpProtocolIPv6", "enabled", "disabled")?.unwrap_or(usual.ipv6_enabled),
        tokens_required: switch("httpTokens", "required", "optional")?.unwrap_or(usual.tokens_required),
        hop_limit: field.get("httpPutResponseHopLimit").count(MOST_HOPS)?.unwrap_or(usual.hop_limit),
    })
}

fn choice(field: &Field<'_>, known: &[&'static str]) -> Result<Option<&'static str>, Problem> {
    field.read(|text| {
        let chosen = known.iter().copied().find(|it| *it == text);
        chosen.ok_or_else(|| format!("unknown value `{text}`; {}", suggestion(text, known)))
    })
}
