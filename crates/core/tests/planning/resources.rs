//! Extended resources, reservations, and the labels that pods select nodes by.

use std::sync::Arc;

use spotlevel_core::{model::*, plan::*};

use super::helpers::*;

fn of_types(names: &[&str]) -> Snapshot {
    snapshot([pool("any", &[(labels::INSTANCE_TYPE, names)])])
}

fn wanting(resource: &str, amount: i64) -> PodSpec {
    let mut spec = asking(10, 10);
    spec.requests.set(resource, amount);
    spec
}

fn edit_class(snapshot: &mut Snapshot, edit: impl FnOnce(&mut NodeClass)) {
    edit(Arc::make_mut(Arc::make_mut(&mut snapshot.pools[0]).class.as_mut().unwrap()));
}

fn pods_per_node(plan: &Plan) -> Vec<usize> {
    plan.nodes.iter().map(|node| node.pods.len()).collect()
}

#[test]
fn pod_enis_need_a_trunking_type_and_a_plugin_that_offers_them() {
    let mut snapshot = of_types(&["t3.large", "m4.large", "m5.large"]);
    snapshot.add(replicas("secured", 10, wanting(POD_ENI, 1)));
    let plan = checked(&snapshot);
    assert_eq!(pods_per_node(&plan), [9, 1]);
    assert!(plan.nodes.iter().all(|node| node.types == ["m5.large".into()]));
    snapshot.apply(vpc_cni(PodAddresses::OneEach, false));
    assert_waits(&checked(&snapshot), WaitReason::MissingResource, "ENABLE_POD_ENI");
    snapshot.apply(vpc_cni(PodAddresses::OneEach, true));
    assert_eq!(checked(&snapshot).nodes.len(), 2);
}

#[test]
fn the_estimate_of_pod_enis_is_not_above_what_the_vpc_resource_controller_gives() {
    let catalogue = snapshot([]).market.catalogue.clone();
    for (name, exact) in [("c8g.medium", 4), ("c5.xlarge", 18), ("c5.18xlarge", 107), ("c7i-flex.large", 3)] {
        assert_eq!(catalogue.types[name].pod_enis(), exact, "{name}");
    }
    for (name, real) in [("c7i.8xlarge", 84), ("g5.xlarge", 4), ("g5.2xlarge", 17), ("g4ad.8xlarge", 10)] {
        assert!((1..=real).contains(&catalogue.types[name].pod_enis()), "{name}");
    }
}

#[test]
fn only_a_node_that_is_launched_with_fabric_adapters_has_any() {
    let mut snapshot = of_types(&["c6i.32xlarge", "c6in.32xlarge"]);
    let mut real = asking(127_000, 200_000).requests;
    (real.pods, real.extended) = (300, [(EFA.into(), 1)].into());
    snapshot.observed_allocatable.insert(("any".into(), "c6i.32xlarge".into()), real);
    snapshot.add(replicas("web", 1, asking(100, 100)));
    let plain = checked(&snapshot);
    assert_eq!(plain.nodes[0].custom_labels, Labels::new());
    snapshot.launch(&plain);

    snapshot.add(replicas("mpi", 1, wanting(EFA, 1)));
    let fabric = checked(&snapshot);
    assert_eq!(fabric.nodes[0].custom_labels, label_map(&[(labels::EFA, "true")]));
    snapshot.launch(&fabric);
    assert_eq!(checked(&snapshot).nodes, []);

    snapshot.add(replicas("wide", 1, wanting(EFA, 2)));
    assert_eq!(checked(&snapshot).nodes[0].types, ["c6in.32xlarge".into()]);
}

#[test]
fn neuron_cores_are_counted() {
    let mut snapshot = of_types(&["inf2.xlarge", "m6i.large"]);
    snapshot.add(replicas("model", 3, wanting("aws.amazon.com/neuroncore", 1)));
    assert_eq!(pods_per_node(&checked(&snapshot)), [2, 1]);
}

#[test]
fn a_resource_that_no_node_would_have_is_named_with_its_source() {
    for (resource, fix) in [
        ("example.com/fuse", "NodeOverlay"),
        ("hugepages-2Mi", "NodeOverlay"),
        ("nvidia.com/gpu", "instance types"),
        (EFA, "instance types"),
    ] {
        let mut snapshot = of_types(&["m6i.large"]);
        snapshot.add(replicas("odd", 1, wanting(resource, 1)));
        assert_waits(&checked(&snapshot), WaitReason::MissingResource, resource);
        assert_waits(&checked(&snapshot), WaitReason::MissingResource, fix);
    }
    let mut snapshot = of_types(&["g4dn.xlarge"]);
    snapshot.add(replicas("greedy", 1, wanting("nvidia.com/gpu", 2)));
    assert_waits(&checked(&snapshot), WaitReason::TooLarge, "at most 1 of nvidia.com/gpu");
}

#[test]
fn an_overlay_adds_capacity_where_it_matches_within_the_pools_limits() {
    let mut snapshot = of_types(&["m6i.large"]);
    let pool = Arc::make_mut(&mut snapshot.pools[0]);
    pool.overlays =
        vec![Overlay { nodes: selector(labels::ZONE, &[B]), capacity: [("a.b/c".into(), 2)].into() }];
    pool.limits.insert("a.b/c".into(), 4);
    snapshot.add(replicas("fs", 5, wanting("a.b/c", 1)));
    let plan = checked(&snapshot);
    assert_eq!((pods_per_node(&plan), zones_used(&plan)), (vec![2, 2], vec![B]));
    assert_waits(&plan, WaitReason::PoolLimit, "a.b/c");
}

#[test]
fn huge_pages_come_out_of_a_nodes_memory() {
    let mut snapshot = of_types(&["m6i.large"]);
    snapshot.add(replicas("web", 2, asking(100, 3000)));
    assert_eq!(checked(&snapshot).nodes.len(), 1);
    let capacity = [("hugepages-2Mi".into(), 2 * GIB)].into();
    Arc::make_mut(&mut snapshot.pools[0]).overlays = vec![Overlay { capacity, ..Overlay::default() }];
    assert_eq!(checked(&snapshot).nodes.len(), 2);
}

#[test]
fn only_bottlerocket_reserves_memory_by_the_pod_limit() {
    let it = snapshot([]).market.catalogue.types["m6i.large"].clone();
    let reserved_mib = |family| {
        let kubelet = Kubelet { max_pods: Some(110), reserved_interfaces: 1, ..Kubelet::default() };
        NodeClass { family, kubelet, ..NodeClass::default() }.kube_reserved(&it).memory_bytes / MIB
    };
    assert_eq!([ImageFamily::Al2023, ImageFamily::Bottlerocket].map(reserved_mib), [574, 1465]);
}

#[test]
fn types_that_reserve_different_amounts_do_not_share_a_launch() {
    let mut snapshot = of_types(&["g4dn.xlarge", "g6.xlarge"]);
    edit_class(&mut snapshot, |class| class.kubelet.max_pods = Some(110));
    let market = Arc::make_mut(&mut snapshot.market);
    market.spot.values_mut().flat_map(|it| it.values_mut()).for_each(|it| it.0 = 0.5);
    snapshot.add(replicas("web", 1, asking(100, 100)));
    assert_eq!(checked(&snapshot).nodes[0].types.len(), 1);
}

#[test]
fn a_type_that_cannot_boot_the_image_is_never_chosen() {
    let launched = |name: &str, family| {
        let mut snapshot = of_types(&[name]);
        snapshot.market = Arc::new(spotlevel_core::catalogue::embedded_market(&"us-east-1".into()).unwrap());
        assert!(snapshot.market.catalogue.types.contains_key(name));
        edit_class(&mut snapshot, |class| class.family = family);
        snapshot.add(replicas("web", 1, asking(100, 100)));
        checked(&snapshot).nodes.len()
    };
    assert_eq!(["m1.small", "c1.medium", "m5.large"].map(|it| launched(it, ImageFamily::Al2023)), [0, 0, 1]);
    assert_eq!(launched("m1.small", ImageFamily::Custom), 0);
    assert_eq!([ImageFamily::Al2023, ImageFamily::Bottlerocket].map(|it| launched("a1.large", it)), [0, 1]);
}

#[test]
fn a_daemon_set_is_charged_what_its_real_pods_ask_for_as_long_as_they_do() {
    let mut snapshot = of_types(&["m6g.xlarge", "m6g.2xlarge"]);
    snapshot.apply(daemon_set("agent", asking(0, 0)));
    snapshot.add(replicas("web", 1, asking(3600, 256)));
    assert_eq!(checked(&snapshot).nodes[0].vcpus, 4);

    let spec =
        Arc::new(PodSpec { owner: PodOwner::DaemonSet, daemon_set: Some("agent".into()), ..asking(500, 0) });
    let key = ObjectKey::new("kube-system", "agent-x");
    snapshot.apply(
        Pod { key: key.clone(), spec, placement: Placement::Bound("n".into()), ..Pod::default() }.into(),
    );
    assert_eq!(checked(&snapshot).nodes[0].vcpus, 8);
    snapshot.apply(Change::Pod(key, None));
    assert_eq!(checked(&snapshot).nodes[0].vcpus, 4);
}

#[test]
fn a_pod_may_select_on_the_labels_that_karpenter_adds() {
    for (key, first) in [
        ("karpenter.sh/registered", "m6i.large"),
        ("karpenter.sh/initialized", "m6i.large"),
        ("nvidia.com/gpu.present", "g4dn.xlarge"),
    ] {
        let mut snapshot = of_types(&["m6i.large", "g4dn.xlarge"]);
        snapshot.add(replicas(
            "web",
            1,
            PodSpec { node_selector: selector(key, &["true"]), ..asking(100, 100) },
        ));
        assert_eq!(checked(&snapshot).nodes[0].types, [first.into()], "{key}");
    }
}

#[test]
fn ekss_label_for_the_capacity_type_is_always_true() {
    let mut labelled = pool("any", &[EITHER_CAPACITY]);
    labelled.labels = label_map(&[(labels::EKS_CAPACITY_TYPE, "ON_DEMAND")]);
    let restricted = pool("any", &[EITHER_CAPACITY, (labels::EKS_CAPACITY_TYPE, &["ON_DEMAND"])]);
    let selecting = selector(labels::EKS_CAPACITY_TYPE, &["ON_DEMAND"]);
    for (pool, node_selector) in [(labelled, selecting), (restricted, Selector::default())] {
        let mut snapshot = cluster([pool]);
        snapshot.add(replicas("web", 1, PodSpec { node_selector, ..asking(100, 100) }));
        assert_eq!(checked(&snapshot).nodes[0].capacity_type, CapacityType::OnDemand);
    }
}
