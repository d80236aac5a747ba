//! Fleets, templates and instances over the wire.

mod booting;
mod templates;

use std::{sync::Arc, time::Duration};

use spotlevel_core::model::{CapacityType, FailureReason, InstanceId};
use spotlevel_engine::cloud::{
    Cloud, EndCause, FleetRequest, InstanceFilter, InstanceState, Notice, NoticeKind, Shutdown,
};
use spotlevel_sim::{CloudFault, CloudOp, Fault, Offerings};

use super::{CLUSTER, REGION, fleet};
use crate::support::wire::{When, Wire};

/// New instances are listed at once.
fn consistent_wire() -> Wire {
    let wire = Wire::in_region(REGION);
    wire.region.configure(|settings| settings.visible_after = Duration::ZERO);
    wire
}

async fn launched(wire: &Wire, request: &FleetRequest) -> Vec<InstanceId> {
    wire.cloud().launch(request).await.unwrap().launched.into_iter().map(|(id, _)| id).collect()
}

#[tokio::test]
async fn a_fleet_arrives_as_it_was_asked_for() {
    let wire = consistent_wire();
    let mut on_demand = FleetRequest { capacity_type: CapacityType::OnDemand, ..fleet("b") };
    on_demand.template.public_ip = Some(false);
    on_demand.template.instance_profile = Some("arn:aws:iam::0:instance-profile/nodes".to_owned());
    for request in [fleet("a"), on_demand] {
        let ids = launched(&wire, &request).await;
        let arrived = wire.region.instance(&ids[1]).unwrap().request.unwrap();
        assert_eq!(*arrived, FleetRequest { tags: arrived.tags.clone(), ..request });
    }
}

#[tokio::test]
async fn an_instance_that_powers_off_leaves_nothing_behind() {
    let wire = consistent_wire();
    launched(&wire, &fleet("a")).await;
    let data = &wire.requests_for("ec2:CreateLaunchTemplate")[0].params["LaunchTemplateData"];
    assert_eq!(data["InstanceInitiatedShutdownBehavior"], "terminate");
    assert_eq!(data["BlockDeviceMapping"][0]["Ebs"]["DeleteOnTermination"], "true");
}

#[tokio::test]
async fn all_that_a_fleet_creates_is_tagged_and_users_tags_cannot_claim_it() {
    let wire = consistent_wire();
    let tags = ["team", "spotlevel/cluster", "spotlevel/deadline", "karpenter.sh/nodepool"];
    launched(&wire, &FleetRequest { tags: tags.map(|key| (key.into(), "x".into())).into(), ..fleet("a") })
        .await;
    let mut expected = fleet("a").ownership.to_tags();
    let others = [("team", "x"), ("Name", "spotlevel/prod/web"), ("kubernetes.io/cluster/prod", "owned")];
    expected.extend(others.map(|(key, value)| (key.to_owned(), value.to_owned())));
    for kind in ["fleet", "instance", "volume", "network-interface"] {
        assert_eq!(wire.requests_for("ec2:CreateFleet")[0].tags_on(kind), expected, "{kind}");
    }
}

#[tokio::test]
async fn a_reply_can_hold_both_refusals_and_instances() {
    let wire = consistent_wire();
    wire.region.set_depth(&Offerings::spot_in("eu-south-1a").of_type("m6g.xlarge"), Some(0));
    wire.region.set_depth(&Offerings::spot_in("eu-south-1a").of_type("c6g.xlarge"), Some(1));
    let reply = wire.cloud().launch(&fleet("a")).await.unwrap();
    assert_eq!(reply.launched.iter().map(|(_, name)| name.as_str()).collect::<Vec<_>>(), ["c6g.xlarge"]);
    let refusals: Vec<_> = reply.refused.into_iter().map(|it| (it.instance_type, it.error.reason)).collect();
    assert_eq!(refusals, ["m6g.xlarge", "c6g.xlarge"].map(|it| (Some(it.into()), FailureReason::Capacity)));
}

#[tokio::test]
async fn the_sdk_never_retries_a_fleet() {
    let wire = consistent_wire();
    let cases = [
        ("InsufficientInstanceCapacity", FailureReason::Capacity),
        ("RequestLimitExceeded", FailureReason::Throttled),
        ("InternalError", FailureReason::Server),
    ];
    for (code, reason) in cases {
        wire.region.inject(Fault::on(CloudOp::Launch, CloudFault::Fail(code)).times(1));
        assert_eq!(wire.cloud().launch(&fleet(code)).await.unwrap_err().reason, reason);
    }
    assert_eq!(wire.requests_for("ec2:CreateFleet").len(), cases.len());
}

#[tokio::test]
async fn resending_after_a_lost_reply_launches_nothing_more() {
    let wire = consistent_wire();
    wire.region.inject(Fault::on(CloudOp::Launch, CloudFault::LoseReply).times(1));
    assert_eq!(wire.cloud().launch(&fleet("a")).await.unwrap_err().reason, FailureReason::Server);
    assert_eq!(launched(&wire, &fleet("a")).await.len(), 2);
    assert_eq!(wire.region.live_instances().len(), 2);
}

#[tokio::test]
async fn failed_launches_and_restarts_leave_one_template() {
    let wire = Wire::in_region(REGION);
    wire.region.configure(|settings| settings.launch_latency = Duration::ZERO);
    wire.region.inject(Fault::on(CloudOp::Launch, CloudFault::Fail("Unavailable")));
    for restart in 0..2 {
        let cloud = wire.cloud();
        for attempt in 0..50 {
            cloud.launch(&fleet(&format!("{restart}-{attempt}"))).await.unwrap_err();
        }
    }
    assert_eq!(wire.templates(), [fleet("a").template_name().as_str()]);
    assert_eq!(wire.requests_for("ec2:CreateLaunchTemplate").len(), 2);
}

#[tokio::test]
async fn a_template_that_someone_deleted_is_created_again() {
    let wire = consistent_wire();
    let cloud = wire.cloud();
    cloud.launch(&fleet("a")).await.unwrap();
    wire.cloud().delete_template(&fleet("a").template_name()).await.unwrap();
    assert_eq!(cloud.launch(&fleet("b")).await.unwrap().launched.len(), 2);

    wire.region.inject(Fault::on(CloudOp::Launch, CloudFault::Fail("InvalidLaunchTemplateId.NotFound")));
    let before = wire.requests_for("ec2:CreateFleet").len();
    assert!(cloud.launch(&fleet("c")).await.unwrap_err().is_unknown_template());
    assert_eq!(wire.requests_for("ec2:CreateFleet").len() - before, 2);
}

#[tokio::test]
async fn only_this_clusters_templates_are_listed_and_deleting_twice_is_fine() {
    let wire = consistent_wire();
    let mut foreign = fleet("b");
    foreign.template.cluster = "staging".into();
    launched(&wire, &fleet("a")).await;
    launched(&wire, &foreign).await;
    let cloud = wire.cloud();
    let listed = cloud.templates(&CLUSTER.into()).await.unwrap();
    assert_eq!(listed.iter().map(|it| it.pool.clone()).collect::<Vec<_>>(), [Some("web".into())]);
    for _ in 0..2 {
        cloud.delete_template(&listed[0].name).await.unwrap();
    }
    assert_eq!(wire.templates(), [foreign.template_name().as_str()]);
}

#[tokio::test]
async fn instances_are_listed_with_their_owner_and_how_they_ended() {
    let wire = consistent_wire();
    let ids = launched(&wire, &FleetRequest { count: 25, ..fleet("a") }).await;
    wire.region.end_instance(&ids[0], EndCause::Reclaimed);
    wire.region.end_instance(&ids[1], EndCause::NoCapacity);
    wire.region.stop_instance(&ids[2]);
    let foreign = wire.region.add_foreign_instance(&fleet("a").offering(&"m6g.large".into())).unwrap();
    let cloud = wire.cloud();
    cloud.terminate(&ids[3..4], Shutdown::Immediate).await.unwrap();

    let owned = cloud.instances(&InstanceFilter::OwnedBy(CLUSTER.into())).await.unwrap();
    assert_eq!(owned, ids.iter().map(|id| wire.region.instance(id).unwrap().listed).collect::<Vec<_>>());
    assert_eq!(owned[3].state, InstanceState::Ended(EndCause::Other));

    let mut asked: Vec<InstanceId> = (0..300).map(|n| format!("i-unknown{n}").into()).collect();
    asked.push(foreign.clone());
    let found = cloud.instances(&InstanceFilter::Ids(asked)).await.unwrap();
    assert_eq!(found.into_iter().map(|it| (it.id, it.ownership)).collect::<Vec<_>>(), [(foreign, None)]);
}

#[tokio::test]
async fn an_instance_that_is_shutting_down_has_not_ended() {
    let wire = consistent_wire();
    wire.region.configure(|settings| settings.shutdown_time = Duration::from_secs(3600));
    let (ids, cloud) = (launched(&wire, &fleet("a")).await, wire.cloud());
    cloud.terminate(&ids[..1], Shutdown::Graceful).await.unwrap();
    cloud.terminate(&ids[1..], Shutdown::Immediate).await.unwrap();
    let listed = cloud.instances(&InstanceFilter::Ids(ids)).await.unwrap();
    assert_eq!(
        listed.iter().map(|it| it.state).collect::<Vec<_>>(),
        [InstanceState::ShuttingDown(EndCause::Other), InstanceState::Ended(EndCause::Other)]
    );
}

#[tokio::test]
async fn spot_requests_show_which_instances_are_warned() {
    let wire = consistent_wire();
    let ids = launched(&wire, &FleetRequest { count: 25, ..fleet("a") }).await;
    wire.region.reclaim(&ids[24]);
    let warning = Notice { instance: ids[24].clone(), kind: NoticeKind::SpotWarning };
    assert_eq!(wire.cloud().spot_warnings().await.unwrap(), [warning]);
    let asked = &wire.requests_for("ec2:DescribeSpotInstanceRequests")[0];
    assert_eq!(asked.filter("status-code"), Some(vec!["marked-for-*"]));
}

#[tokio::test]
async fn a_state_reason_and_a_console_are_cut_short() {
    let wire = consistent_wire();
    wire.region.configure(|settings| {
        settings.boot_failure = Some(format!("Client.InternalError:\n{}", "x".repeat(250_000)));
        settings.console = Arc::new(|_, _| format!("{}end", "x".repeat(250_000)));
    });
    let (ids, cloud) = (launched(&wire, &fleet("a")).await, wire.cloud());
    let console = cloud.console_output(&ids[0]).await.unwrap();
    assert_eq!((console.len(), console.ends_with("end")), (64 * 1024, true));
    let reason = cloud.instances(&InstanceFilter::Ids(ids)).await.unwrap().remove(0).state_reason.unwrap();
    assert!(reason.starts_with("Client.InternalError: x") && reason.len() < 1100, "{}", reason.len());
}

#[tokio::test]
async fn ending_an_instance_that_is_not_yet_listed_says_so() {
    let wire = Wire::in_region(REGION);
    wire.region.configure(|settings| settings.visible_after = Duration::from_secs(3600));
    let ids = launched(&wire, &fleet("a")).await;
    assert!(wire.cloud().terminate(&ids, Shutdown::Graceful).await.unwrap_err().is_unknown_instance());
}

#[tokio::test]
async fn a_console_is_decoded_also_where_it_cannot_be_read_live() {
    let wire = consistent_wire();
    wire.region.configure(|settings| settings.console = Arc::new(|_, _| "booted\r\n".to_owned()));
    let ids = launched(&wire, &fleet("a")).await;
    wire.region.inject(Fault::on(CloudOp::Console, CloudFault::Fail("UnsupportedOperation")).times(1));
    assert_eq!(wire.cloud().console_output(&ids[0]).await.unwrap(), "booted\r\n");
    let live: Vec<_> =
        wire.requests_for("ec2:GetConsoleOutput").iter().map(|it| it.params["Latest"] == "true").collect();
    assert_eq!(live, [true, false]);
}

#[test]
fn a_launch_whose_caller_dies_still_takes_effect() {
    for (when, while_held) in [(When::BeforeEffect, 0), (When::AfterEffect, 2)] {
        let wire = consistent_wire();
        let hold = wire.hold("ec2:CreateFleet", when);
        let (caller, cloud) = (tokio::runtime::Runtime::new().unwrap(), wire.cloud());
        caller.spawn(async move { cloud.launch(&fleet("a")).await });
        hold.wait();
        drop(caller);
        assert_eq!(wire.region.live_instances().len(), while_held);
        hold.release();
        crate::support::process::eventually("the launch", || {
            (wire.region.live_instances().len() == 2).then_some(())
        });
    }
}

#[tokio::test]
async fn each_fabric_adapter_is_on_a_network_card_of_its_own() {
    let (wire, mut request) = (consistent_wire(), fleet("a"));
    request.template.efa_interfaces = 3;
    let ids = launched(&wire, &request).await;
    assert_eq!(wire.region.instance(&ids[0]).unwrap().request.unwrap().template, request.template);
    let data = &wire.requests_for("ec2:CreateLaunchTemplate")[0].params["LaunchTemplateData"];
    let places = [0, 1, 2]
        .map(|nth| ["NetworkCardIndex", "DeviceIndex"].map(|key| &data["NetworkInterface"][nth][key]));
    assert_eq!(places, [["0", "0"], ["1", "1"], ["2", "1"]]);
}

#[tokio::test]
async fn a_disk_is_deleted_with_its_instance_unless_it_is_to_outlive_it() {
    let (wire, mut request) = (consistent_wire(), fleet("a"));
    let mut kept = request.template.disks[0].clone();
    (kept.device, kept.outlives_instance) = ("/dev/xvdf".to_owned(), true);
    request.template.disks.push(kept);
    launched(&wire, &request).await;
    let data = &wire.requests_for("ec2:CreateLaunchTemplate")[0].params["LaunchTemplateData"];
    let deleted = [0, 1].map(|nth| data["BlockDeviceMapping"][nth]["Ebs"]["DeleteOnTermination"].as_str());
    assert_eq!(deleted, [Some("true"), Some("false")]);
}
