//! What a node group says of its machines, to be laid over a node class that gives the rest.

use spotlevel_core::{
    launch,
    model::{ClassName, ImageFamily, ImageTerm, NodeClass, ResourceTerm, Tags},
};

use super::{disks::Disks, iam, network::Placement};
use crate::{
    WINDOWS, common,
    error::{Problem, suggestion},
    karpenter::WrittenClass,
    limits::MOST_PODS_PER_NODE,
    unhonoured,
    yaml::Field,
};

/// eksctl's default. With one hop fewer, pods cannot get the node's credentials.
const HOPS_TO_PODS: u32 = 2;

pub struct ClassOverlay {
    /// Holds only what the group gives.
    own: NodeClass,
    family: Option<ImageFamily>,
    disks: Disks,
    user_data: Vec<String>,
    tokens_required: Option<bool>,
    hop_limit: Option<u32>,
    only_own_security_groups: bool,
}

impl ClassOverlay {
    pub fn read(
        group: &Field<'_>,
        cluster: Option<&str>,
        cluster_tags: &Tags,
        placement: Placement,
    ) -> Result<Self, Problem> {
        let mut family = group
            .get("amiFamily")
            .text()?
            .map(|name| group.get("amiFamily").check(image_family(&name)))
            .transpose()?;
        let user_data = user_data(group, &mut family)?;
        let (security_groups, only_own_security_groups) = security_groups(&group.get("securityGroups"))?;
        let mut own = NodeClass {
            images: Vec::from_iter(image(group)?),
            subnets: placement.subnets.iter().map(|id| by_id(id.to_string())).collect(),
            security_groups,
            identity: iam::identity(&group.get("iam"))?,
            public_ip: placement.private.then_some(false),
            detailed_monitoring: group.get("enableDetailedMonitoring").or_default()?,
            tags: cluster_tags.clone(),
            ..NodeClass::default()
        };
        own.tags.extend(common::instance_tags(&group.get("tags"))?);
        own.tags.extend(instance_name(group, cluster)?.map(|name| ("Name".to_owned(), name)));
        own.kubelet.max_pods =
            group.get("maxPodsPerNode").count(MOST_PODS_PER_NODE)?.filter(|pods| *pods > 0);
        own.kubelet
            .other
            .extend(group.get("clusterDNS").text()?.map(|it| ("clusterDNS".to_owned(), [it].into())));
        common::read_kubelet(&group.get("kubeletExtraConfig"), &mut own.kubelet)?;
        if group.get("containerRuntime").text()?.is_some_and(|it| it != "containerd") {
            group.get("containerRuntime").not_honoured(&unhonoured::OTHER_RUNTIME);
        }

        let hidden_from_pods = group.get("disablePodIMDS").optional::<bool>()?;
        let tokens_required = group.get("disableIMDSv1").optional()?;
        Ok(Self {
            own,
            family,
            disks: Disks::read(group)?,
            user_data,
            // The hop limit binds only requests for a token.
            tokens_required: hidden_from_pods.filter(|hidden| *hidden).or(tokens_required),
            hop_limit: hidden_from_pods.map(|hidden| if hidden { 1 } else { HOPS_TO_PODS }),
            only_own_security_groups,
        })
    }

    /// What the author of the group or of the class may not expect of the two together.
    pub fn surprises(&self, WrittenClass { class, sets_hop_limit, .. }: &WrittenClass) -> Vec<String> {
        let name = &class.name;
        let pinned = class.images.iter().any(|it| !matches!(it, ImageTerm::Alias { release: None, .. }));
        let mut found = Vec::new();
        if self.family.as_ref().is_some_and(|it| *it != class.family)
            && (pinned || class.user_data.is_some() || !class.disks.is_empty())
        {
            found.push(format!(
                "is of another family than node class `{name}`, so it gets none of that class's images, user data and disks"
            ));
        }
        if *sets_hop_limit && class.metadata.hop_limit < HOPS_TO_PODS && self.hop_limit.is_none() {
            found.push(format!(
                "takes a hop limit of 1 from node class `{name}`, so unlike in eksctl its pods cannot use the node's role; set disablePodIMDS to choose"
            ));
        }
        found
    }

    pub fn over(self, base: Option<&WrittenClass>, name: ClassName) -> Result<NodeClass, String> {
        let Self { own, family, disks, user_data, tokens_required, hop_limit, only_own_security_groups } =
            self;
        let mut class = NodeClass { name, ..base.map(|it| it.class.clone()).unwrap_or_default() };
        let hop_limit = hop_limit.or(base.is_none_or(|it| !it.sets_hop_limit).then_some(HOPS_TO_PODS));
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
        disks.lay_over(&mut class);
        if only_own_security_groups {
            class.security_groups.clear();
        }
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

fn by_id(id: String) -> ResourceTerm {
    ResourceTerm { id: Some(id), ..ResourceTerm::default() }
}

/// Also says whether they are the only ones. Otherwise the class's stand in for those that eksctl makes.
fn security_groups(field: &Field<'_>) -> Result<(Vec<ResourceTerm>, bool), Problem> {
    let attached: Vec<String> = field.get("attachIDs").or_default()?;
    let declined = |key| Ok(field.get(key).optional()? == Some(false));
    let (no_shared, no_local) = (declined("withShared")?, declined("withLocal")?);
    let only_attached = no_shared && no_local && !attached.is_empty();
    if no_shared && !only_attached {
        let row = unhonoured::WITHOUT_SHARED_GROUP;
        field.get("withShared").report(&row, row.note);
    }
    Ok((attached.into_iter().map(by_id).collect(), only_attached))
}

fn instance_name(group: &Field<'_>, cluster: Option<&str>) -> Result<Option<String>, Problem> {
    let name = group.get("instanceName").text()?;
    let Some(prefix) = group.get("instancePrefix").text()? else { return Ok(name) };
    let usual = format!("{}-{}-Node", cluster.unwrap_or_default(), group.get("name").required::<String>()?);
    Ok(Some(format!("{prefix}-{}", name.unwrap_or(usual))))
}

/// `None` leaves the choice to the class, or to the family.
fn image(group: &Field<'_>) -> Result<Option<ImageTerm>, Problem> {
    let (ami, release) = (group.get("ami"), group.get("releaseVersion").text()?);
    let text = ami.text()?.unwrap_or_default();
    if let Some(parameter) = text.trim_matches(['{', '}']).strip_prefix("resolve:ssm:") {
        return Ok(Some(ImageTerm::SsmParameter(parameter.to_owned())));
    }
    if text.starts_with("ami-") {
        return Ok(Some(ImageTerm::Search { term: by_id(text), owner: None }));
    }
    if !["", "auto", "auto-ssm", "static"].contains(&text.as_str()) {
        ami.report(&unhonoured::OTHER_IMAGE, unhonoured::OTHER_IMAGE.note);
    }
    // Amazon Linux's are like 1.34.1-20251007, and Bottlerocket's like 1.47.0-6154605b.
    let is_date = |it: &str| it.len() == 8 && it.starts_with("20") && it.parse::<u32>().is_ok();
    Ok(release
        .map(|text| match text.split_once('-') {
            Some((_, date)) if is_date(date) => format!("v{date}"),
            Some((version, _)) => format!("v{version}"),
            None => text,
        })
        .map(|release| ImageTerm::Alias { release: Some(release), family: None }))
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
        [commands, bootstrap].iter().for_each(|it| it.not_honoured(&unhonoured::BOTTLEROCKET_SCRIPT));
        let pieces = bottlerocket_settings(&bottlerocket)?;
        common::report_own_taints(&bottlerocket, &ImageFamily::Bottlerocket, &pieces.join("\n"));
        return Ok(pieces);
    }
    bottlerocket.not_honoured(&unhonoured::STRAY_BOTTLEROCKET);
    let mut pieces = Vec::new();
    for command in commands.items()? {
        pieces.extend(command.verbatim()?.map(|text| format!("#!/bin/bash\n{text}\n")));
    }
    if let Some(text) = bootstrap.verbatim()? {
        // Only Amazon Linux 2 has this script.
        if text.contains("/etc/eks/bootstrap.sh") {
            family.get_or_insert_with(|| ImageFamily::Unsupported("AmazonLinux2".to_owned()));
        }
        common::report_own_taints(&bootstrap, &family.clone().unwrap_or_default(), &text);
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
