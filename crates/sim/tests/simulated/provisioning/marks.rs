//! The pods that ask not to be evicted.

use spotlevel_core::model::{PodSpec, labels};
use spotlevel_sim::{Replica, Workload};

use super::scene::*;

/// Two such pods, each alone on a node that has room for both.
async fn with_two_underused_nodes(spares_local_storage: bool, mark: fn(&mut PodSpec)) -> (Scene, Replica) {
    let mut scene =
        Scene::new().require(labels::ZONE, &ZONES[..1]).require(labels::INSTANCE_TYPE, &["m6g.xlarge"]);
    scene.pool().disruption.spares_local_storage = spares_local_storage;
    let daemon = scene.start_unwatched();
    scene.run(&big_pods("fill", 2)).await;
    scene.run(&Workload::new("job", 2).with(|spec| spec.requests.cpu_millis = 600).with(mark)).await;
    scene.world.cluster.deploy(big_pods("fill", 0));
    scene.wait(20 * MINUTE).await;
    (scene, daemon)
}

fn evicted(scene: &Scene) -> u64 {
    scene.world.cluster.tally().evicted
}

#[tokio::test(start_paused = true)]
async fn a_pod_marked_for_a_time_is_evicted_only_once_that_is_over() {
    let (scene, _daemon) = with_two_underused_nodes(false, |spec| spec.do_not_disrupt_for = Some(HOUR)).await;
    scene.wait(35 * MINUTE).await;
    assert_eq!(evicted(&scene), 0);
    scene.expect("the nodes are consolidated", 15 * MINUTE, |it| it.instances().len() == 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_not_safe_to_evict_leaves_only_a_node_that_is_going_anyway() {
    let (scene, _daemon) = with_two_underused_nodes(false, |spec| spec.unsafe_to_evict = true).await;
    assert_eq!(evicted(&scene), 0);
    scene.world.region.reclaim(&scene.instances()[0].listed.id);
    scene.expect("it is evicted", MINUTE, |it| evicted(it) == 1).await;
}

#[tokio::test(start_paused = true)]
async fn local_storage_holds_optional_removals_only_and_only_where_the_pool_spares_it() {
    let (karpenters, _daemon) = with_two_underused_nodes(false, |spec| spec.has_local_storage = true).await;
    assert_eq!(evicted(&karpenters), 1);
    let (eksctls, _daemon) = with_two_underused_nodes(true, |spec| spec.has_local_storage = true).await;
    assert_eq!(evicted(&eksctls), 0);
    eksctls.world.region.configure(|settings| settings.image_release += 1);
    eksctls.expect("a new image moves them", 30 * MINUTE, |it| evicted(it) >= 2).await;
}
