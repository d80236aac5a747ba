//! Each kind of launch failure gets the reaction that its meaning calls for.

use itertools::Itertools;
use spotlevel_core::model::{CapacityType, FailureReason, LaunchSource, QuotaClass, Zone, labels};
use spotlevel_engine::status::Action;
use spotlevel_sim::{CloudFault, CloudOp, Fault, Offerings, SimSubnet};

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn on_demand_launches_within_a_minute_when_spot_is_gone_and_spot_returns_later() {
    let mut scene = Scene::new()
        .with_on_demand()
        .with_sizes(&["4", "8", "16"])
        .require(labels::ARCH, &["arm64", "amd64"]);
    scene.world.region.set_depth(&Offerings::spot(), Some(0));
    let _daemon = scene.start_unwatched();
    scene.wait(MINUTE).await;
    scene.world.cluster.deploy(big_pods("web", 1));
    scene.expect("on-demand launches", MINUTE, |it| it.count(CapacityType::OnDemand) == 1).await;

    scene.world.region.restore(&Offerings::spot());
    scene
        .expect("Spot replaces it", HOUR, |it| {
            (it.count(CapacityType::Spot), it.count(CapacityType::OnDemand)) == (1, 0)
        })
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_spot_only_pool_waits_out_each_cool_down_and_never_launches_on_demand() {
    let mut scene =
        Scene::new().require(labels::INSTANCE_TYPE, &["m6g.xlarge"]).require(labels::ZONE, &ZONES[..1]);
    scene.world.region.set_depth(&Offerings::spot(), Some(0));
    let mut daemon = scene.start_unwatched();
    scene.world.cluster.deploy(big_pods("web", 1));
    scene.wait(20 * MINUTE).await;
    let attempts = decisions(&mut daemon, Action::Launch);
    assert!(
        attempts.len() > 2 && attempts.iter().tuple_windows().all(|(a, b)| b.at >= a.at + 3 * MINUTE),
        "{attempts:?}"
    );
    assert_eq!(scene.launched(), 0);

    scene.world.region.restore(&Offerings::spot());
    scene.expect("Spot launches", 4 * MINUTE, |it| it.count(CapacityType::Spot) == 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_spot_quota_is_counted_as_quota_moves_no_weight_and_leads_to_on_demand() {
    let mut scene = Scene::new().with_on_demand();
    scene
        .world
        .region
        .configure(|settings| settings.quotas.insert((QuotaClass::Standard, CapacityType::Spot), 0));
    let daemon = scene.start();
    scene.wait(MINUTE).await;
    let before = weights(&daemon);
    scene.run(&big_pods("jobs", 12)).await;
    assert_eq!(scene.count(CapacityType::OnDemand), 12);
    assert_no_weight_fell(&before, &daemon);
    let status = daemon.status();
    let failures =
        status.capacity.offerings.iter().filter_map(|row| row.failures.get(&LaunchSource::Provision));
    assert_eq!(failures.flat_map(|it| it.keys()).unique().collect_vec(), [&FailureReason::Quota]);
}

#[tokio::test(start_paused = true)]
async fn spot_calls_that_fail_whole_are_resent_and_then_give_way_to_on_demand() {
    let mut scene = Scene::new().with_on_demand();
    let daemon = scene.start();
    scene.wait(MINUTE).await;
    let before = weights(&daemon);
    scene.world.region.inject(Fault::on(CloudOp::Launch, CloudFault::FailSpot("InternalError")));
    scene.world.cluster.deploy(big_pods("web", 1));
    scene.expect("on-demand launches", MINUTE, |it| it.count(CapacityType::OnDemand) == 1).await;
    assert_eq!(scene.world.region.call_count(CloudOp::Launch), 5);
    assert_no_weight_fell(&before, &daemon);
}

#[tokio::test(start_paused = true)]
async fn a_launch_whose_replies_are_lost_gives_exactly_one_instance() {
    // Fewer losses than resends end in a replayed reply, and more in finding the instance by its tag.
    for losses in [1, 100] {
        let mut scene = Scene::new().with_on_demand();
        scene.world.region.inject(Fault::on(CloudOp::Launch, CloudFault::LoseReply).times(losses));
        let _daemon = scene.start_unwatched();
        scene.run(&big_pods("web", 1)).await;
        scene.wait(10 * MINUTE).await;
        assert_eq!((scene.launched(), scene.count(CapacityType::Spot)), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_request_never_reuses_a_token() {
    let mut scene = Scene::new().with_on_demand();
    scene.world.region.set_depth(&Offerings::spot(), Some(0));
    let _daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 1)).await;
    let errors = scene.world.region.calls().into_iter().filter_map(|call| call.error).collect_vec();
    assert_eq!((errors, scene.launched()), (vec![], 1));
}

#[tokio::test(start_paused = true)]
async fn throttling_slows_the_calls_and_loses_neither_demand_nor_nodes() {
    let mut scene = Scene::new();
    let daemon = scene.start();
    scene.run(&big_pods("web", 3)).await;
    let before = weights(&daemon);
    for operation in [CloudOp::Launch, CloudOp::Instances] {
        scene
            .world
            .region
            .inject(Fault::on(operation, CloudFault::Fail("RequestLimitExceeded")).lasting(5 * MINUTE));
    }
    scene.run(&big_pods("web", 12)).await;
    let calls = scene.world.region.calls().into_iter();
    let refused = calls.filter(|call| call.operation == CloudOp::Launch && call.error.is_some());
    let rounds = refused.map(|call| call.at).dedup_by(|first, next| *next < *first + 5 * SECOND).count();
    assert!((2..=12).contains(&rounds), "{rounds} rounds of launches in five minutes");
    assert_eq!((scene.launched(), scene.zone_vcpus()), (12, [16, 16, 16]));
    assert_no_weight_fell(&before, &daemon);
}

#[tokio::test(start_paused = true)]
async fn a_thousand_failed_attempts_and_a_restart_leave_one_template() {
    let mut scene = Scene::new().require(labels::INSTANCE_TYPE, &["m6g.xlarge", "c6g.xlarge"]);
    scene.world.region.inject(Fault::on(CloudOp::Launch, CloudFault::Refuse("InternalError")));
    scene.world.cluster.deploy(big_pods("web", 3));
    for attempts in [500, 1000] {
        let _daemon = scene.start_unwatched();
        while scene.world.region.call_count(CloudOp::Launch) < attempts {
            scene.wait(HOUR).await;
        }
    }
    assert_eq!(scene.world.region.stored_templates().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_subnet_that_turns_out_full_gives_way_to_the_zones_other_one() {
    let mut scene = Scene::new();
    let full = SimSubnet { zone: ZONES[0].into(), addresses: 0, reported_free: Some(1_000_000) };
    scene.world.region.configure(|settings| settings.subnets.insert("subnet-full".into(), full));
    let daemon = scene.start();
    scene.wait(MINUTE).await;
    let before = weights(&daemon);
    scene.run(&big_pods("web", 6)).await;
    assert_eq!((scene.zone_vcpus(), scene.world.region.bill().failed_launches), ([8, 8, 8], 1));
    assert_no_weight_fell(&before, &daemon);
}

#[tokio::test(start_paused = true)]
async fn one_refusal_of_spot_in_a_local_zone_leads_to_on_demand() {
    let local = "eu-south-1-nap-1a";
    let mut scene = Scene::new().with_on_demand().require(labels::ZONE, &[local]);
    scene.world.region.edit_market(|market| {
        let catalogue = std::sync::Arc::make_mut(&mut market.catalogue);
        catalogue
            .zones
            .insert(local.into(), Zone { name: local.into(), id: "eus1-nap1-az1".into(), local: true });
        catalogue.offered.insert(local.into(), ["m6g.xlarge".into()].into());
    });
    let subnet = SimSubnet { zone: local.into(), addresses: 1000, reported_free: None };
    scene.world.region.configure(|settings| settings.subnets = [("subnet-local".into(), subnet)].into());
    let _daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 1)).await;
    assert!(scene.count(CapacityType::OnDemand) == 1 && scene.world.region.bill().failed_launches <= 1);
}

#[tokio::test(start_paused = true)]
async fn the_launch_ceiling_spreads_a_burst_over_minutes() {
    let mut scene = Scene::new();
    scene.config.settings.provisioner.max_launches_per_minute = 4;
    let _daemon = scene.start_unwatched();
    scene.world.cluster.deploy(big_pods("web", 12));
    scene.wait(50 * SECOND).await;
    assert_eq!(scene.launched(), 4);
    scene.expect("the rest follow", 3 * MINUTE, |it| it.zone_vcpus() == [16, 16, 16]).await;
}
