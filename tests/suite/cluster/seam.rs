//! The Cluster seam's writes, as the API server answers them under the chart's rights.

use std::time::Duration;

use serde_json::{Value, json};
use spotlevel_core::model::{FINALIZER, Node, ObjectKey, Pod, Taint};
use spotlevel_engine::cluster::{
    Cluster, ClusterError, Eviction, INTENTS_CONFIG_MAP, KubeEvent, LEASE, Lease, NodePatch, Subject,
};
use spotlevel_k8s::KubeCluster;

use super::fixtures::{PODS, ZONE_A, foreign_node, pod, protect_web};
use crate::support::{
    kube::{ChartMode, ControlPlane, NODES, node_object, ready_condition},
    process::eventually,
};

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn the_seam_keeps_its_promises_on_a_real_api_server() {
    let plane = ControlPlane::start();
    let cluster = plane.seam(&plane.install_chart_rights(ChartMode::Provision));
    documents_are_written_by_compare_and_swap(&plane, &cluster);
    the_lease_is_written_by_compare_and_swap(&plane, &cluster);
    a_patch_of_a_list_conflicts_with_any_change_and_others_do_not(&plane, &cluster);
    a_node_that_reuses_a_name_is_left_alone(&plane, &cluster);
    a_budget_refuses_an_eviction_by_name_but_not_a_deletion(&plane, &cluster);
    a_patch_of_taints_keeps_the_times_of_others(&plane, &cluster);
    the_identity_and_a_nodes_pods_are_read_afresh(&plane, &cluster);
    a_denial_names_the_right(&plane, &cluster);
}

fn documents_are_written_by_compare_and_swap(plane: &ControlPlane, cluster: &KubeCluster) {
    let key = ObjectKey::new("kube-system", INTENTS_CONFIG_MAP);
    plane.block_on(async {
        assert_eq!(cluster.read_document(&key).await, Ok(None));
        assert_eq!(cluster.write_document(&key, "a", Some(&"1".into())).await, Err(ClusterError::Conflict));
        let first = cluster.write_document(&key, "a", None).await.unwrap();
        assert_eq!(cluster.write_document(&key, "b", None).await, Err(ClusterError::Conflict));

        let second = cluster.write_document(&key, "a", Some(&first)).await.unwrap();
        assert_ne!(first, second, "rewriting the same text must fence off the previous writer");
        assert_eq!(cluster.write_document(&key, "c", Some(&first)).await, Err(ClusterError::Conflict));
        let stored = cluster.read_document(&key).await.unwrap().unwrap();
        assert_eq!((stored.value.as_str(), stored.revision), ("a", second));
    });
}

fn the_lease_is_written_by_compare_and_swap(plane: &ControlPlane, cluster: &KubeCluster) {
    let key = ObjectKey::new("kube-system", LEASE);
    let renewed = "2026-01-05T10:00:00.25Z".parse().unwrap();
    let held = Lease {
        holder: Some("one@127.0.0.1:1".into()),
        duration: Duration::from_secs(15),
        renewed,
        provisions: true,
    };
    let released = Lease { holder: None, ..held.clone() };
    plane.block_on(async {
        let first = cluster.write_lease(&key, &held, None).await.unwrap();
        assert_eq!(cluster.read_lease(&key).await.unwrap().unwrap().value, held);
        cluster.write_lease(&key, &released, Some(&first)).await.unwrap();
        assert_eq!(cluster.write_lease(&key, &held, Some(&first)).await, Err(ClusterError::Conflict));
        assert_eq!(cluster.read_lease(&key).await.unwrap().unwrap().value, released);
    });
}

fn a_patch_of_taints_keeps_the_times_of_others(plane: &ControlPlane, cluster: &KubeCluster) {
    let theirs =
        json!({"key": "example.com/theirs", "effect": "NoExecute", "timeAdded": "2026-01-02T03:04:05Z"});
    let (created, path) = (created_node(plane, "tainted"), format!("{NODES}/tainted"));
    plane.call(
        "PATCH",
        &path,
        &json!({"spec": {"taints": [theirs, {"key": "ours", "effect": "NoSchedule"}]}}),
    );
    // The node controller may add a taint of its own meanwhile.
    eventually("the patch", || {
        let node = plane.block_on(cluster.patch_node(&created, &NodePatch::default())).unwrap();
        let taints = Some(node.taints.iter().filter(|taint| taint.key != "ours").cloned().collect());
        plane.block_on(cluster.patch_node(&node, &NodePatch { taints, ..NodePatch::default() })).ok()
    });
    let taints = plane.get(&path)["spec"]["taints"].take();
    assert!(taints.as_array().unwrap().contains(&theirs) && !taints.to_string().contains("ours"), "{taints}");
}

fn the_identity_and_a_nodes_pods_are_read_afresh(plane: &ControlPlane, cluster: &KubeCluster) {
    let uid = plane.block_on(cluster.identity()).unwrap();
    assert_eq!(plane.get("/api/v1/namespaces/kube-system")["metadata"]["uid"], uid.as_str());

    for (name, node) in [("here", "asked"), ("finished", "asked"), ("elsewhere", "another")] {
        plane.call("POST", PODS, &pod(name, Some(node)));
    }
    plane.call("PATCH", &format!("{PODS}/finished/status"), &json!({"status": {"phase": "Succeeded"}}));
    let pods = plane.block_on(cluster.pods_on(&"asked".into())).unwrap();
    assert_eq!(pods.iter().map(|pod| pod.key.to_string()).collect::<Vec<_>>(), ["default/here"]);
}

fn created_node(plane: &ControlPlane, name: &str) -> Node {
    let node = foreign_node(name, ZONE_A);
    let metadata = &plane.call("POST", NODES, &node_object(&node))["metadata"];
    let text = |field: &str| metadata[field].as_str().unwrap();
    Node { uid: text("uid").into(), revision: text("resourceVersion").into(), ..node }
}

fn a_patch_of_a_list_conflicts_with_any_change_and_others_do_not(
    plane: &ControlPlane,
    cluster: &KubeCluster,
) {
    let stale = created_node(plane, "patched");
    plane.call("PATCH", &format!("{NODES}/patched"), &json!({"metadata": {"labels": {"theirs": "kept"}}}));
    let lists = NodePatch {
        taints: Some(vec![Taint::no_schedule("spotlevel/draining")]),
        finalizers: Some([FINALIZER.to_owned()].into()),
        ..NodePatch::default()
    };
    let labels = [("ours".to_owned(), Some("new".to_owned())), ("kubernetes.io/os".to_owned(), None)].into();
    let others = NodePatch { labels, cordoned: Some(true), ..NodePatch::default() };
    plane.block_on(async {
        assert_eq!(cluster.patch_node(&stale, &lists).await, Err(ClusterError::Conflict));
        let node = cluster.patch_node(&stale, &others).await.unwrap();
        assert_eq!(
            ["theirs", "ours", "kubernetes.io/os"].map(|key| node.label(key)),
            [Some("kept"), Some("new"), None]
        );
        assert!(node.cordoned && node.ready);

        let node = cluster.patch_node(&node, &lists).await.unwrap();
        assert_eq!(Some(&node.taints), lists.taints.as_ref());
        cluster.delete_node(&node.name, &node.uid).await.unwrap();
        let node = cluster.patch_node(&node, &NodePatch::default()).await.unwrap();
        assert!(node.deleting);

        let release = NodePatch { finalizers: Some([].into()), ..NodePatch::default() };
        cluster.patch_node(&node, &release).await.unwrap();
        assert_eq!(cluster.patch_node(&node, &others).await, Err(ClusterError::NotFound));
        assert_eq!(cluster.delete_node(&node.name, &node.uid).await, Ok(()));
    });
}

fn a_node_that_reuses_a_name_is_left_alone(plane: &ControlPlane, cluster: &KubeCluster) {
    let earlier = created_node(plane, "reused");
    let path = format!("{NODES}/reused");
    plane.call("DELETE", &path, &Value::Null);
    let later = created_node(plane, "reused");

    let cordon = NodePatch { cordoned: Some(true), ..NodePatch::default() };
    assert_eq!(plane.block_on(cluster.patch_node(&earlier, &cordon)), Err(ClusterError::Conflict));
    assert_eq!(plane.block_on(cluster.delete_node(&earlier.name, &earlier.uid)), Ok(()));
    assert_eq!(plane.get(&path)["metadata"]["resourceVersion"], later.revision.as_str());
}

fn a_budget_refuses_an_eviction_by_name_but_not_a_deletion(plane: &ControlPlane, cluster: &KubeCluster) {
    let node = created_node(plane, "host");
    let [first, second] = ["web-0", "web-1"].map(|name| {
        let created = plane.call("POST", PODS, &pod(name, Some("host")));
        let running = json!({"status": {"phase": "Running", "conditions": [ready_condition()]}});
        plane.call("PATCH", &format!("{PODS}/{name}/status"), &running);
        let uid = created["metadata"]["uid"].as_str().unwrap().into();
        Pod { key: ObjectKey::new("default", name), uid, ..Pod::default() }
    });
    protect_web(plane, 1);
    let grace_of = |pod: &Pod| {
        plane.get(&format!("{PODS}/{}", pod.key.name))["metadata"]["deletionGracePeriodSeconds"].take()
    };

    let namesake = Pod { uid: "an-earlier-pod".into(), ..second.clone() };
    let delete_namesake = || plane.block_on(cluster.delete_pod(&namesake, Duration::ZERO));
    assert!(matches!(delete_namesake(), Err(ClusterError::Denied(_))), "no pool here needs that right");
    plane.kubectl("create role force --verb delete --resource pods");
    plane.kubectl("create rolebinding force --role force --serviceaccount kube-system:spotlevel");
    eventually("the right to delete pods", || delete_namesake().ok());
    eventually("the budget to allow one", || {
        (plane.block_on(cluster.evict(&first)).unwrap() == Eviction::Accepted).then_some(())
    });
    assert_eq!(grace_of(&first), 30);
    let refused = plane.block_on(cluster.evict(&second));
    assert!(matches!(&refused, Ok(Eviction::Refused(words)) if words.contains("web-budget")), "{refused:?}");
    assert_eq!(grace_of(&second), Value::Null);

    plane.block_on(cluster.delete_pod(&second, Duration::from_secs(7))).unwrap();
    assert_eq!(grace_of(&second), 7);
    assert_eq!(plane.block_on(cluster.evict_dead(&first)), Ok(Eviction::Accepted));
    assert!(plane.list(PODS).iter().all(|pod| pod["metadata"]["name"] != "web-0"));
    assert_eq!(plane.block_on(cluster.evict(&namesake)), Ok(Eviction::Accepted));
    let gone = Pod { key: ObjectKey::new("default", "gone"), ..first };
    assert_eq!(plane.block_on(cluster.evict(&gone)), Ok(Eviction::Accepted));

    for (about, object) in [
        (Subject::Node(node.name, node.uid), "node/host"),
        (Subject::Pod(second.key, second.uid), "pod/web-1"),
    ] {
        let event =
            KubeEvent { about, warning: true, reason: "DrainBlocked", message: "by web-budget".to_owned() };
        plane.block_on(cluster.publish(&event)).unwrap();
        assert!(plane.kubectl(&format!("describe {object}")).contains("by web-budget"), "{object}");
    }
}

fn a_denial_names_the_right(plane: &ControlPlane, cluster: &KubeCluster) {
    let denied = plane.block_on(cluster.read_document(&ObjectKey::new("default", "other")));
    let Err(ClusterError::Denied(message)) = denied else { panic!("{denied:?}") };
    assert!(
        message.contains("`get configmaps/other in namespace default`") && message.contains("fix:"),
        "{message}"
    );
}
