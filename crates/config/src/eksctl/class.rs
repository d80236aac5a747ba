//! What a node group says of its machines, to be laid over a node class that gives the rest.

use spotlevel_core::{
    launch,
    model::{ClassName, Disk, ImageFamily, ImageTerm, NodeClass, NodeIdentity, ResourceTerm, Tags},
};

use super::network::Placement;
use crate::{
    WINDOWS, common,
    error::{Problem, suggestion},
    yaml::Field,
};

/// eksctl's own default.
const DEFAULT_DISK_GIB: u32 = 80;

pub struct ClassOverlay {
    /// Holds only what the group gives.
    own: NodeClass,
    family: Option<ImageFamily>,
    /// Its device is empty where the family decides it.
    main_disk: Option<Disk>,
    user_data: Vec<String>,
    tokens_required: Option<bool>,
    hop_limit: Option<u32>,
}

impl ClassOverlay {
    pub fn read(group: &Field<'_>, cluster_tags: &Tags, placement: Placement) -> Result<Self, Problem> {
        let by_id = |id: String| ResourceTerm { id: Some(id), ..ResourceTerm::default() };
        let attached: Vec<String> = group.get("securityGroups").get("attachIDs").or_default()?;
        let image = group.get("ami").optional::<String>()?.filter(|it| it.starts_with("ami-"));
        let extra_disks = group.get("additionalVolumes").items()?;
        let mut own = NodeClass {
            images: Vec::from_iter(image.map(|id| ImageTerm::Search { term: by_id(id), owner: None })),
            subnets: placement.subnets.iter().map(|id| by_id(id.to_string())).collect(),
            security_groups: attached.into_iter().map(by_id).collect(),
            identity: identity(&group.get("iam"))?,
            disks: extra_disks.iter().map(extra_disk).collect::<Result<_, _>>()?,
            public_ip: placement.private.then_some(false),
            detailed_monitoring: group.get("enableDetailedMonitoring").or_default()?,
            tags: cluster_tags.clone(),
            ..NodeClass::default()
        };
        own.tags.extend(common::instance_tags(&group.get("tags"))?);
        own.tags.extend(group.get("instanceName").optional()?.map(|name| ("Name".to_owned(), name)));
        own.kubelet.max_pods = group.get("maxPodsPerNode").optional()?.filter(|pods| *pods > 0);
        common::read_kubelet(&group.get("kubeletExtraConfig"), &mut own.kubelet)?;
        group
            .get("launchTemplate")
            .not_honoured("give its instance type here, and the rest in an EC2NodeClass");

        let mut family = group.get("amiFamily").read(image_family)?;
        let user_data = user_data(group, &mut family)?;
        let main_disk = disk(group)?;
        Ok(Self {
            own,
            family,
            main_disk: (main_disk != Disk::default()).then_some(main_disk),
            user_data,
            tokens_required: group.get("disableIMDSv1").optional()?,
            hop_limit: group.get("disablePodIMDS").optional()?.map(|hidden| if hidden { 1 } else { 2 }),
        })
    }

    pub fn over(self, base: Option<&NodeClass>, name: ClassName) -> Result<NodeClass, String> {
        let Self { own, family, main_disk, user_data, tokens_required, hop_limit } = self;
        let mut class = NodeClass { name, ..base.cloned().unwrap_or_default() };
        if let Some(family) = family.filter(|family| *family != class.family) {
            // These three mean nothing to another operating system.
            class = NodeClass { family, images: Vec::new(), user_data: None, disks: Vec::new(), ..class };
        }
        if !own.images.is_empty() {
            class.images = own.images;
        }
        if !own.subnets.is_empty() {
            class.subnets = own.subnets;
        }
        if !user_data.is_empty() {
            let pieces: Vec<String> = class.user_data.take().into_iter().chain(user_data).collect();
            class.user_data = Some(launch::join_user_data(&class.family, &pieces)?);
        }
        if let Some(disk) = main_disk.or_else(|| class.disks.is_empty().then(Disk::default)) {
            put_main_disk(&mut class, disk);
        }
        class.disks.retain(|disk| own.disks.iter().all(|extra| extra.device != disk.device));
        class.disks.extend(own.disks);
        class.security_groups.extend(own.security_groups);
        class.identity = own.identity.or(class.identity);
        class.public_ip = own.public_ip.or(class.public_ip);
        class.detailed_monitoring |= own.detailed_monitoring;
        class.tags.extend(own.tags);
        class.metadata.tokens_required = tokens_required.unwrap_or(class.metadata.tokens_required);
        class.metadata.hop_limit = hop_limit.unwrap_or(class.metadata.hop_limit);

        let kubelet = &mut class.kubelet;
        kubelet.max_pods = own.kubelet.max_pods.or(kubelet.max_pods);
        kubelet.pods_per_core = own.kubelet.pods_per_core.or(kubelet.pods_per_core);
        kubelet.kube_reserved.extend(own.kubelet.kube_reserved);
        kubelet.system_reserved.extend(own.kubelet.system_reserved);
        kubelet.eviction_hard.extend(own.kubelet.eviction_hard);
        kubelet.other.extend(own.kubelet.other);
        Ok(class)
    }
}

fn put_main_disk(class: &mut NodeClass, given: Disk) {
    let device = if given.device.is_empty() { class.family.main_device().to_owned() } else { given.device };
    let below = class.disks.iter().find(|disk| disk.device == device).cloned().unwrap_or_default();
    class.disks = class.disks_or_default();
    class.disks.retain(|disk| disk.device != device);
    class.disks.push(Disk {
        device,
        size_gib: given.size_gib.or(below.size_gib).or(Some(DEFAULT_DISK_GIB)),
        volume_type: given.volume_type.or(below.volume_type).or(Some("gp3".to_owned())),
        iops: given.iops.or(below.iops),
        throughput: given.throughput.or(below.throughput),
        encrypted: given.encrypted.or(below.encrypted).or(Some(true)),
        kms_key: given.kms_key.or(below.kms_key),
        snapshot: below.snapshot,
        holds_pods: true,
    });
}

fn disk(field: &Field<'_>) -> Result<Disk, Problem> {
    Ok(Disk {
        device: field.get("volumeName").or_default()?,
        size_gib: field.get("volumeSize").optional()?,
        volume_type: field.get("volumeType").optional()?,
        iops: field.get("volumeIOPS").optional()?,
        throughput: field.get("volumeThroughput").optional()?,
        encrypted: field.get("volumeEncrypted").optional()?,
        kms_key: field.get("volumeKmsKeyID").optional()?,
        ..Disk::default()
    })
}

fn extra_disk(field: &Field<'_>) -> Result<Disk, Problem> {
    let given = disk(field)?;
    let snapshot = field.get("snapshotID").optional()?;
    let size_gib = given.size_gib.or(snapshot.is_none().then_some(DEFAULT_DISK_GIB));
    Ok(Disk { device: field.get("volumeName").required()?, size_gib, snapshot, ..given })
}

fn identity(iam: &Field<'_>) -> Result<Option<NodeIdentity>, Problem> {
    let name = |key| iam.get(key).read(|arn| Ok(arn.rsplit('/').next().unwrap_or(arn).to_owned()));
    let (profile, role) = (name("instanceProfileARN")?, name("instanceRoleARN")?);
    let role = role.or(name("instanceRoleName")?);
    Ok(profile.map(NodeIdentity::InstanceProfile).or(role.map(NodeIdentity::Role)))
}

fn image_family(name: &str) -> Result<ImageFamily, String> {
    match name.to_lowercase().as_str() {
        "amazonlinux2023" => Ok(ImageFamily::Al2023),
        "bottlerocket" => Ok(ImageFamily::Bottlerocket),
        other if other.starts_with("windows") => Ok(ImageFamily::Unsupported(WINDOWS.to_owned())),
        other
            if other == "amazonlinux2"
                || other.starts_with("ubuntu")
                || other.starts_with("bottlerocket") =>
        {
            Ok(ImageFamily::Unsupported(name.to_owned()))
        }
        _ => Err(format!(
            "unknown family `{name}`; {}",
            suggestion(name, &["AmazonLinux2023", "Bottlerocket"])
        )),
    }
}

fn user_data(group: &Field<'_>, family: &mut Option<ImageFamily>) -> Result<Vec<String>, Problem> {
    let (commands, bootstrap) = (group.get("preBootstrapCommands"), group.get("overrideBootstrapCommand"));
    let bottlerocket = group.get("bottlerocket");
    if *family == Some(ImageFamily::Bottlerocket) {
        [commands, bootstrap].iter().for_each(|it| it.not_honoured("Bottlerocket runs no scripts"));
        let pieces = bottlerocket_settings(&bottlerocket)?;
        common::warn_of_overridden(&bottlerocket, &ImageFamily::Bottlerocket, &pieces.concat());
        return Ok(pieces);
    }
    bottlerocket.not_honoured("it needs amiFamily: Bottlerocket");
    let mut pieces = Vec::new();
    for command in commands.items()? {
        pieces.extend(command.verbatim()?.map(|text| format!("#!/bin/bash\n{text}\n")));
    }
    if let Some(text) = bootstrap.verbatim()? {
        // Only Amazon Linux 2 has this script.
        if text.contains("/etc/eks/bootstrap.sh") {
            family.get_or_insert_with(|| ImageFamily::Unsupported("AmazonLinux2".to_owned()));
        }
        common::warn_of_overridden(&bootstrap, &family.clone().unwrap_or_default(), &text);
        pieces.push(text);
    }
    Ok(pieces)
}

fn bottlerocket_settings(field: &Field<'_>) -> Result<Vec<String>, Problem> {
    let admin = field.get("enableAdminContainer").optional::<bool>()?;
    let admin = admin.map(|enabled| serde_json::json!({"host-containers": {"admin": {"enabled": enabled}}}));
    let settings = field.get("settings");
    let as_toml =
        |it| toml::to_string(&serde_json::json!({"settings": it})).map_err(|error| error.to_string());
    admin.into_iter().chain(settings.optional()?).map(|it| settings.check(as_toml(it))).collect()
}
