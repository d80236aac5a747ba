//! What a launch template holds, and whose templates are used and deleted.

use aws_sdk_ec2::types::{RequestLaunchTemplateData, Tag, TagSpecification};
use spotlevel_core::model::{CapacityType, Tags};
use spotlevel_engine::cloud::{Cloud, FOREIGN_TEMPLATE, FleetRequest};

use crate::aws::{CLUSTER, REGION, fleet};
use crate::support::wire::{Wire, sdk_config};

fn tags(pairs: &[(&str, &str)]) -> Tags {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

/// As someone else in the account would.
async fn create(wire: &Wire, name: &str, (key, value): (&str, &str)) {
    let tag = Tag::builder().key(key).value(value).build();
    let tagged = TagSpecification::builder().resource_type("launch-template".into()).tags(tag).build();
    let data = RequestLaunchTemplateData::builder().image_id("ami-theirs").build();
    let ec2 = aws_sdk_ec2::Client::new(&sdk_config(&wire.url(), REGION));
    let request = ec2.create_launch_template().launch_template_name(name).launch_template_data(data);
    request.tag_specifications(tagged).send().await.unwrap();
}

#[tokio::test]
async fn a_classs_tags_go_on_the_template_and_on_spot_requests() {
    let wire = Wire::in_region(REGION);
    let given = tags(&[("team", "web"), ("karpenter.k8s.aws/cluster", "prod"), ("spotlevel/pool", "x")]);
    let spot = FleetRequest { tags: given, ..fleet("a") };
    let on_demand = FleetRequest { token: "b".into(), capacity_type: CapacityType::OnDemand, ..spot.clone() };
    let cloud = wire.cloud();
    for request in [spot, on_demand, fleet("untagged")] {
        cloud.launch(&request).await.unwrap();
    }
    let sent = wire.requests_for("ec2:CreateLaunchTemplate").into_iter().map(|mut request| {
        let on_template = request.tags_on("launch-template");
        request.params = request.params["LaunchTemplateData"].take();
        (on_template, request.tags_on("spot-instances-request"))
    });
    let ours = [("spotlevel/cluster", CLUSTER), ("spotlevel/pool", "web"), ("team", "web")];
    let (all, owner) = (tags(&ours), tags(&ours[..2]));
    assert_eq!(
        sent.collect::<Vec<_>>(),
        [(all.clone(), all.clone()), (all, Tags::new()), (owner.clone(), owner)]
    );
}

#[tokio::test]
async fn tags_are_kept_out_of_instance_metadata() {
    let wire = Wire::in_region(REGION);
    wire.cloud().launch(&fleet("a")).await.unwrap();
    let data = &wire.requests_for("ec2:CreateLaunchTemplate")[0].params["LaunchTemplateData"];
    assert_eq!(data["MetadataOptions"]["InstanceMetadataTags"], "disabled");
}

#[tokio::test]
async fn anothers_template_under_our_name_is_neither_used_nor_deleted() {
    let (wire, name) = (Wire::in_region(REGION), fleet("a").template_name());
    create(&wire, name.as_str(), ("team", "other")).await;
    let cloud = wire.cloud();
    assert_eq!(cloud.launch(&fleet("a")).await.unwrap_err().code, FOREIGN_TEMPLATE);
    cloud.delete_template(&name).await.unwrap();
    assert_eq!(wire.changes(), ["ec2:CreateLaunchTemplate"; 2]);
}

#[tokio::test]
async fn a_template_that_only_shares_our_tag_is_not_ours_but_an_older_releases_is() {
    let (wire, older) = (Wire::in_region(REGION), format!("spotlevel-{}", "0a".repeat(16)));
    for name in ["spotlevel-bastion", &older] {
        create(&wire, name, ("spotlevel/cluster", CLUSTER)).await;
    }
    let cloud = wire.cloud();
    let listed = cloud.templates(&CLUSTER.into()).await.unwrap();
    assert_eq!(listed.iter().map(|it| it.name.as_str()).collect::<Vec<_>>(), [&older]);
    for name in ["spotlevel-bastion", &older] {
        cloud.delete_template(&name.into()).await.unwrap();
    }
    assert_eq!(wire.templates(), ["spotlevel-bastion"]);
}
