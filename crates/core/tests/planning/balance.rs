//! Which zone gets the next node, in each mode.

use std::sync::Arc;

use spotlevel_core::{model::*, plan::*};

use super::helpers::*;

const SMALL: (&str, &[&str]) = (CPU, &["4", "8"]);

fn web(pools: impl IntoIterator<Item = Pool>, pods: usize) -> Snapshot {
    let mut snapshot = cluster(pools);
    let spec = PodSpec { node_selector: selector(labels::ARCH, &["arm64"]), ..asking(1000, 1024) };
    snapshot.add(replicas("web", pods, spec));
    snapshot
}

fn pool_per_zone(names: [&str; 2]) -> [Pool; 2] {
    [0, 1].map(|nth| pool(names[nth], &[SMALL, (labels::ZONE, &[ZONES[nth]])]))
}

fn is_on_demand(node: &PlannedNode) -> bool {
    node.capacity_type == CapacityType::OnDemand
}

#[test]
fn equal_pools_fill_their_zones_evenly_whatever_their_names_order_or_prices() {
    for (names, reversed, discount) in
        [(["a", "b"], false, 1.0), (["b", "a"], true, 1.0), (["a", "b"], false, 0.85)]
    {
        let mut snapshot = web(pool_per_zone(names), 160);
        if reversed {
            snapshot.pools.reverse();
        }
        Arc::make_mut(&mut snapshot.market)
            .spot
            .get_mut(B)
            .unwrap()
            .values_mut()
            .for_each(|it| it.0 *= discount);
        let plan = checked(&snapshot);
        let [a, b, _] = new_vcpus(&plan);
        assert!(a.abs_diff(b) <= 8 && f64::from(a + b) <= 1.35 * 160.0, "{a} and {b}");
        assert!(plan.waiting.is_empty() && plan.nodes.iter().all(|node| node.arch == Arch::Arm64));
    }
}

#[test]
fn a_small_scale_up_reaches_every_zone_although_one_large_node_would_hold_it() {
    let vcpus = new_vcpus(&checked(&web([pool("any", &[])], 12)));
    assert!(vcpus.iter().all(|zone| (4..=8).contains(zone)), "{vcpus:?}");
}

#[test]
fn pods_that_arrive_one_at_a_time_take_turns_among_the_zones() {
    let mut snapshot = cluster([pool("any", &[ARM, (CPU, &["4"])])]);
    for nth in 0..27 {
        snapshot.add(replicas(&format!("app{nth}"), 1, asking(1000, 1024)));
        settle(&mut snapshot);
        assert!(gap(&balances(&snapshot)[0]) <= 4);
    }
    assert_eq!(snapshot.machines.len(), 9);
}

#[test]
fn pods_tied_to_a_zone_are_counted_before_the_others_level_it() {
    let mut snapshot = web([pool("any", &[ARM, SMALL])], 28);
    snapshot.add(replicas(
        "tied",
        14,
        PodSpec { node_selector: selector(labels::ZONE, &[A]), ..asking(1000, 1024) },
    ));
    settle(&mut snapshot);
    assert!(gap(&balances(&snapshot)[0]) <= 8, "{:?}", balances(&snapshot));
}

#[test]
fn each_architecture_and_each_group_is_levelled_on_its_own() {
    let batch = Pool { taints: vec![Taint::no_schedule("batch")], ..pool("batch", &[ARM, SMALL]) };
    let mut snapshot = web([pool("any", &[SMALL]), batch], 21);
    snapshot.add(replicas(
        "x86",
        21,
        PodSpec { node_selector: selector(labels::ARCH, &["amd64"]), ..asking(1000, 1024) },
    ));
    let (node_selector, tolerations) = (selector(labels::POOL, &["batch"]), vec![Toleration::default()]);
    snapshot.add(replicas("job", 21, PodSpec { node_selector, tolerations, ..asking(1000, 1024) }));
    settle(&mut snapshot);
    let all = balances(&snapshot);
    assert_eq!(all.len(), 3);
    assert!(all.iter().flat_map(|it| it.zones.values()).all(|zone| zone.own_vcpus > 0), "{all:?}");
}

#[test]
fn best_effort_spills_to_spot_elsewhere_and_then_repays_the_zone() {
    let mut snapshot = web([pool("any", &[SMALL, EITHER_CAPACITY])], 42);
    outlook(&mut snapshot, A, Arch::Arm64).short = true;
    let spilled = settle(&mut snapshot);
    assert_eq!(new_vcpus(&spilled)[0], 0);
    assert!(!spilled.nodes.iter().any(is_on_demand));
    assert_eq!(spilled.nodes.last().unwrap().reason.zone.because, ZoneCause::InPlaceOf(A.into()));
    assert!(balances(&snapshot)[0].skew > 0.4, "an outage shows as skew");

    outlook(&mut snapshot, A, Arch::Arm64).short = false;
    snapshot.add(replicas(
        "more",
        14,
        PodSpec { node_selector: selector(labels::ARCH, &["arm64"]), ..asking(1000, 1024) },
    ));
    assert_eq!(zones_used(&checked(&snapshot)), [A]);
}

#[test]
fn a_short_zone_is_tried_before_on_demand_but_a_blocked_one_is_not() {
    let mut snapshot = web([pool("any", &[SMALL, EITHER_CAPACITY])], 21);
    outlook(&mut snapshot, A, Arch::Arm64).short = true;
    [B, C].iter().for_each(|zone| dry_up(&mut snapshot, "any", zone));
    assert!(checked(&snapshot).nodes.iter().all(|node| node.zone.as_str() == A && !is_on_demand(node)));

    dry_up(&mut snapshot, "any", A);
    let plan = checked(&snapshot);
    assert!(plan.nodes.iter().all(|node| is_on_demand(node) && node.reason.pool.spot_unavailable));
    assert!(new_vcpus(&plan).iter().all(|zone| *zone > 0));
}

#[test]
fn a_spot_only_pool_waits_when_no_zone_has_spot() {
    let mut snapshot = web([pool("any", &[SMALL])], 3);
    ZONES.iter().for_each(|zone| dry_up(&mut snapshot, "any", zone));
    assert_waits(&checked(&snapshot), WaitReason::NoCapacity, "no spot capacity");
}

#[test]
fn strict_buys_on_demand_in_the_short_zone_only() {
    for blocked in [false, true] {
        let mut snapshot = web([pool("any", &[SMALL, EITHER_CAPACITY])], 63);
        snapshot.policy.mode = BalanceMode::Strict;
        outlook(&mut snapshot, A, Arch::Arm64).short = !blocked;
        if blocked {
            dry_up(&mut snapshot, "any", A);
        }
        let plan = settle(&mut snapshot);
        assert!(plan.nodes.iter().all(|node| is_on_demand(node) == (node.zone.as_str() == A)));
        assert!(plan.waiting.is_empty() && gap(&balances(&snapshot)[0]) <= 8);
    }
}

#[test]
fn strict_never_spills_and_names_the_zone_that_it_waits_for() {
    let mut snapshot = web(pool_per_zone(["a", "b"]), 60);
    snapshot.policy.mode = BalanceMode::Strict;
    dry_up(&mut snapshot, "a", A);
    let plan = settle(&mut snapshot);
    assert_eq!(plan.nodes.len(), 1);
    assert_waits(&plan, WaitReason::StrictBalance, A);
    assert_eq!(checked(&snapshot).nodes, []);
}

#[test]
fn weights_of_nine_and_three_tenths_give_three_quarters_and_a_quarter_and_are_followed() {
    let mut snapshot = web(pool_per_zone(["a", "b"]), 160);
    snapshot.policy.mode = BalanceMode::Weighted;
    outlook(&mut snapshot, A, Arch::Arm64).weight = 0.9;
    outlook(&mut snapshot, B, Arch::Arm64).weight = 0.3;
    let [a, b, _] = new_vcpus(&settle(&mut snapshot)).map(f64::from);
    assert!((a - 0.75 * (a + b)).abs() <= 8.0, "{a} and {b}");

    outlook(&mut snapshot, B, Arch::Arm64).weight = 0.9;
    snapshot.add(replicas(
        "more",
        40,
        PodSpec { node_selector: selector(labels::ARCH, &["arm64"]), ..asking(1000, 1024) },
    ));
    assert_eq!(zones_used(&checked(&snapshot)), [B]);
}

#[test]
fn weights_alone_do_not_unlevel_the_other_modes() {
    let mut snapshot = web(pool_per_zone(["a", "b"]), 80);
    outlook(&mut snapshot, A, Arch::Arm64).weight = 0.05;
    let plan = checked(&snapshot);
    let [a, b, _] = new_vcpus(&plan);
    assert!(a.abs_diff(b) <= 8);
    assert_eq!(plan.nodes[0].zone.as_str(), B, "a tie goes to the higher weight");
}

#[test]
fn an_excluded_zone_gets_nothing_and_has_no_share_even_in_strict() {
    let mut snapshot = web([pool("any", &[SMALL])], 28);
    snapshot.policy.mode = BalanceMode::Strict;
    snapshot.blocks.zones.insert(C.into(), Exclusion::ZonalShift);
    snapshot.add(replicas(
        "tied",
        1,
        PodSpec { node_selector: selector(labels::ZONE, &[C]), ..asking(100, 100) },
    ));
    let plan = settle(&mut snapshot);
    assert_eq!(zones_used(&plan), [A, B]);
    assert_eq!(plan.waiting.len(), 1);
    assert_waits(&plan, WaitReason::ZoneExcluded, "zonal shift");
    let balance = &balances(&snapshot)[0];
    assert_eq!(ZONES.map(|zone| balance.zones[zone].share), [0.5, 0.5, 0.0]);
    assert!(balance.skew >= 0.5);
}

#[test]
fn a_local_zone_is_used_only_by_a_pool_that_names_it() {
    let planned = |requirements: &[(&str, &[&str])]| {
        let mut snapshot = web([pool("any", requirements)], 21);
        let catalogue = Arc::make_mut(&mut Arc::make_mut(&mut snapshot.market).catalogue);
        catalogue.zones.get_mut(C).unwrap().local = true;
        (new_vcpus(&checked(&snapshot))[2] > 0, balances(&snapshot)[0].zones.contains_key(C))
    };
    assert_eq!(planned(&[SMALL]), (false, false));
    assert_eq!(planned(&[SMALL, (labels::ZONE, &[A, C])]), (true, true));
}

#[test]
fn a_local_zone_without_spot_goes_to_on_demand_after_one_refusal() {
    let here = (labels::ZONE, &[C][..]);
    let mut snapshot =
        web([Pool { priority: 50, ..pool("spot", &[here]) }, pool("steady", &[here, ON_DEMAND])], 1);
    let catalogue = Arc::make_mut(&mut Arc::make_mut(&mut snapshot.market).catalogue);
    catalogue.zones.get_mut(C).unwrap().local = true;
    assert_eq!(checked(&snapshot).nodes[0].pool.as_str(), "spot");
    dry_up(&mut snapshot, "spot", C);
    let node = &checked(&snapshot).nodes[0];
    assert_eq!((node.pool.as_str(), node.reason.pool.because), ("steady", PoolCause::Fallback));
}
