//! How evidence moves the weights.

use std::sync::Arc;

use spotlevel_core::model::{Arch, CapacityType, Evidence, FailureReason, LaunchSource, Offering, Outlook};
use spotlevel_sim::{CloudOp, Offerings};

use super::rig::*;

fn fix_scores(rig: &Rig, zone: &str, score: u8) {
    let id = rig.region.catalogue_now().zones[zone].id.clone();
    rig.region.configure(|it| it.fixed_scores.insert(id, Some(score)));
}

fn outlook(rig: &mut Rig, zone: &str, name: &str) -> Outlook {
    let instance_type = rig.region.catalogue_now().types[name].clone();
    rig.prober().weights().offering(&zone.into(), &instance_type)
}

#[tokio::test(start_paused = true)]
async fn one_failed_round_shows_a_shortage_in_that_zone_and_architecture_whatever_the_scores_say() {
    let mut rig = Rig::new();
    fix_scores(&rig, A, 10);
    rig.start(&probing()).await;
    rig.run_for(hours(2) + minutes(5)).await;
    rig.region.set_depth(&Offerings::spot_in(A).arch(Arch::Arm64), Some(0));
    rig.run_for(minutes(6)).await;
    let dry = rig.zone(A, Arch::Arm64);
    assert!(dry.short && dry.weight < 0.2 && dry.untried.launch_chance < 0.2, "{dry:?}");
    for (zone, arch) in [(A, Arch::Amd64), (B, Arch::Arm64), (C, Arch::Arm64)] {
        let other = rig.zone(zone, arch);
        assert!(
            !other.short && other.weight > 0.85 && other.last_trouble.is_none(),
            "{zone} {arch} {other:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_zone_stays_short_while_probes_fail_and_recovers_within_a_few_rounds_whatever_the_scores_say() {
    let mut rig = Rig::new();
    fix_scores(&rig, A, 1);
    let dry = Offerings::spot_in(A);
    rig.region.set_depth(&dry, Some(0));
    rig.start(&probing()).await;
    for _ in 0..180 {
        rig.run_for(minutes(1)).await;
        assert!(rig.zone(A, Arch::Arm64).short, "at {}", rig.clock.now());
    }
    rig.region.restore(&dry);
    let restored = rig.clock.now();
    rig.run_for(minutes(3)).await;
    let back = rig.zone(A, Arch::Arm64);
    assert!(!back.short && back.last_trouble > Some(restored - minutes(3)), "{back:?}");
    rig.run_for(minutes(30)).await;
    assert!(rig.arm_weight(A) > 0.7);
    assert!(rig.arm_weight(A) < rig.arm_weight(B), "a zone just back is trusted less than a steady one");
}

#[tokio::test(start_paused = true)]
async fn failed_real_launches_make_a_zone_short_at_once_and_that_lapses_by_itself() {
    let mut rig = Rig::started(&observing()).await;
    for name in ARM_TYPES {
        assert!(!rig.zone(A, Arch::Arm64).short, "too few types have failed");
        rig.prober().observe(launch(A, name, Some(FailureReason::Capacity)));
    }
    assert!(rig.zone(A, Arch::Arm64).short);
    rig.run_for(minutes(5) - seconds(1)).await;
    assert!(rig.zone(A, Arch::Arm64).short);
    rig.run_for(seconds(2)).await;
    assert!(!rig.zone(A, Arch::Arm64).short);
    rig.prober().observe(launch(A, ARM_TYPES[0], Some(FailureReason::Capacity)));
    assert!(rig.zone(A, Arch::Arm64).short, "one more failure renews a shortage that never ended");
    rig.run_for(hours(12)).await;
    assert!(rig.arm_weight(A) > 0.75, "old results fade");
}

#[tokio::test(start_paused = true)]
async fn a_fleet_that_delivered_does_not_make_its_zone_short_in_whatever_order_it_is_reported() {
    for delivered_at in 0..=3 {
        let mut rig = Rig::started(&observing()).await;
        let mut fleet = ARM_TYPES.map(|name| launch(A, name, Some(FailureReason::Capacity))).to_vec();
        fleet.insert(delivered_at, launch(A, "c6g.2xlarge", None));
        fleet.into_iter().for_each(|evidence| rig.prober().observe(evidence));
        let zone = rig.zone(A, Arch::Arm64);
        assert!(!zone.short && zone.last_trouble.is_none(), "{delivered_at}: {zone:?}");
        assert!(outlook(&mut rig, A, ARM_TYPES[0]).launch_chance < 0.2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_of_one_type_is_short_after_one_failure() {
    let mut rig = Rig::started(&with_pools(observing(), &[&["m6g.xlarge"]])).await;
    rig.prober().observe(launch(A, "m6g.xlarge", Some(FailureReason::Capacity)));
    assert!(rig.zone(A, Arch::Arm64).short);
}

#[tokio::test(start_paused = true)]
async fn failures_lower_the_forecast_of_untried_types_and_of_neighbouring_zones() {
    let mut rig = Rig::started(&observing()).await;
    let (before, amd_before) = (rig.arm_weight(B), rig.zone(B, Arch::Amd64).weight);
    for _ in 0..6 {
        rig.prober().observe(launch(C, "m6g.xlarge", Some(FailureReason::Capacity)));
        rig.run_for(minutes(10)).await;
    }
    assert!(
        rig.zone(C, Arch::Arm64).untried.launch_chance
            < rig.zone(B, Arch::Arm64).untried.launch_chance - 0.05
    );
    for name in ARM_TYPES {
        rig.prober().observe(launch(A, name, Some(FailureReason::Capacity)));
    }
    assert!((0.7..before - 0.02).contains(&rig.arm_weight(B)));
    assert_eq!(rig.zone(B, Arch::Amd64).weight, amd_before);
}

#[tokio::test(start_paused = true)]
async fn uncertainty_falls_with_a_result_and_grows_as_it_ages() {
    let mut rig = Rig::started(&observing()).await;
    let unknown = outlook(&mut rig, A, "m6g.large");
    rig.prober().observe(launch(A, "m6g.large", None));
    let fresh = outlook(&mut rig, A, "m6g.large");
    rig.run_for(hours(3)).await;
    let old = outlook(&mut rig, A, "m6g.large");
    assert_eq!((unknown.evidence, unknown.last_evidence, fresh.evidence), (0.0, None, 1.0));
    assert!(fresh.uncertainty < old.uncertainty && old.uncertainty < unknown.uncertainty);
}

#[tokio::test(start_paused = true)]
async fn on_demand_results_are_counted_but_move_no_weight() {
    let mut rig = Rig::started(&observing()).await;
    let before = rig.prober().weights();
    for name in ARM_TYPES {
        rig.prober().observe(Evidence::Launch {
            offering: Offering { capacity_type: CapacityType::OnDemand, ..spot(A, name) },
            source: LaunchSource::Provision,
            asked: 1,
            launched: 0,
            failure: Some(FailureReason::Capacity),
        });
    }
    assert_eq!(rig.prober().weights(), before);
    let rows = rig.prober().report().offerings;
    assert_eq!(rows.len(), 3);
    assert!(rows.iter().all(|row| row.forecast.is_none() && row.attempts[&LaunchSource::Provision] == 1));
}

#[tokio::test(start_paused = true)]
async fn reclaim_risk_is_per_node_hour_so_a_bigger_fleet_is_not_a_riskier_one() {
    let mut rig = Rig::started(&observing()).await;
    rig.prober().set_activity(running(&[(A, "m6g.xlarge", 20), (B, "m6g.xlarge", 2), (C, "m6g.xlarge", 2)]));
    rig.run_for(hours(4)).await;
    for (zone, lost) in [(A, 10), (B, 1)] {
        (0..lost).for_each(|_| rig.prober().observe(Evidence::Reclaimed(spot(zone, "m6g.xlarge"))));
    }
    rig.run_for(hours(1)).await;
    let [big, small, calm] = [A, B, C].map(|zone| outlook(&mut rig, zone, "m6g.xlarge").reclaim_rate);
    assert!((big / small - 1.0).abs() < 0.05 && small > 5.0 * calm, "{big} {small} {calm}");
}

#[tokio::test(start_paused = true)]
async fn losing_one_node_of_many_is_no_trouble_but_losing_half_is() {
    let mut rig = Rig::started(&observing()).await;
    rig.prober().set_activity(running(&[(A, "m6g.xlarge", 10)]));
    let reclaim = Evidence::Reclaimed(spot(A, "m6g.xlarge"));
    rig.prober().observe(reclaim.clone());
    assert_eq!(rig.zone(A, Arch::Arm64).last_trouble, None);
    (0..4).for_each(|_| rig.prober().observe(reclaim.clone()));
    assert_eq!(rig.zone(A, Arch::Arm64).last_trouble, Some(rig.clock.now()));
}

#[tokio::test(start_paused = true)]
async fn advice_a_shallow_pool_and_a_falling_score_each_raise_the_reclaim_risk() {
    let mut rig = Rig::started(&observing()).await;
    rig.run_for(hours(1)).await;
    let calm = outlook(&mut rig, A, "m6g.xlarge").reclaim_rate;
    rig.prober().observe(Evidence::RebalanceAdvised(spot(A, "m6g.xlarge")));
    rig.prober().observe(Evidence::Launch {
        offering: spot(B, "m6g.xlarge"),
        source: LaunchSource::Probe,
        asked: 3,
        launched: 2,
        failure: Some(FailureReason::Capacity),
    });
    fix_scores(&rig, C, 4);
    rig.run_for(minutes(6)).await;
    for zone in [A, B, C] {
        assert!(outlook(&mut rig, zone, "m6g.xlarge").reclaim_rate > 10.0 * calm, "{zone}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_low_score_counts_a_little_in_a_zone_where_nodes_run() {
    let mut rig = Rig::new();
    fix_scores(&rig, A, 1);
    rig.start(&observing()).await;
    rig.prober().set_activity(running(&[(A, "m6g.xlarge", 4), (B, "m6g.xlarge", 4)]));
    rig.run_for(hours(6)).await;
    assert!((0.03..0.12).contains(&(rig.arm_weight(B) - rig.arm_weight(A))));
    assert!(!rig.zone(A, Arch::Arm64).short);
}

#[tokio::test(start_paused = true)]
async fn weights_and_market_stay_the_same_objects_while_nothing_changes() {
    let mut rig = Rig::started(&observing()).await;
    rig.run_for(minutes(1)).await;
    let (weights, market) = (rig.prober().weights(), rig.prober().market());
    rig.run_for(hours(13)).await;
    assert_eq!(rig.region.call_count(CloudOp::Catalogue), 2);
    assert!(Arc::ptr_eq(&weights, &rig.prober().weights()) && Arc::ptr_eq(&market, &rig.prober().market()));
    rig.region.scale_spot_prices(&A.into(), 2.0);
    rig.run_for(minutes(31)).await;
    let (repriced, offering) = (rig.prober().market(), spot(A, "m6g.xlarge"));
    assert_eq!(repriced.price(&offering).unwrap().0, 2.0 * market.price(&offering).unwrap().0);
    assert!(Arc::ptr_eq(&market.catalogue, &repriced.catalogue));
}
