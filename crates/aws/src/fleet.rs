//! Instant fleets: one attempt, in one zone, with everything tagged as it is created.

use std::time::Duration;

use aws_sdk_ec2::{
    operation::create_fleet::{CreateFleetOutput, builders::CreateFleetFluentBuilder},
    types::{
        CreateFleetError, DefaultTargetCapacityType, FleetLaunchTemplateConfigRequest,
        FleetLaunchTemplateOverridesRequest, FleetLaunchTemplateSpecificationRequest,
        FleetOnDemandAllocationStrategy, FleetType, LaunchTemplateAndOverridesResponse,
        OnDemandOptionsRequest, ResourceType, SpotAllocationStrategy, SpotOptionsRequest,
        TargetCapacitySpecificationRequest,
    },
};
use spotlevel_core::model::{CapacityType, Tags, TypeName};
use spotlevel_engine::cloud::{CloudError, CloudResult, FleetReply, FleetRequest, Purpose, Refusal};

use super::{
    Aws,
    clients::signed,
    error::{During, unreadable},
    tags, templates,
};

pub(super) const CREATE: &str = "ec2:CreateFleet";
const CREATED: [ResourceType; 4] =
    [ResourceType::Fleet, ResourceType::Instance, ResourceType::Volume, ResourceType::NetworkInterface];
/// Time for a new template to become visible to a fleet.
const TEMPLATE_SETTLING: Duration = Duration::from_secs(1);

pub(super) async fn launch(aws: &Aws, request: &FleetRequest) -> CloudResult<FleetReply> {
    templates::ensure(aws, request).await?;
    let reply = match attempt(aws, request).await {
        Err(error) if error.is_unknown_template() => {
            templates::forget(aws, &request.template_name()).await;
            templates::ensure(aws, request).await?;
            tokio::time::sleep(TEMPLATE_SETTLING).await;
            attempt(aws, request).await?
        }
        outcome => outcome?,
    };
    // This reply has used up the token, so the retry is the caller's.
    if reply.refused.iter().any(|refusal| refusal.error.is_unknown_template()) {
        templates::forget(aws, &request.template_name()).await;
    }
    Ok(reply)
}

async fn attempt(aws: &Aws, request: &FleetRequest) -> CloudResult<FleetReply> {
    let fleet = creation(aws, request, request.template_name().as_str());
    read(&Box::pin(fleet.send()).await.during(CREATE)?)
}

pub(super) fn creation(aws: &Aws, request: &FleetRequest, template_name: &str) -> CreateFleetFluentBuilder {
    // Only the first version is sure to hold what the name stands for.
    let template =
        FleetLaunchTemplateSpecificationRequest::builder().launch_template_name(template_name).version("1");
    let choices = request.types.iter().zip(0_u32..).map(|(name, rank)| {
        FleetLaunchTemplateOverridesRequest::builder()
            .instance_type(name.as_str().into())
            .subnet_id(request.subnet.as_str())
            .availability_zone(request.zone.as_str())
            .priority(rank.into())
            .build()
    });
    let config = FleetLaunchTemplateConfigRequest::builder()
        .launch_template_specification(template.build())
        .set_overrides(Some(choices.collect()));
    let target = TargetCapacitySpecificationRequest::builder()
        .total_target_capacity(signed(request.count))
        .default_target_capacity_type(DefaultTargetCapacityType::from(request.capacity_type.as_str()));
    let all_tags = all_tags(request);
    let fleet = aws
        .fleets
        .create_fleet()
        // The default type would go on replacing instances for ever.
        .r#type(FleetType::Instant)
        .client_token(request.token.as_str())
        .launch_template_configs(config.build())
        .target_capacity_specification(target.build())
        .set_tag_specifications(Some(CREATED.map(|kind| tags::specification(kind, &all_tags)).into()));
    // These are the only strategies that heed our order.
    match request.capacity_type {
        CapacityType::Spot => {
            let strategy = SpotAllocationStrategy::CapacityOptimizedPrioritized;
            fleet.spot_options(SpotOptionsRequest::builder().allocation_strategy(strategy).build())
        }
        CapacityType::OnDemand => {
            let strategy = FleetOnDemandAllocationStrategy::Prioritized;
            fleet.on_demand_options(OnDemandOptionsRequest::builder().allocation_strategy(strategy).build())
        }
    }
}

pub(super) fn all_tags(request: &FleetRequest) -> Tags {
    let owner = &request.ownership;
    let job = owner.pool.as_ref().map_or(owner.purpose.as_str(), |pool| pool.as_str());
    let mut tags = Tags::from([("Name".to_owned(), format!("spotlevel/{}/{job}", owner.cluster))]);
    if owner.purpose == Purpose::Node {
        // The cloud controller knows a cluster's instances by this.
        tags.insert(format!("kubernetes.io/cluster/{}", owner.cluster), "owned".to_owned());
    }
    tags.extend(request.template_tags());
    tags.extend(owner.to_tags());
    tags
}

fn read(output: &CreateFleetOutput) -> CloudResult<FleetReply> {
    let mut launched = Vec::new();
    for group in output.instances() {
        let name = group.instance_type().map(|it| TypeName::from(it.as_str()));
        let name = name.or_else(|| chosen_type(group.launch_template_and_overrides()));
        for id in group.instance_ids() {
            let name = name.clone().ok_or_else(|| unreadable(CREATE, "an instance has no type"))?;
            launched.push((id.as_str().into(), name));
        }
    }
    let refusal = |it: &CreateFleetError| Refusal {
        instance_type: chosen_type(it.launch_template_and_overrides()),
        error: CloudError::new(
            CREATE,
            it.error_code().unwrap_or_default(),
            it.error_message().unwrap_or_default(),
        ),
    };
    Ok(FleetReply { launched, refused: output.errors().iter().map(refusal).collect() })
}

fn chosen_type(choice: Option<&LaunchTemplateAndOverridesResponse>) -> Option<TypeName> {
    Some(choice?.overrides()?.instance_type()?.as_str().into())
}
