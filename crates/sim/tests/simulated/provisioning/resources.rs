//! What the daemon learns about the room on its nodes.

use std::sync::Arc;

use spotlevel_core::model::{
    Change, DaemonSet, EFA, Node, ObjectKey, Placement, Pod, PodOwner, PodSpec, Resources, labels,
};
use spotlevel_sim::Workload;

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn a_daemon_sets_real_pod_decides_the_size_of_the_next_node() {
    let mut scene = Scene::new().with_sizes(&["4", "8"]);
    let (cluster, key) = (&scene.world.cluster, ObjectKey::new("kube-system", "agent"));
    let template = PodSpec { owner: PodOwner::DaemonSet, ..PodSpec::default() };
    let requests = Resources { cpu_millis: 500, pods: 1, ..Resources::default() };
    let admitted = Arc::new(PodSpec { requests, daemon_set: Some(key.name.clone()), ..template.clone() });
    let agent =
        DaemonSet { key: key.clone(), labels: Arc::default(), spec: Arc::new(template), vpc_cni: None };
    cluster.apply(Change::DaemonSet(key.clone(), Some(Arc::new(agent))));
    cluster.add_node(Node { name: "system".into(), ready: true, ..Node::default() });
    let placement = Placement::Bound("system".into());
    cluster.add_pod(Pod { key, spec: admitted, placement, ..Pod::default() }, false);

    let _daemon = scene.start_unwatched();
    let web = Workload::new("web", 1).with(|spec| spec.requests.cpu_millis = 3600);
    scene.run(&web).await;
    assert_eq!((scene.node_of(&web).vcpus(), scene.launched()), (8, 1));
}

#[tokio::test(start_paused = true)]
async fn a_node_is_launched_with_fabric_adapters_and_awaited_until_it_offers_them() {
    let mut scene = Scene::new().with_sizes(&["64"]);
    let _daemon = scene.start_unwatched();
    scene.world.cluster.deploy(Workload::new("mpi", 1).with(|spec| spec.requests.set(EFA, 1)));
    scene.wait(4 * MINUTE).await;
    assert_eq!((scene.launched(), scene.world.cluster.pending_pods()), (1, 1));
    assert_eq!(scene.instances()[0].request.as_ref().unwrap().template.efa_interfaces, 1);

    let node = &scene.nodes()[0];
    assert_eq!(node.label(labels::EFA), Some("true"));
    scene.world.cluster.edit_node(&node.name, |node| node.allocatable.set(EFA, 1));
    scene.expect("the pod runs", 6 * MINUTE, |it| it.world.cluster.pending_pods() == 0).await;
    assert_eq!(scene.launched(), 1);
}
