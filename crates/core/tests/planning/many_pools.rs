//! Rounds so large that each pod gets a shortlist of pools.

use std::sync::Arc;

use itertools::Itertools;
use spotlevel_core::{model::*, plan::*};

use super::{helpers::*, mixes::*};

const FAMILIES: [&str; 9] = ["c6g", "c7g", "m6g", "r6g", "c5", "c6i", "m6i", "r6i", "t3"];
/// With these, a round passes the count of options from which it takes shortlists.
const POOLS: usize = 60;
const UNLIKE_PODS: i64 = 150;

fn with_unlike_pods(pools: impl Iterator<Item = Pool>) -> Snapshot {
    let mut snapshot = cluster(pools);
    for nth in 0..UNLIKE_PODS {
        snapshot.add(replicas(&format!("app{nth}"), 1, asking(3000 - 19 * nth, 200 + 37 * nth % 3000)));
    }
    snapshot
}

fn alike_pools() -> impl Iterator<Item = Pool> {
    (0..POOLS).map(|nth| pool(&format!("pool-{nth:02}"), &[EITHER_CAPACITY]))
}

#[test]
fn copies_of_a_pool_give_the_nodes_of_the_first() {
    let nodes = |snapshot: Snapshot| {
        checked(&snapshot).nodes.into_iter().map(|it| (it.pool, it.zone, it.types, it.pods)).collect_vec()
    };
    assert_eq!(nodes(with_unlike_pods(alike_pools())), nodes(with_unlike_pods(alike_pools().take(1))));
}

#[test]
fn pools_fill_in_order_of_priority_and_the_last_has_its_reason() {
    let limited =
        alike_pools().zip(0..).map(|(pool, priority)| Pool { priority, max_nodes: Some(3), ..pool });
    let plan = checked(&with_unlike_pods(limited));
    assert!(plan.waiting.is_empty());
    let used = plan.nodes.iter().map(|it| it.pool.clone()).dedup().collect_vec();
    assert!(used.len() > 1, "{used:?}");
    assert_eq!(used, alike_pools().map(|it| it.name).sorted().rev().take(used.len()).collect_vec());
    assert_eq!(plan.nodes.last().unwrap().reason.pool.because, PoolCause::Fallback);
}

#[test]
fn a_pool_that_goes_first_gets_exactly_the_pods_that_it_holds() {
    let small = Pool { priority: 10, ..pool("small", &[(CPU, &["1"])]) };
    let snapshot = with_unlike_pods(alike_pools().chain([small]));
    let plan = checked(&snapshot);
    assert!(plan.waiting.is_empty());
    let millis = |node: &PlannedNode| snapshot.cluster.pods[&node.pods[0]].spec.requests.cpu_millis;
    // A node of one vCPU has 940m for pods. The first pod of a node is the one that it was opened for.
    assert!(plan.nodes.iter().all(|node| (millis(node) <= 940) == (node.pool.as_str() == "small")));
    assert!(plan.nodes.iter().any(|node| node.pool.as_str() == "small"));
}

#[test]
fn every_pod_gets_a_node_and_the_zones_are_level_among_unlike_pools() {
    for seed in seeds("SPOTLEVEL_PLAN_SEEDS", 4) {
        let dice = &mut Dice::new(seed);
        let pools = (0..2 * POOLS).map(|nth| {
            let (families, zones) = ([dice.some(&FAMILIES), vec!["c6g"]].concat(), dice.some(&ZONES));
            let requirements = [(FAMILY, &families[..]), (labels::ZONE, &zones), EITHER_CAPACITY];
            let kubelet = Kubelet { max_pods: Some(20 + nth as u32), ..Kubelet::default() };
            Pool {
                class: Some(Arc::new(NodeClass { kubelet, ..NodeClass::default() })),
                min_values: dice.one_in(4).then(|| (FAMILY.to_owned(), 1)).into_iter().collect(),
                ..pool(&format!("pool-{nth}"), &requirements)
            }
        });
        let mut snapshot = with_unlike_pods(pools);
        snapshot.policy.mode = dice.pick(BalanceMode::ALL);
        let rule = PodSpec { spread: vec![spread(labels::ZONE, "web", true)], ..asking(120, 100) };
        snapshot.add(replicas("web", 9, rule));
        assert!(settle(&mut snapshot).waiting.is_empty(), "seed {seed}");
        for balance in balances(&snapshot) {
            assert!(gap(&balance) <= balance.largest_node_vcpus, "seed {seed}: {balance:?}");
        }
    }
}
