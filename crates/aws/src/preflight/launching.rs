//! Dry runs of the calls that start and end instances, with the tags and resources of the real ones.

use aws_sdk_ec2::{
    operation::run_instances::builders::RunInstancesFluentBuilder,
    types::{
        BlockDeviceMapping, EbsBlockDevice, HttpTokensState, IamInstanceProfileSpecification,
        InstanceMetadataOptionsRequest, InstanceMetadataTagsState, ResourceType,
    },
};
use spotlevel_core::model::{Arch, CapacityType, ClusterName, LaunchTemplate, NodeClass, ResolvedClass};
use spotlevel_engine::cloud::{
    Cloud, FleetRequest, InstanceFilter, InstanceState, Ownership, Purpose, Verdict,
};

use super::findings::{Findings, LAUNCHING, PROVISIONING, judge_dry_run};
use crate::{Aws, error::During, fleet, instances, tags, templates};

const RUN: &str = "ec2:RunInstances";
const TAG: &str = "ec2:CreateTags";
const PASS_ROLE: &str = "iam:PassRole";
const NO_INSTANCE: &str = "i-00000000000000000";
const NO_TEMPLATE: &str = "spotlevel-preflight";

pub async fn starting(
    aws: &Aws,
    cluster: &ClusterName,
    class: &NodeClass,
    resolved: &ResolvedClass,
    findings: &mut Findings,
) {
    let Some(request) = trial_fleet(cluster, class, resolved) else {
        for action in [templates::CREATE, fleet::CREATE, RUN, TAG] {
            let why = format!("node class `{}` has no subnet and image to try it with", class.name);
            findings.of(LAUNCHING).record(action, Verdict::Unproven, Some(why));
        }
        return;
    };
    let template = templates::creation(aws, &request).dry_run(true);
    findings.of(LAUNCHING).dry_run(template.send().await, templates::CREATE);
    let stored = aws.templates(cluster).await.unwrap_or_default();
    let fleet = fleet::creation(aws, &request, stored.first().map_or(NO_TEMPLATE, |it| it.name.as_str()));
    findings.of(LAUNCHING).dry_run_on(!stored.is_empty(), fleet.dry_run(true).send().await, fleet::CREATE);

    // A fleet runs and tags its instances with the caller's rights, but its dry run does not look that far.
    let run = one_instance(aws, &request, &resolved.images[0].root_device);
    let (verdict, detail) = judge_dry_run(run.clone().send().await.during(RUN));
    let tagging_denied = verdict == Verdict::Missing && detail.as_ref().is_some_and(|it| it.contains(TAG));
    let (judged, hidden) = if tagging_denied { (TAG, RUN) } else { (RUN, TAG) };
    findings.of(LAUNCHING).record(judged, verdict, detail);
    let blocked = (verdict != Verdict::Allowed).then(|| format!("it can be tried only with {judged}"));
    findings.of(LAUNCHING).record(hidden, verdict.min(Verdict::Unproven), blocked.clone());
    match (&resolved.instance_profile, blocked) {
        (None, _) => {}
        (Some(profile), None) => {
            let specification = IamInstanceProfileSpecification::builder();
            let specification = if profile.starts_with("arn:") {
                specification.arn(profile)
            } else {
                specification.name(profile)
            };
            let with_role = run.iam_instance_profile(specification.build());
            findings.of(PROVISIONING).dry_run(with_role.send().await, PASS_ROLE);
        }
        (Some(_), blocked) => {
            findings.of(PROVISIONING).record(PASS_ROLE, Verdict::Unproven, blocked);
        }
    }
}

fn trial_fleet(cluster: &ClusterName, class: &NodeClass, resolved: &ResolvedClass) -> Option<FleetRequest> {
    let (subnet, image) = (resolved.subnets.first()?, resolved.images.first()?);
    let purpose = if class.identity.is_some() { Purpose::Node } else { Purpose::Probe };
    Some(FleetRequest {
        token: "preflight".into(),
        template: LaunchTemplate {
            cluster: cluster.clone(),
            image: image.id.clone(),
            security_groups: resolved.security_groups.clone(),
            ..LaunchTemplate::default()
        },
        zone: subnet.zone.clone(),
        subnet: subnet.id.clone(),
        capacity_type: CapacityType::Spot,
        types: vec![if image.arch == Arch::Arm64 { "t4g.small" } else { "t3.small" }.into()],
        count: 1,
        ownership: Ownership {
            cluster: cluster.clone(),
            cluster_uid: None,
            purpose,
            pool: None,
            intent: None,
            deadline: None,
        },
        tags: class.tags.clone(),
    })
}

/// With an encrypted disk and IMDSv2, as real launches have by default and many organisations demand.
fn one_instance(aws: &Aws, request: &FleetRequest, root_device: &str) -> RunInstancesFluentBuilder {
    let all_tags = fleet::all_tags(request);
    let created = [ResourceType::Instance, ResourceType::Volume, ResourceType::NetworkInterface];
    let disk = BlockDeviceMapping::builder().device_name(root_device);
    let metadata = InstanceMetadataOptionsRequest::builder()
        .http_tokens(HttpTokensState::Required)
        .instance_metadata_tags(InstanceMetadataTagsState::Disabled);
    let run = aws
        .ec2
        .run_instances()
        .dry_run(true)
        .min_count(1)
        .max_count(1)
        .image_id(request.template.image.as_str())
        .set_instance_type(request.types.first().map(|name| name.as_str().into()))
        .subnet_id(request.subnet.as_str())
        .block_device_mappings(disk.ebs(EbsBlockDevice::builder().encrypted(true).build()).build())
        .metadata_options(metadata.build())
        .set_tag_specifications(Some(created.map(|kind| tags::specification(kind, &all_tags)).into()));
    request.template.security_groups.iter().fold(run, |run, group| run.security_group_ids(group.as_str()))
}

/// On one of the cluster's own instances and templates where there is one, since only that settles it.
pub async fn ending(aws: &Aws, cluster: &ClusterName, reads_consoles: bool, findings: &mut Findings) {
    let listed = aws.instances(&InstanceFilter::OwnedBy(cluster.clone())).await;
    let listed = findings.of(LAUNCHING).read("ec2:DescribeInstances", listed).unwrap_or_default();
    let own = listed.iter().min_by_key(|it| it.state != InstanceState::Live).map(|it| it.id.as_str());
    let id = own.unwrap_or(NO_INSTANCE);
    let terminated = aws.ec2.terminate_instances().dry_run(true).instance_ids(id).send().await;
    findings.of(LAUNCHING).dry_run_on(own.is_some(), terminated, instances::TERMINATE);
    if reads_consoles {
        let console = aws.ec2.get_console_output().dry_run(true).instance_id(id).send().await;
        findings.of("benchmarks").dry_run_on(own.is_some(), console, instances::READ_CONSOLE);
    }

    let stored = findings.of(LAUNCHING).read("ec2:DescribeLaunchTemplates", aws.templates(cluster).await);
    let own = stored.iter().flatten().next().map(|it| it.name.as_str());
    let deletion =
        aws.ec2.delete_launch_template().dry_run(true).launch_template_name(own.unwrap_or(NO_TEMPLATE));
    findings.of(LAUNCHING).dry_run_on(own.is_some(), deletion.send().await, templates::DELETE);
}
