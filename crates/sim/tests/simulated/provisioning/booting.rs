//! Nodes with user data of their own, instances that end at once, and templates that change under running nodes.

use spotlevel_core::model::{Taint, labels};
use spotlevel_engine::status::Action;
use spotlevel_sim::{Workload, provisioning_config};

use super::scene::*;

const AGENT: &str = "example.com/agent";

fn with_custom_class() -> Scene {
    let files = include_str!("../../../../../tests/inputs/cases/live-custom-unregistered.yaml");
    let mut scene = Scene::new();
    scene.config.pools = provisioning_config(files).unwrap().pools;
    scene
}

#[tokio::test(start_paused = true)]
async fn karpenters_unregistered_taint_is_removed_from_a_custom_node() {
    let (mut scene, web) = (with_custom_class(), Workload::new("web", 1));
    let _daemon = scene.start_unwatched();
    scene.run(&web).await;
    let node = scene.node_of(&web);
    assert_eq!(
        (node.taints.clone(), node.labels[labels::POOL].as_str(), scene.launched()),
        (vec![], "main", 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_custom_node_holds_its_pools_startup_taint_until_an_agent_removes_it() {
    let mut scene = with_custom_class();
    scene.pool().startup_taints = vec![Taint::no_schedule(AGENT)];
    scene.world.kubelets.configure(|boot| {
        (boot.lifted_taints, boot.lifted_after) = ([AGENT.to_owned()].into(), 2 * MINUTE);
    });
    let _daemon = scene.start_unwatched();
    scene.world.cluster.deploy(Workload::new("web", 1));
    scene.wait(2 * MINUTE).await;
    assert_eq!(scene.nodes()[0].taints, [Taint::no_schedule(AGENT)]);
    assert_eq!(scene.world.cluster.pending_pods(), 1);
    scene.wait(15 * MINUTE).await;
    assert_eq!(
        (scene.nodes()[0].taints.len(), scene.world.cluster.ready_pods(), scene.launched()),
        (0, 1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_ends_at_once_is_explained_by_its_state_reason() {
    const REASON: &str = "Client.InvalidKMSKey.InvalidState: The KMS key provided is in an incorrect state";
    let mut scene = Scene::new();
    scene.world.region.configure(|it| it.boot_failure = Some(REASON.to_owned()));
    let mut daemon = scene.start();
    scene.world.cluster.deploy(big_pods("web", 1));
    let is_explained = || report(&daemon).waiting.iter().any(|pod| pod.message.contains(REASON));
    scene.wait(10 * SECOND).await;
    scene.expect("the pod is told why", 2 * MINUTE, |_| is_explained()).await;
    assert_eq!(scene.launched(), 1);
    assert!(decisions(&mut daemon, Action::LaunchFailed)[0].reason.contains(REASON));

    scene.world.region.configure(|it| it.boot_failure = None);
    scene.expect("the pool recovers", HOUR, |it| it.world.cluster.ready_pods() == 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_does_not_drift_because_its_template_would_now_have_another_field() {
    let mut scene = Scene::new();
    let mut before = scene.start_unwatched();
    scene.run(&big_pods("web", 1)).await;
    before.stop().await.unwrap();
    scene.world.region.configure(|it| it.cluster_info.service_cidr = "fd12:3456::/108".to_owned());
    let _after = scene.start_unwatched();
    scene.run(&big_pods("web", 2)).await;
    scene.wait(HOUR).await;
    let ipv6: Vec<_> =
        scene.instances().iter().map(|it| it.request.as_ref().unwrap().template.ipv6).collect();
    assert_eq!((ipv6, scene.launched()), (vec![false, true], 2));
}
