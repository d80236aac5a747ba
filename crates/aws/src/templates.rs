//! Launch templates, named after their content so that none is ever created twice.

use aws_sdk_ec2::{
    operation::create_launch_template::builders::CreateLaunchTemplateFluentBuilder,
    types::{
        LaunchTemplateBlockDeviceMappingRequest, LaunchTemplateEbsBlockDeviceRequest,
        LaunchTemplateIamInstanceProfileSpecificationRequest, LaunchTemplateInstanceMetadataOptionsRequest,
        LaunchTemplateInstanceNetworkInterfaceSpecificationRequest, LaunchTemplatesMonitoringRequest,
        RequestLaunchTemplateData, ResourceType, ShutdownBehavior,
    },
};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use spotlevel_core::model::{
    ClusterName, Disk, LaunchTemplate, MetadataOptions, Tags, TemplateName,
    tags::{CLUSTER_TAG, POOL_TAG},
};
use spotlevel_engine::cloud::{CloudResult, StoredTemplate};

use super::{Aws, clients::signed, error::During, paging::all_pages, tags};

pub(super) const CREATE: &str = "ec2:CreateLaunchTemplate";
pub(super) const DELETE: &str = "ec2:DeleteLaunchTemplate";

/// Creates the template unless it is believed to exist.
pub(super) async fn ensure(aws: &Aws, template: &LaunchTemplate) -> CloudResult<()> {
    let name = template.name();
    if aws.known_templates.lock().await.contains(&name) {
        return Ok(());
    }
    match creation(aws, template).send().await.during(CREATE) {
        Err(error) if !error.code.starts_with("InvalidLaunchTemplateName.AlreadyExists") => Err(error),
        _ => {
            aws.known_templates.lock().await.insert(name);
            Ok(())
        }
    }
}

pub(super) async fn forget(aws: &Aws, name: &TemplateName) {
    aws.known_templates.lock().await.remove(name);
}

pub(super) async fn delete(aws: &Aws, name: &TemplateName) -> CloudResult<()> {
    forget(aws, name).await;
    match aws.ec2.delete_launch_template().launch_template_name(name.as_str()).send().await.during(DELETE) {
        Err(error) if !error.is_unknown_template() => Err(error),
        _ => Ok(()),
    }
}

pub(super) async fn list(aws: &Aws, cluster: &ClusterName) -> CloudResult<Vec<StoredTemplate>> {
    let owned = tags::tag_filter(CLUSTER_TAG, cluster.as_str());
    let request = aws.ec2.describe_launch_templates().filters(owned).max_results(200);
    let stored = |it: &aws_sdk_ec2::types::LaunchTemplate| {
        let tags = tags::read(it.tags());
        // The filter reads wildcards, and what is listed here gets deleted.
        tags.get(CLUSTER_TAG).filter(|owner| *owner == cluster.as_str())?;
        Some(StoredTemplate {
            name: it.launch_template_name()?.into(),
            pool: tags.get(POOL_TAG).map(|pool| pool.as_str().into()),
            created: Timestamp::from_nanosecond(it.create_time()?.as_nanos()).ok()?,
        })
    };
    all_pages(
        "ec2:DescribeLaunchTemplates",
        |token| request.clone().set_next_token(token).send(),
        |page| (page.launch_templates().iter().filter_map(stored).collect(), page.next_token),
    )
    .await
}

pub(super) fn creation(aws: &Aws, template: &LaunchTemplate) -> CreateLaunchTemplateFluentBuilder {
    let mut owner = Tags::from([(CLUSTER_TAG.to_owned(), template.cluster.to_string())]);
    owner.extend(template.pool.iter().map(|pool| (POOL_TAG.to_owned(), pool.to_string())));
    aws.ec2
        .create_launch_template()
        .launch_template_name(template.name().as_str())
        .launch_template_data(data(template))
        .tag_specifications(tags::specification(ResourceType::LaunchTemplate, &owner))
}

fn data(template: &LaunchTemplate) -> RequestLaunchTemplateData {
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
    if template.public_ip.is_none() && template.efa_interfaces == 0 {
        return data.set_security_group_ids(groups).build();
    }
    // Only an interface can say so, and then the groups must be on it too.
    let interface = |card: i32| {
        LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
            .set_network_card_index((template.efa_interfaces > 0).then_some(card))
            .set_interface_type((template.efa_interfaces > 0).then(|| "efa".to_owned()))
            // Device 0 is the primary interface's alone.
            .device_index(card.min(1))
            .set_associate_public_ip_address(template.public_ip.filter(|_| card == 0))
            .delete_on_termination(true)
            .set_groups(groups.clone())
            .build()
    };
    data.set_network_interfaces(Some((0..signed(template.efa_interfaces.max(1))).map(interface).collect()))
        .build()
}

fn instance_profile(name_or_arn: &str) -> LaunchTemplateIamInstanceProfileSpecificationRequest {
    let profile = LaunchTemplateIamInstanceProfileSpecificationRequest::builder();
    if name_or_arn.starts_with("arn:") { profile.arn(name_or_arn) } else { profile.name(name_or_arn) }.build()
}

fn metadata_options(options: &MetadataOptions) -> LaunchTemplateInstanceMetadataOptionsRequest {
    let switch = |on| if on { "enabled" } else { "disabled" };
    LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .http_endpoint(switch(options.endpoint_enabled).into())
        .http_protocol_ipv6(switch(options.ipv6_enabled).into())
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
