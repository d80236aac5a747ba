//! What a probe does about each kind of launch error.

use std::collections::BTreeSet;

use spotlevel_core::model::{Arch, FailureReason, LaunchSource, QuotaClass};
use spotlevel_engine::probe::Activity;
use spotlevel_sim::{CloudFault, CloudOp, Fault, SimSubnet};

use super::rig::*;

#[tokio::test(start_paused = true)]
async fn only_capacity_errors_move_a_weight_whether_the_call_fails_or_its_reply_refuses() {
    let codes = [
        ("InsufficientInstanceCapacity", FailureReason::Capacity),
        ("UnfulfillableCapacity", FailureReason::Capacity),
        ("MaxSpotInstanceCountExceeded", FailureReason::Quota),
        ("InsufficientFreeAddressesInSubnet", FailureReason::Addresses),
        ("Unsupported", FailureReason::Unsupported),
        ("RequestLimitExceeded", FailureReason::Throttled),
        ("UnauthorizedOperation", FailureReason::Auth),
        ("InvalidAMIID.NotFound", FailureReason::Config),
        ("InternalError", FailureReason::Server),
        ("SomethingNew", FailureReason::Unknown),
    ];
    for (code, reason) in codes {
        for fault in [CloudFault::Fail(code), CloudFault::Refuse(code)] {
            let mut rig = Rig::started(&probing()).await;
            let before = rig.prober().weights();
            rig.region.inject(Fault::on(CloudOp::Launch, fault));
            rig.run_for(minutes(4)).await;
            assert_eq!(rig.prober().weights() != before, reason == FailureReason::Capacity, "{fault:?}");
            let rows = rig.prober().report().offerings;
            let counted: BTreeSet<_> =
                rows.iter().flat_map(|row| row.failures[&LaunchSource::Probe].keys()).collect();
            assert_eq!(counted, [&reason].into(), "{fault:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_quota_error_of_a_real_launch_pauses_probes_of_that_class_in_every_zone() {
    let mut rig = Rig::started(&probing()).await;
    rig.prober().observe(launch(A, "m6g.xlarge", Some(FailureReason::Quota)));
    assert_eq!(rig.fleets_during(minutes(14)).await, []);
    rig.prober()
        .set_activity(Activity { spot_quota_hit: [QuotaClass::Standard].into(), ..Default::default() });
    assert_eq!(rig.fleets_during(minutes(30)).await, []);
    rig.prober().set_activity(Activity { spot_quota_hit: [QuotaClass::G].into(), ..Default::default() });
    assert_eq!(rig.fleets_during(minutes(3)).await.len(), 6);
}

#[tokio::test(start_paused = true)]
async fn probes_stop_while_real_launches_are_throttled() {
    let mut rig = Rig::started(&probing()).await;
    for _ in 0..5 {
        rig.prober().observe(launch(A, "m6g.xlarge", Some(FailureReason::Throttled)));
        assert_eq!(rig.fleets_during(minutes(1)).await, []);
    }
    assert_eq!(rig.fleets_during(minutes(2)).await.len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_is_resent_with_its_token_and_launches_nothing_twice() {
    let mut rig = Rig::started(&probing()).await;
    rig.region.inject(Fault::on(CloudOp::Launch, CloudFault::LoseReply).times(6));
    let fleets = rig.fleets_during(seconds(40)).await;
    let tokens: BTreeSet<_> = fleets.iter().map(|it| &it.token).collect();
    assert_eq!((fleets.len(), tokens.len(), rig.region.known_instances().len()), (12, 6, 6));
    assert!(rig.region.live_instances().is_empty());
}

#[tokio::test(start_paused = true)]
async fn every_different_request_has_its_own_token_even_after_a_restart_with_the_same_seed() {
    let mut rig = Rig::new();
    rig.region.inject(Fault::on(CloudOp::Launch, CloudFault::Refuse("InsufficientInstanceCapacity")));
    for _ in 0..2 {
        rig.start(&probing()).await;
        rig.run_for(minutes(5)).await;
    }
    let fleets = rig.fleets();
    assert!(fleets.len() > 50);
    assert_eq!(fleets.iter().map(|it| &it.token).collect::<BTreeSet<_>>().len(), fleets.len());
}

#[tokio::test(start_paused = true)]
async fn hours_of_server_errors_back_off_and_leave_one_template_for_each_architecture() {
    let mut rig = Rig::new();
    rig.region.inject(Fault::on(CloudOp::Launch, CloudFault::Fail("InternalError")).lasting(hours(8)));
    for _ in 0..2 {
        rig.start(&probing()).await;
        rig.run_for(hours(3)).await;
        assert!(rig.fleets_during(hours(1) - minutes(1)).await.len() <= 2 * 6 * 3);
        assert!(rig.problems().contains("InternalError"));
    }
    assert_eq!(rig.region.stored_templates().len(), 2);
    rig.run_for(hours(1) + minutes(5)).await;
    assert_eq!(rig.problems(), "");
}

#[tokio::test(start_paused = true)]
async fn the_templates_of_an_old_image_are_deleted() {
    let mut rig = Rig::started(&with_pools(probing(), &[&["m6g.xlarge"]])).await;
    rig.run_for(minutes(1)).await;
    let old = rig.region.stored_templates();
    rig.region.configure(|it| it.image_release += 1);
    rig.run_for(hours(31)).await;
    let now = rig.region.stored_templates();
    assert!(now.len() == 1 && old.iter().all(|it| !now.iter().any(|kept| kept.name == it.name)));
}

#[tokio::test(start_paused = true)]
async fn a_full_subnet_is_passed_over_for_the_zones_other_one() {
    let mut rig = Rig::new();
    let full = SimSubnet { zone: A.into(), addresses: 0, reported_free: Some(100_000) };
    rig.region.configure(|it| it.subnets.insert("subnet-full".into(), full));
    rig.start(&with_pools(probing(), &[&ARM_TYPES])).await;
    let fleets = rig.fleets_during(minutes(15)).await;
    let subnets: Vec<_> =
        fleets.iter().filter(|it| it.zone.as_str() == A).map(|it| it.subnet.as_str()).collect();
    assert_eq!(subnets, ["subnet-full", "subnet-eu-south-1a", "subnet-eu-south-1a"]);
    assert!(!rig.zone(A, Arch::Arm64).short);
}

#[tokio::test(start_paused = true)]
async fn a_zones_only_subnet_turning_out_full_ends_the_probe_and_blames_no_image() {
    let mut rig = Rig::new();
    rig.region.configure(|it| {
        for subnet in it.subnets.values_mut() {
            (subnet.addresses, subnet.reported_free) = (0, Some(100_000));
        }
    });
    rig.start(&with_pools(probing(), &[&ARM_TYPES])).await;
    assert_eq!(rig.fleets_during(seconds(50)).await.len(), 3);
    assert!(!rig.problems().contains("image"), "{}", rig.problems());
}

#[tokio::test(start_paused = true)]
async fn a_full_subnet_is_named_and_probed_again_soon_after_it_has_room() {
    for reported_free in [None, Some(100_000)] {
        let mut rig = Rig::new();
        let set_room = |rig: &Rig, addresses, reported_free| {
            let subnet = SimSubnet { zone: A.into(), addresses, reported_free };
            rig.region.configure(|it| it.subnets.insert(format!("subnet-{A}").into(), subnet));
        };
        set_room(&rig, 0, reported_free);
        rig.start(&with_pools(probing(), &[&ARM_TYPES])).await;
        rig.run_for(seconds(30)).await;
        assert!(rig.problems().contains(&format!("free addresses in {A},")), "{}", rig.problems());
        set_room(&rig, 100, None);
        assert!(rig.fleets_during(minutes(12)).await.iter().any(|it| it.zone.as_str() == A));
        assert_eq!(rig.problems(), "");
    }
}

#[tokio::test(start_paused = true)]
async fn a_type_that_a_zone_does_not_sell_as_spot_is_refused_once() {
    let mut rig = Rig::new();
    rig.region.edit_market(|market| {
        market.spot.get_mut(A).unwrap().retain(|name, _| name.as_str() != "m6g.xlarge")
    });
    rig.start(&with_pools(probing(), &[&["m6g.xlarge"]])).await;
    let fleets = rig.fleets_during(hours(3)).await;
    assert_eq!(fleets.iter().filter(|it| it.zone.as_str() == A).count(), 1);
    assert!(!rig.zone(A, Arch::Arm64).short);
}
