//! Nodes with user data of their own, instances that end at once, and templates that change under running nodes.

use spotlevel_core::model::{Taint, labels};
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
