//! Spot that costs more than on-demand, or is at risk.

use std::sync::Arc;

use itertools::Itertools;
use spotlevel_core::{model::*, plan::*};

use super::helpers::*;

const SMALL: &str = "g4dn.xlarge";
const HUGE: &str = "g4dn.16xlarge";

/// One pod, and no Spot of the small type in the zones that are `dry`.
fn scene(zones: &[&str], dry: &[&str], spec: PodSpec) -> Snapshot {
    let mut snapshot = snapshot([pool(
        "gpu",
        &[(labels::INSTANCE_TYPE, &[SMALL, HUGE]), (labels::ZONE, zones), EITHER_CAPACITY],
    )]);
    let market = Arc::make_mut(&mut snapshot.market);
    market.on_demand.extend([(SMALL.into(), UsdPerHour(0.89)), (HUGE.into(), UsdPerHour(7.0))]);
    for prices in market.spot.values_mut() {
        prices.extend([(SMALL.into(), UsdPerHour(0.4)), (HUGE.into(), UsdPerHour(5.83))]);
    }
    for zone in dry {
        snapshot
            .blocks
            .offerings
            .insert(Offering::spot(&(*zone).into(), &SMALL.into()), FailureReason::Capacity);
    }
    snapshot.add(replicas("job", 1, spec));
    snapshot
}

fn choice(snapshot: &Snapshot) -> String {
    let [node] = &checked(snapshot).nodes[..] else { panic!("one node was due") };
    format!("{} {} {}", node.zone, node.capacity_type, node.types.iter().join(" "))
}

#[test]
fn on_demand_is_taken_where_the_only_spot_costs_more_and_the_reason_says_so() {
    let snapshot = scene(&[A], &[A], asking(2000, 4096));
    assert_eq!(choice(&snapshot), format!("{A} on-demand {SMALL}"));
    let reason = checked(&snapshot).nodes[0].reason.to_string();
    assert!(reason.contains("on-demand as the Spot to be had costs more"), "{reason}");
}

#[test]
fn cheap_spot_in_another_zone_comes_before_on_demand_except_in_strict_mode() {
    let mut snapshot = scene(&[A, B], &[A], asking(2000, 4096));
    let mut ahead = full_node("other", B, 64);
    ahead.labels.insert(labels::ARCH.to_owned(), "amd64".to_owned());
    snapshot.apply(ahead.into());
    assert_eq!(choice(&snapshot), format!("{B} spot {SMALL}"));
    snapshot.policy.mode = BalanceMode::Strict;
    assert_eq!(choice(&snapshot), format!("{A} on-demand {SMALL}"));
}

#[test]
fn dear_spot_is_kept_for_a_pod_that_needs_its_size_or_insists_on_spot() {
    let insisting =
        PodSpec { node_selector: selector(labels::CAPACITY_TYPE, &["spot"]), ..asking(2000, 4096) };
    for spec in [asking(40_000, 4096), insisting] {
        assert_eq!(choice(&scene(&[A], &[A], spec)), format!("{A} spot {HUGE}"));
    }
}

/// Two types of one size, at these Spot prices and at 0.12 on demand.
fn pair(prices: [f64; 2]) -> Snapshot {
    let types = ["c6g.xlarge", "c7g.xlarge"];
    let mut snapshot =
        cluster([pool("any", &[(labels::INSTANCE_TYPE, &types), (labels::ZONE, &[A]), EITHER_CAPACITY])]);
    let market = Arc::make_mut(&mut snapshot.market);
    for (name, price) in types.into_iter().zip(prices) {
        market.on_demand.insert(name.into(), UsdPerHour(0.12));
        market.spot.get_mut(A).unwrap().insert(name.into(), UsdPerHour(price));
    }
    snapshot.add(replicas("web", 1, asking(3000, 1024)));
    snapshot
}

#[test]
fn a_fleet_lists_no_spot_type_above_the_on_demand_price_however_fast_it_is() {
    assert_eq!(choice(&pair([0.1, 0.11])), format!("{A} spot c6g.xlarge c7g.xlarge"));
    let mut snapshot = pair([0.1, 0.13]);
    assert_eq!(choice(&snapshot), format!("{A} spot c6g.xlarge"));
    snapshot.performance = Arc::new(Performance::from_rates([("c6g", 1.0), ("c7g", 2.0)]));
    ask_for_fast_cores(&mut snapshot);
    assert_eq!(choice(&snapshot), format!("{A} spot c6g.xlarge"));
}

#[test]
fn a_type_at_risk_is_left_out_of_a_fleet_unless_the_others_cost_far_more() {
    for (other_price, fleet) in [(0.06, "c7g.xlarge"), (0.1, "c6g.xlarge")] {
        let mut snapshot = pair([0.05, other_price]);
        let at_risk = Some(Risk { cause: RiskCause::Depth, seen: snapshot.now });
        outlook(&mut snapshot, A, Arch::Arm64)
            .types
            .insert("c6g.xlarge".into(), Outlook { at_risk, ..Outlook::default() });
        assert_eq!(choice(&snapshot), format!("{A} spot {fleet}"));
    }
}
