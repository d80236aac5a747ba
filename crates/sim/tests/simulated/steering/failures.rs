//! What follows a claim that could not launch.

use std::sync::Arc;

use spotlevel_core::{
    catalogue,
    model::{Arch, FailureReason, NodeClaim, Outlook, Risk, RiskCause, Weights, ZoneOutlook, labels},
    plan::{BalanceMode, Snapshot, steer::Steering},
};

use super::{A, B, C, Rig, TYPES, claim, claim_with, config, play, values};
use crate::MINUTE;

const DRY: &str = "InsufficientInstanceCapacity";

fn weight(rig: &Rig, zone: &str) -> f64 {
    let status = rig.daemon.status();
    let mut rows = status.capacity.weights.iter();
    rows.find(|row| row.zone.as_str() == zone && row.arch == Arch::Arm64).unwrap().weight
}

#[test]
fn spot_is_tried_in_every_zone_before_karpenter_may_take_on_demand() {
    play(config(), false, async |rig| {
        rig.add_nodes(&[A, A, B], claim()).await;
        let before = weight(rig, C);
        for zone in [C, B, A] {
            let created = rig.create(claim());
            assert_eq!(
                (values(&created, labels::ZONE), values(&created, labels::CAPACITY_TYPE)),
                (vec![zone], vec!["spot"])
            );
            rig.fail(&created, DRY).await;
        }
        assert_eq!(rig.admit(claim()), claim());
        assert_eq!(rig.next_zones(&claim_with(labels::CAPACITY_TYPE, &["on-demand"])), [C]);
        rig.settle().await;
        assert!(weight(rig, C) < before / 2.0);
        assert_eq!(rig.report().failures[&FailureReason::Capacity], 3);

        rig.world.run_for(4 * MINUTE).await;
        assert!(rig.next_zones(&claim()).is_empty());
        rig.world.run_for(2 * MINUTE).await;
        assert_eq!(rig.next_zones(&claim()), [C], "the zone is found again with no probe");
    });
}

#[test]
fn strict_mode_keeps_the_zone_and_takes_on_demand_there() {
    let mut config = config();
    config.settings.provisioner.balance = BalanceMode::Strict;
    play(config, false, async |rig| {
        rig.add_nodes(&[A, A, B], claim()).await;
        for (zone, capacity_types) in
            [(C, &["on-demand", "spot"][..]), (C, &["on-demand"]), (B, &["on-demand", "spot"])]
        {
            let created = rig.create(claim());
            assert_eq!(values(&created, labels::ZONE), [zone]);
            assert_eq!(values(&created, labels::CAPACITY_TYPE), capacity_types);
            rig.fail(&created, DRY).await;
        }
        assert_eq!(rig.next_zones(&claim_with(labels::CAPACITY_TYPE, &["spot"])), [A]);
    });
}

#[test]
fn a_quota_says_nothing_of_a_zone_and_gives_karpenter_its_fallback_at_once() {
    play(config(), false, async |rig| {
        rig.add_nodes(&[A, B], claim()).await;
        let (before, created) = (weight(rig, C), rig.create(claim()));
        rig.fail(&created, "MaxSpotInstanceCountExceeded").await;
        assert_eq!(rig.admit(claim()), claim());
        rig.settle().await;
        assert!((weight(rig, C) - before).abs() < 0.02);
    });
}

#[test]
fn a_zone_in_which_a_steered_claim_is_stuck_gets_no_more() {
    play(config(), false, async |rig| {
        rig.add_nodes(&[A, A, A, B, B], claim()).await;
        let created = rig.create(claim());
        rig.settle().await;
        assert_eq!(rig.next_zones(&claim()), [C]);
        rig.store(NodeClaim { launch_is_failing: true, ..created });
        rig.settle().await;
        assert_eq!(rig.next_zones(&claim()), [B]);
    });
}

#[test]
fn an_error_that_arrives_before_its_claim_still_counts() {
    play(config(), false, async |rig| {
        rig.add_nodes(&[A, A, A, B, B], claim()).await;
        let late = NodeClaim { name: "late".into(), ..rig.admit(claim()) };
        rig.fail(&late, DRY).await;
        assert_eq!(rig.next_zones(&claim()), [C]);
        rig.store(late);
        rig.settle().await;
        assert_eq!(rig.next_zones(&claim()), [B]);
    });
}

#[test]
fn a_type_at_risk_is_dropped_only_while_min_values_holds_and_the_rest_cost_little_more() {
    let at_risk = Some(Risk { cause: RiskCause::Reclaim, seen: spotlevel_sim::EPOCH });
    let types = [(TYPES[0].into(), Outlook { at_risk, ..Outlook::default() })].into();
    let weights =
        Weights { unknown_zone: ZoneOutlook { types, ..ZoneOutlook::default() }, ..Weights::default() };
    let weights = Arc::new(weights);
    for (key, least, price_of_the_rest, left) in [
        (labels::INSTANCE_TYPE, 3, 1.1, &TYPES[1..]),
        (labels::INSTANCE_TYPE, 3, 1.2, &TYPES[..]),
        (labels::INSTANCE_TYPE, 4, 1.1, &TYPES[..]),
        ("karpenter.k8s.aws/instance-family", 4, 1.1, &TYPES[..]),
    ] {
        let mut market = catalogue::embedded_market(&"us-east-2".into()).unwrap();
        for (name, price) in market.spot.values_mut().flatten() {
            price.0 = if name.as_str() == TYPES[0] { 1.0 } else { price_of_the_rest };
        }
        let (market, weights) = (Arc::new(market), weights.clone());
        let snapshot = Snapshot { pools: config().pools, market, weights, ..Snapshot::default() };
        let steering = Steering::new(&snapshot, &[], &Default::default());
        let mut claim = claim();
        claim.min_values.insert(key.to_owned(), least);
        steering.decide(&claim).narrowing.unwrap().apply_to(&mut claim);
        assert_eq!(values(&claim, labels::INSTANCE_TYPE), left, "{key} {least}");
    }
}
