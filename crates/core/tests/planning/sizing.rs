//! How much a node will really hold, and when none is needed.

use std::sync::Arc;

use spotlevel_core::{model::*, plan::*};

use super::{helpers::*, workloads};

fn of_types(names: &[&str]) -> Snapshot {
    cluster([pool("any", &[(labels::INSTANCE_TYPE, names)])])
}

fn first_types(plan: &Plan) -> Vec<&str> {
    plan.nodes.iter().map(|node| node.types[0].as_str()).collect()
}

#[test]
fn daemon_sets_are_charged_to_the_types_whose_final_labels_they_select() {
    let exists = |key: &str| Selector(vec![Requirement { key: key.into(), operator: Operator::Exists }]);
    for (node_selector, expected) in [
        (Selector::default(), "c8g.xlarge"),
        (exists(labels::EBS_ZONE), "c8g.xlarge"),
        (exists(labels::HOSTNAME), "c8g.xlarge"),
        (exists(WORK_LABEL), "c8g.xlarge"),
        (selector(labels::POOL, &["any"]), "c8g.xlarge"),
        (selector(CPU, &["4"]), "c8g.large"),
        (selector(labels::ARCH, &["amd64"]), "c8g.large"),
    ] {
        let mut snapshot = of_types(&["c8g.large", "c8g.xlarge"]);
        snapshot.apply(daemon_set(
            "heavy",
            PodSpec { node_selector: node_selector.clone(), ..asking(100, 1587) },
        ));
        snapshot.add(replicas("web", 1, asking(100, 2048)));
        assert_eq!(checked(&snapshot).nodes[0].types, [expected.into()], "{node_selector:?}");
    }
}

#[test]
fn a_starting_node_keeps_room_for_each_daemon_set_once() {
    let mut snapshot = of_types(&["c6g.xlarge"]);
    snapshot.apply(daemon_set("agent", asking(1000, 100)));
    snapshot.add(replicas("web", 2, asking(1000, 100)));
    snapshot.launch(&checked(&snapshot));
    snapshot.add(replicas("late", 1, asking(1000, 100)));
    let before = checked(&snapshot);
    assert_eq!((before.expected.len(), before.nodes.len()), (2, 1));

    let node = node_of(&snapshot, &snapshot.machines[0]);
    let DaemonSet { key, labels, spec, .. } =
        (**snapshot.cluster.daemon_sets.values().next().unwrap()).clone();
    snapshot.machines[0].node = Some(node.name.clone());
    snapshot.apply(
        Pod { key, labels, spec, placement: Placement::Bound(node.name.clone()), ..Pod::default() }.into(),
    );
    snapshot.apply(node.into());
    assert_eq!(checked(&snapshot).expected, before.expected);
}

#[test]
fn a_real_nodes_allocatable_replaces_an_estimate_that_was_too_high() {
    let mut snapshot = of_types(&["c5n.xlarge", "c5n.2xlarge"]);
    let mut spec = asking(100, 0);
    spec.requests.memory_bytes = 9_037_933_121;
    snapshot.add(replicas("web", 1, spec));
    assert_eq!(first_types(&checked(&snapshot)), ["c5n.xlarge"]);
    let real = Resources { cpu_millis: 3920, memory_bytes: 8_949_215_232, pods: 58, ..Resources::default() };
    snapshot.observed_allocatable.insert(("any".into(), "c5n.xlarge".into()), real);
    assert_eq!(first_types(&checked(&snapshot)), ["c5n.2xlarge"]);
}

#[test]
fn one_types_shortfall_warns_of_the_others_of_its_size() {
    let mut snapshot = of_types(&["c6g.xlarge", "c7g.xlarge", "m6g.xlarge"]);
    snapshot.add(replicas("web", 1, asking(100, 6400)));
    assert_eq!(checked(&snapshot).nodes[0].types.len(), 3);
    let real = Resources { pods: 58, ..asking(3920, 6300).requests };
    snapshot.observed_allocatable.insert(("any".into(), "c6g.xlarge".into()), real);
    assert_eq!(checked(&snapshot).nodes[0].types, ["m6g.xlarge".into()]);
}

#[test]
fn a_real_nodes_allocatable_replaces_an_estimate_that_was_too_low() {
    let mut snapshot = of_types(&["r6g.4xlarge"]);
    snapshot.add(replicas("db", 4, asking(100, 30 * 1024)));
    assert_eq!(checked(&snapshot).nodes.len(), 2);
    let real = Resources { pods: 234, ..asking(15_890, 121 * 1024).requests };
    snapshot.observed_allocatable.insert(("any".into(), "r6g.4xlarge".into()), real);
    assert_eq!(checked(&snapshot).nodes.len(), 1);
}

#[test]
fn an_undeclared_startup_taint_causes_no_second_launch() {
    let mut snapshot = of_types(&["c6g.xlarge"]);
    snapshot.add(replicas("web", 1, asking(1000, 100)));
    snapshot.launch(&checked(&snapshot));
    let mut node = node_of(&snapshot, &snapshot.machines[0]);
    (node.ready, node.taints) = (false, vec![Taint::no_schedule("example.com/agent-not-ready")]);
    snapshot.machines[0].node = Some(node.name.clone());
    snapshot.apply(node.into());
    let plan = checked(&snapshot);
    assert_eq!((plan.nodes.len(), plan.expected.len()), (0, 1));
}

#[test]
fn a_reserved_interface_lowers_the_pods_that_a_node_takes() {
    let nodes_with = |reserved_interfaces| {
        let mut snapshot = of_types(&["t3.medium"]);
        let class = Arc::make_mut(&mut snapshot.pools[0]).class.as_mut().unwrap();
        Arc::make_mut(class).kubelet.reserved_interfaces = reserved_interfaces;
        for name in ["cni", "proxy"] {
            snapshot.apply(daemon_set(name, PodSpec { host_network: true, ..asking(10, 10) }));
        }
        snapshot.add(replicas("tiny", 15, asking(10, 10)));
        checked(&snapshot).nodes.iter().map(|node| node.pods.len()).collect::<Vec<_>>()
    };
    assert_eq!((nodes_with(0), nodes_with(1)), (vec![15], vec![10, 5]));
}

#[test]
fn only_unschedulable_pods_cause_a_launch() {
    for placement in
        [Placement::New, Placement::Gated, Placement::OtherScheduler, Placement::Nominated("n".into())]
    {
        let mut snapshot = of_types(&["c6g.xlarge"]);
        snapshot.add(placed(replicas("web", 3, asking(1000, 100)), placement));
        assert_eq!(checked(&snapshot), Plan::default());
    }
}

#[test]
fn new_and_nominated_pods_hold_room_and_gated_ones_do_not() {
    for (placement, launches) in
        [(Placement::New, 1), (Placement::Nominated("n".into()), 1), (Placement::Gated, 0)]
    {
        let mut snapshot = of_types(&["c6g.xlarge"]);
        snapshot.apply(foreign_node("n", A, 2).into());
        snapshot.add(placed(replicas("early", 1, asking(1500, 100)), placement));
        snapshot.add(replicas("web", 1, asking(1500, 100)));
        assert_eq!(checked(&snapshot).nodes.len(), launches);
    }
}

#[test]
fn a_draining_nodes_pods_cause_a_launch_and_a_replaced_nodes_do_not() {
    let mut snapshot = of_types(&["c6g.xlarge"]);
    snapshot.add(replicas("web", 3, asking(1000, 100)));
    settle(&mut snapshot);
    snapshot.machines[0].stage = Stage::Replacing;
    assert_eq!(checked(&snapshot), Plan::default());
    snapshot.machines[0].stage = Stage::Draining;
    assert_eq!(checked(&snapshot).nodes[0].pods.len(), 3);
}

#[test]
fn a_pod_that_no_type_holds_is_told_what_is_short() {
    let mut snapshot = of_types(&["c6g.xlarge"]);
    snapshot.add(replicas("huge", 1, asking(4000, 100)));
    assert_waits(&checked(&snapshot), WaitReason::TooLarge, "at most 3920m of cpu");
    let mut spec = asking(100, 100);
    spec.requests.ephemeral_bytes = 50 * GIB;
    snapshot.add(replicas("huge", 1, spec));
    assert_waits(&checked(&snapshot), WaitReason::TooLarge, "ephemeral-storage");
    snapshot.add(replicas("huge", 1, PodSpec { has_resource_claims: true, ..asking(100, 100) }));
    assert_waits(&checked(&snapshot), WaitReason::Unsupported, "dynamic resource allocation");
}

#[test]
fn mixed_workloads_cost_at_most_a_tenth_more_than_the_fractional_bound() {
    for (seed, capacity_type) in [(0, "spot"), (1, "on-demand"), (2, "spot")] {
        let snapshot = workloads::mixed_deployments(seed, 1000, capacity_type);
        let plan = plan(&snapshot);
        let ratio = hourly_cost(&snapshot, &plan) / workloads::lower_bound(&snapshot, &plan);
        assert!(plan.order.len() == 1000 && (1.0..=1.1).contains(&ratio), "seed {seed}: {ratio}");
    }
}

#[test]
fn karpenters_benchmark_mix_is_placed_in_full_and_only_once() {
    let mut snapshot = workloads::karpenter_mix(500);
    let plan = checked(&snapshot);
    assert!(plan.waiting.is_empty() && (100..120).contains(&plan.nodes.len()), "{}", plan.nodes.len());
    snapshot.launch(&plan);
    assert_eq!(checked(&snapshot).nodes, []);
}
