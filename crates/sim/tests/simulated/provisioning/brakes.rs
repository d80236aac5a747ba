//! Brakes that run out, and brakes for one pool.

use std::sync::Arc;

use spotlevel_core::model::{Brake, Pause, Pool, labels};
use spotlevel_engine::status::ProblemKind;
use spotlevel_sim::Workload;

use super::scene::*;

/// The pools `main` and `other`, which are alike.
fn two_pools() -> Scene {
    let mut scene = Scene::new();
    let other = Pool { name: "other".into(), ..scene.pool().clone() };
    scene.config.pools.push(Arc::new(other));
    scene
}

fn pods_for(pool: &str, replicas: u32) -> Workload {
    big_pods(pool, replicas).selecting(labels::POOL, pool)
}

fn for_main(brake: Brake) -> Brake {
    Brake { pool: Some("main".into()), ..brake }
}

fn nodes_in(scene: &Scene, pool: &str, zones: &[&str]) -> usize {
    let of_pool = scene.nodes().into_iter().filter(|node| node.label(labels::POOL) == Some(pool));
    of_pool.filter(|node| zones.contains(&node.label(labels::ZONE).unwrap())).count()
}

#[tokio::test(start_paused = true)]
async fn a_pause_that_runs_out_lifts_by_itself_and_leaves_the_lesser_one_on() {
    let mut scene = Scene::new();
    let until = Some(scene.world.clock.now() + 10 * MINUTE);
    let timed = Brake { until, reason: Some("upgrade".to_owned()), ..Brake::pause(Pause::All) };
    scene.brake([timed.clone(), Brake::pause(Pause::Disruption)].into_iter().collect());
    let daemon = scene.start();
    scene.world.cluster.deploy(big_pods("web", 3));
    scene.wait(10 * MINUTE - SECOND).await;
    assert_eq!((scene.launched(), daemon.status().paused), (0, Some(Pause::All)));
    assert!(daemon.status().brakes.contains(&timed));

    scene.expect("launches resume", 20 * SECOND, |it| it.launched() == 3).await;
    scene.wait(2 * SECOND).await;
    assert_eq!(daemon.status().brakes, [Brake::pause(Pause::Disruption)]);
}

#[tokio::test(start_paused = true)]
async fn pausing_one_pool_stops_its_launches_and_removals_and_no_others() {
    let mut scene = two_pools();
    let daemon = scene.start();
    scene.brake(for_main(Brake::pause(Pause::All)).into());
    scene.world.cluster.deploy(pods_for("main", 3));
    scene.world.cluster.deploy(pods_for("other", 3));
    scene.wait(5 * MINUTE).await;
    let counts = |it: &Scene| ["main", "other"].map(|pool| nodes_in(it, pool, &ZONES));
    assert_eq!((counts(&scene), daemon.status().paused), ([0, 3], None));
    let message = &report(&daemon).waiting[0].message;
    assert!(message.contains("spotlevel resume --pool main"), "{message}");

    scene.brake(for_main(Brake::pause(Pause::Disruption)).into());
    scene.run(&pods_for("main", 3)).await;
    scene.world.cluster.deploy(pods_for("main", 0));
    scene.world.cluster.deploy(pods_for("other", 0));
    scene.wait(20 * MINUTE).await;
    assert_eq!(counts(&scene), [3, 0]);
}

#[tokio::test(start_paused = true)]
async fn pausing_a_pool_calls_off_its_drain() {
    let mut scene = Scene::new();
    let _daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 6)).await;
    scene.world.cluster.deploy(big_pods("web", 3));
    scene.expect("a drain starts", 5 * MINUTE, Scene::is_cordoning).await;
    scene.brake(for_main(Brake::pause(Pause::Disruption)).into());
    scene.expect("it is called off", 5 * SECOND, |it| !it.is_cordoning()).await;
    scene.wait(10 * MINUTE).await;
    assert_eq!(scene.instances().len(), 6);
    assert!(scene.world.cluster.published_events().iter().any(|event| event.reason == "RemovalCalledOff"));
}

#[tokio::test(start_paused = true)]
async fn a_zone_excluded_for_one_pool_keeps_its_nodes_and_takes_those_of_others() {
    let mut scene = two_pools();
    let daemon = scene.start();
    scene.run(&pods_for("main", 3)).await;
    scene.brake(for_main(Brake::exclude(ZONES[0].into())).into());
    scene.run(&pods_for("main", 7)).await;
    scene.run(&pods_for("other", 2)).await;
    scene.wait(40 * MINUTE).await;
    assert_eq!(["main", "other"].map(|pool| nodes_in(&scene, pool, &ZONES[..1])), [1, 2]);
    assert_eq!((scene.launched(), scene.world.cluster.tally().evicted), (9, 0));

    let pinned = big_pods("pinned", 1).selecting(labels::POOL, "main").selecting(labels::ZONE, ZONES[0]);
    scene.world.cluster.deploy(pinned);
    scene.wait(MINUTE).await;
    let message = &report(&daemon).waiting[0].message;
    assert!(message.contains("keeps pool main out of eu-south-1a"), "{message}");
}

#[tokio::test(start_paused = true)]
async fn a_brake_for_a_pool_that_the_daemon_lacks_is_a_problem() {
    let mut scene = Scene::new();
    let daemon = scene.start();
    for (pool, listed) in [("mian", true), ("main", false)] {
        scene.brake(Brake { pool: Some(pool.into()), ..Brake::pause(Pause::All) }.into());
        scene.wait(10 * SECOND).await;
        assert_eq!(problems(&daemon, ProblemKind::Brakes).contains("resume --pool"), listed);
    }
}
