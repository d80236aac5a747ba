//! Launch templates, named after their content so that none is ever created twice.

use aws_sdk_ec2::{
    operation::create_launch_template::builders::CreateLaunchTemplateFluentBuilder,
    types::{
        Filter, LaunchTemplateBlockDeviceMappingRequest, LaunchTemplateEbsBlockDeviceRequest,
        LaunchTemplateIamInstanceProfileSpecificationRequest, LaunchTemplateInstanceMetadataOptionsRequest,
        LaunchTemplateInstanceMetadataTagsState, LaunchTemplateInstanceNetworkInterfaceSpecificationRequest,
        LaunchTemplateTagSpecificationRequest, LaunchTemplatesMonitoringRequest, RequestLaunchTemplateData,
        ResourceType, ShutdownBehavior, builders::RequestLaunchTemplateDataBuilder,
    },
};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use spotlevel_core::model::{
    CapacityType, ClusterName, Disk, LaunchTemplate, MetadataOptions, TemplateName,
    tags::{CLUSTER_TAG, POOL_TAG},
};
use spotlevel_engine::cloud::{
    CloudError, CloudResult, FOREIGN_TEMPLATE, FleetRequest, NO_ANSWER, StoredTemplate,
};

use super::{Aws, clients::signed, error::During, paging::all_pages, tags};

pub(super) const CREATE: &str = "ec2:CreateLaunchTemplate";
pub(super) const DELETE: &str = "ec2:DeleteLaunchTemplate";

/// Creates the fleet's template unless it is believed to exist.
pub(super) async fn ensure(aws: &Aws, fleet: &FleetRequest) -> CloudResult<()> {
    let name = fleet.template_name();
    if aws.known_templates.lock().await.contains(&name) {
        return Ok(());
    }
    match creation(aws, fleet).send().await.during(CREATE) {
        Err(error) if error.code.starts_with("InvalidLaunchTemplateName.AlreadyExists") => {
            require_own(aws, &name, &fleet.template.cluster).await?
        }
        outcome => drop(outcome?),
    }
    aws.known_templates.lock().await.insert(name);
    Ok(())
}

/// Anyone can work a name out and take it first, with an image and user data of their own.
async fn require_own(aws: &Aws, name: &TemplateName, cluster: &ClusterName) -> CloudResult<()> {
    let (code, problem) = match named(aws, name).await? {
        Some(found) if found.maker.as_ref() == Some(cluster) => return Ok(()),
        Some(_) => (FOREIGN_TEMPLATE, format!("lacks the tag {CLUSTER_TAG}={cluster}, so it is not used")),
        // Another fleet has just created it.
        None if aws.known_templates.lock().await.contains(name) => return Ok(()),
        None => (NO_ANSWER, "is not listed yet".to_owned()),
    };
    Err(CloudError::new(CREATE, code, format!("launch template {name} exists but {problem}")))
}

/// Says whether it was believed to exist.
pub(super) async fn forget(aws: &Aws, name: &TemplateName) -> bool {
    aws.known_templates.lock().await.remove(name)
}

/// Leaves alone one that spotlevel did not make.
pub(super) async fn delete(aws: &Aws, name: &TemplateName) -> CloudResult<()> {
    if !forget(aws, name).await && named(aws, name).await?.is_none_or(|found| found.maker.is_none()) {
        return Ok(());
    }
    match aws.ec2.delete_launch_template().launch_template_name(name.as_str()).send().await.during(DELETE) {
        Err(error) if !error.is_unknown_template() => Err(error),
        _ => Ok(()),
    }
}

pub(super) async fn list(aws: &Aws, cluster: &ClusterName) -> CloudResult<Vec<StoredTemplate>> {
    let tagged = matching(aws, tags::tag_filter(CLUSTER_TAG, cluster.as_str())).await?;
    // The filter reads wildcards, and what is listed here gets deleted.
    Ok(tagged.into_iter().filter(|it| it.maker.as_ref() == Some(cluster)).map(|it| it.template).collect())
}

struct Found {
    template: StoredTemplate,
    /// The cluster whose spotlevel made it. The tag alone does not show that, since people copy tags.
    maker: Option<ClusterName>,
}

async fn named(aws: &Aws, name: &TemplateName) -> CloudResult<Option<Found>> {
    let found = matching(aws, tags::filter("launch-template-name", name.as_str())).await?;
    Ok(found.into_iter().find(|it| it.template.name == *name))
}

async fn matching(aws: &Aws, filter: Filter) -> CloudResult<Vec<Found>> {
    let request = aws.ec2.describe_launch_templates().filters(filter).max_results(200);
    let found = |it: &aws_sdk_ec2::types::LaunchTemplate| {
        let (name, tags) = (it.launch_template_name()?, tags::read(it.tags()));
        let template = StoredTemplate {
            name: name.into(),
            pool: tags.get(POOL_TAG).map(|pool| pool.as_str().into()),
            created: Timestamp::from_nanosecond(it.create_time()?.as_nanos()).ok()?,
        };
        let maker = tags.get(CLUSTER_TAG).filter(|_| LaunchTemplate::is_own_name(name));
        Some(Found { template, maker: maker.map(|cluster| cluster.as_str().into()) })
    };
    all_pages(
        "ec2:DescribeLaunchTemplates",
        |token| request.clone().set_next_token(token).send(),
        |page| (page.launch_templates().iter().filter_map(found).collect(), page.next_token),
    )
    .await
}

pub(super) fn creation(aws: &Aws, fleet: &FleetRequest) -> CreateLaunchTemplateFluentBuilder {
    let tagged = tags::specification(ResourceType::LaunchTemplate, &fleet.template_tags());
    // A fleet cannot tag its Spot requests, and an on-demand launch has none to tag.
    let spot_requests = (fleet.capacity_type == CapacityType::Spot).then(|| {
        let requests = LaunchTemplateTagSpecificationRequest::builder().set_tags(tagged.tags.clone());
        vec![requests.resource_type(ResourceType::SpotInstancesRequest).build()]
    });
    aws.ec2
        .create_launch_template()
        .launch_template_name(fleet.template_name().as_str())
        .launch_template_data(data(&fleet.template).set_tag_specifications(spot_requests).build())
        .tag_specifications(tagged)
}

fn data(template: &LaunchTemplate) -> RequestLaunchTemplateDataBuilder {
    let data = RequestLaunchTemplateData::builder()
        .image_id(template.image.as_str())
        .set_user_data((!template.user_data.is_empty()).then(|| STANDARD.encode(&template.user_data)))
        // The default is to stop, which would leave a probe's disk behind when it powers itself off.
        .instance_initiated_shutdown_behavior(ShutdownBehavior::Terminate)
        .set_iam_instance_profile(template.instance_profile.as_deref().map(instance_profile))
        .metadata_options(metadata_options(&template.metadata))
        .monitoring(
            LaunchTemplatesMonitoringRequest::builder().enabled(template.detailed_monitoring).build(),
        );
    let data = template.disks.iter().fold(data, |data, disk| data.block_device_mappings(block_device(disk)));
    let groups: Vec<_> = template.security_groups.iter().map(ToString::to_string).collect();
    let groups = Some(groups).filter(|groups| !groups.is_empty());
    let has_efa = template.efa_interfaces > 0;
    if template.public_ip.is_none() && !template.ipv6 && !has_efa {
        return data.set_security_group_ids(groups);
    }
    // Only an interface can ask for these, and then the groups must be on it too.
    let interface = |card: i32| {
        let has_ipv6 = template.ipv6 && card == 0;
        LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
            .set_network_card_index(has_efa.then_some(card))
            .set_interface_type(has_efa.then(|| "efa".to_owned()))
            // Device 0 is the primary interface's alone.
            .device_index(card.min(1))
            .set_associate_public_ip_address(template.public_ip.filter(|_| card == 0))
            .set_ipv6_address_count(has_ipv6.then_some(1))
            .set_primary_ipv6(has_ipv6.then_some(true))
            .delete_on_termination(true)
            .set_groups(groups.clone())
            .build()
    };
    data.set_network_interfaces(Some((0..signed(template.efa_interfaces.max(1))).map(interface).collect()))
}

fn instance_profile(name_or_arn: &str) -> LaunchTemplateIamInstanceProfileSpecificationRequest {
    let profile = LaunchTemplateIamInstanceProfileSpecificationRequest::builder();
    if name_or_arn.starts_with("arn:") { profile.arn(name_or_arn) } else { profile.name(name_or_arn) }.build()
}

fn metadata_options(options: &MetadataOptions) -> LaunchTemplateInstanceMetadataOptionsRequest {
    let switch = |on| if on { "enabled" } else { "disabled" };
    LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .http_endpoint(switch(options.endpoint_enabled).into())
        // It is off by default, and the isolated regions refuse the parameter.
        .set_http_protocol_ipv6(options.ipv6_enabled.then(|| switch(true).into()))
        // An account can turn this on by default, and EC2 then refuses tag keys that hold a `/`.
        .instance_metadata_tags(LaunchTemplateInstanceMetadataTagsState::Disabled)
        .http_tokens(if options.tokens_required { "required" } else { "optional" }.into())
        .http_put_response_hop_limit(signed(options.hop_limit))
        .build()
}

fn block_device(disk: &Disk) -> LaunchTemplateBlockDeviceMappingRequest {
    let volume = LaunchTemplateEbsBlockDeviceRequest::builder()
        .delete_on_termination(!disk.outlives_instance)
        .set_volume_size(disk.size_gib.map(signed))
        .set_volume_type(disk.volume_type.as_deref().map(Into::into))
        .set_iops(disk.iops.map(signed))
        .set_throughput(disk.throughput.map(signed))
        .set_encrypted(disk.encrypted)
        .set_kms_key_id(disk.kms_key.clone())
        .set_snapshot_id(disk.snapshot.clone());
    LaunchTemplateBlockDeviceMappingRequest::builder().device_name(&disk.device).ebs(volume.build()).build()
}
