//! Which pool serves a pod, and how far it may grow.

use itertools::Itertools;
use spotlevel_core::{model::*, plan::*};

use super::helpers::*;

fn limited(resource: &str, amount: i64) -> Pool {
    Pool { limits: [(resource.into(), amount)].into(), ..pool("limited", &[ARM]) }
}

fn with_pods(pools: impl IntoIterator<Item = Pool>, pods: usize) -> Snapshot {
    let mut snapshot = cluster(pools);
    snapshot.add(replicas("web", pods, asking(1000, 1024)));
    snapshot
}

#[test]
fn priority_beats_spot_and_price_until_the_pool_is_full() {
    let first = Pool { priority: 10, limits: [("cpu".into(), 16_000)].into(), ..pool("first", &[ON_DEMAND]) };
    let plan = checked(&with_pods([pool("spot", &[]), first], 40));
    let pools = plan.nodes.iter().map(|node| (node.pool.as_str(), node.reason.pool.because)).dedup();
    assert_eq!(pools.collect_vec(), [("first", PoolCause::Priority), ("spot", PoolCause::Fallback)]);
    assert_eq!(plan.waiting, []);
}

#[test]
fn a_limit_counts_starting_and_draining_nodes_and_is_shared_among_the_zones() {
    let mut snapshot = with_pods([limited("cpu", 24_000)], 100);
    let plan = checked(&snapshot);
    assert_eq!(new_vcpus(&plan), [8, 8, 8]);
    assert_waits(&plan, WaitReason::PoolLimit, "limit on cpu");
    snapshot.launch(&plan);
    assert_eq!(checked(&snapshot).nodes, []);
    snapshot.join();
    snapshot.machines[0].stage = Stage::Draining;
    assert_eq!(checked(&snapshot).nodes, []);
}

#[test]
fn a_memory_limit_holds_whichever_type_ec2_picks() {
    let memory_mib = |limit_gib: i64| {
        let mut snapshot = cluster([limited("memory", limit_gib * GIB)]);
        snapshot.add(replicas("web", 1, asking(3000, 1024)));
        let types = checked(&snapshot).nodes.remove(0).types;
        types.iter().map(|name| snapshot.market.catalogue.types[name].memory_mib).max().unwrap()
    };
    assert_eq!((memory_mib(10), memory_mib(100)), (8192, 16_384));
}

#[test]
fn an_unanswered_launch_is_charged_for_the_largest_type_that_it_could_be() {
    let mut snapshot = cluster([limited("memory", 20 * GIB)]);
    snapshot.add(replicas("web", 1, asking(3000, 1024)));
    snapshot.launch(&checked(&snapshot));
    snapshot.add(replicas("more", 1, asking(3000, 1024)));
    assert_eq!(checked(&snapshot).nodes.len(), 1);
    snapshot.machines[0].id = MachineId::Intended("intent".into(), 0);
    assert_waits(&checked(&snapshot), WaitReason::PoolLimit, "limit on memory");
}

#[test]
fn a_limit_on_gpus_leaves_other_pods_alone() {
    let mut snapshot =
        with_pods([Pool { limits: [("nvidia.com/gpu".into(), 2)].into(), ..pool("any", &[]) }], 20);
    let mut trainer = asking(1000, 1024);
    trainer.requests.set("nvidia.com/gpu", 1);
    snapshot.add(replicas("trainer", 3, trainer));
    let plan = checked(&snapshot);
    assert_eq!(plan.waiting.len(), 1);
    assert_waits(&plan, WaitReason::PoolLimit, "nvidia.com/gpu");
}

#[test]
fn a_pool_of_few_nodes_gets_nodes_large_enough_for_all_its_pods() {
    let few = || Pool { max_nodes: Some(2), ..pool("few", &[ARM]) };
    let plan = checked(&with_pods([few()], 24));
    assert_eq!((plan.nodes.len(), plan.waiting.len()), (2, 0));
    assert_waits(&checked(&with_pods([few()], 40)), WaitReason::PoolLimit, "limit on nodes");
}

#[test]
fn urgent_pods_get_what_a_limit_leaves() {
    let mut snapshot = cluster([limited("cpu", 4000)]);
    snapshot.add(replicas("batch", 3, asking(3000, 1024)));
    snapshot.add(replicas("urgent", 1, PodSpec { priority: 1000, ..asking(2000, 1024) }));
    assert_eq!(checked(&snapshot).order, [ObjectKey::new("default", "urgent-0")]);
}

#[test]
fn a_minimum_size_is_met_across_the_zones_counting_the_nodes_for_pods() {
    let mut snapshot = with_pods([Pool { min_nodes: 3, ..pool("kept", &[ARM, (CPU, &["4"])]) }], 1);
    let plan = settle(&mut snapshot);
    assert_eq!(new_vcpus(&plan), [4, 4, 4]);
    assert_eq!(plan.nodes[2].reason.pool.because, PoolCause::MinimumSize);
    assert_eq!(checked(&snapshot), Plan::default());
}

#[test]
fn a_blocked_pool_passes_its_pods_on_or_gives_its_cause() {
    let mut snapshot = with_pods([Pool { priority: 9, ..pool("broken", &[]) }, pool("spare", &[])], 1);
    snapshot.blocks.pools.insert("broken".into(), "its nodes never join".into());
    assert_eq!(checked(&snapshot).nodes[0].pool.as_str(), "spare");
    snapshot.pools.pop();
    assert_waits(&checked(&snapshot), WaitReason::PoolBlocked, "its nodes never join");
}

#[test]
fn custom_requirements_become_labels_that_suit_the_pod() {
    let mut custom = pool("custom", &[("tier", &["gold", "silver"])]);
    custom.requirements.push(Requirement { key: "team".into(), operator: Operator::Exists });
    let mut snapshot = cluster([custom]);
    let wanted = label_map(&[("team", "shop"), ("tier", "silver")]);
    snapshot.add(replicas(
        "web",
        1,
        PodSpec { node_selector: Selector::exactly(&wanted), ..asking(100, 100) },
    ));
    let plan = checked(&snapshot);
    assert_eq!(plan.nodes[0].custom_labels, wanted);
    snapshot.launch(&plan);
    snapshot.add(replicas(
        "odd",
        1,
        PodSpec { node_selector: selector("tier", &["bronze"]), ..asking(100, 100) },
    ));
    let plan = checked(&snapshot);
    assert_eq!(plan.nodes, []);
    assert_waits(&plan, WaitReason::NoMatchingPool, "no node with tier In [bronze]");
}

#[test]
fn a_taint_is_named_when_it_alone_keeps_a_pod_out_and_a_soft_one_only_discourages() {
    let tainted = |effect| Pool {
        priority: 9,
        taints: vec![Taint { effect, ..Taint::no_schedule("team") }],
        ..pool("theirs", &[])
    };
    assert_waits(
        &checked(&with_pods([tainted(TaintEffect::NoSchedule)], 1)),
        WaitReason::Taint,
        "team:NoSchedule",
    );
    let soft = || tainted(TaintEffect::PreferNoSchedule);
    assert_eq!(checked(&with_pods([soft()], 1)).nodes[0].pool.as_str(), "theirs");
    assert_eq!(checked(&with_pods([soft(), pool("open", &[])], 1)).nodes[0].pool.as_str(), "open");
}
