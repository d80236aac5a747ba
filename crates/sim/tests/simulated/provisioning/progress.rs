//! Launches that do not help are held back, and those that would are not.

use spotlevel_core::{model::labels, plan::WaitReason};
use spotlevel_engine::status::ProblemKind;
use spotlevel_sim::{Offerings, Workload};

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn a_pod_that_no_new_node_takes_costs_three_launches_in_ten_minutes_and_says_so() {
    let mut scene = Scene::new();
    let daemon = scene.start();
    let web = |replicas| Workload::new("web", replicas).with(|spec| spec.requests.cpu_millis = 3600);
    scene.world.cluster.deploy(web(1));
    for (minutes, launched) in [(10, 3), (15, 4)] {
        for _ in 0..minutes * 30 {
            scene.wait(2 * SECOND).await;
            scene.crowd("main", 500);
        }
        assert_eq!(scene.launched(), launched);
    }
    let (waiting, events) = (report(&daemon).waiting, scene.world.cluster.published_events());
    assert!(
        waiting[0].reason == WaitReason::BackOff && waiting[0].message.starts_with("4 nodes were launched")
    );
    assert!(events.iter().any(|event| event.warning && event.message.contains(&waiting[0].message)));
    assert!(problems(&daemon, ProblemKind::UnusedLaunches).contains("default/web"));

    scene.world.cluster.deploy(web(0));
    scene.wait(MINUTE).await;
    assert_eq!(problems(&daemon, ProblemKind::UnusedLaunches), "");
}

#[tokio::test(start_paused = true)]
async fn nodes_that_ec2_reclaims_while_they_boot_are_not_held_against_their_pod() {
    let mut scene = Scene::new();
    let _daemon = scene.start_unwatched();
    scene.world.cluster.deploy(big_pods("web", 1));
    for launched in 1..=5 {
        scene.expect("another is launched", MINUTE, |it| it.launched() == launched).await;
        scene.wait(5 * SECOND).await;
        scene.world.region.reclaim(&scene.instances().last().unwrap().listed.id);
    }
}

#[tokio::test(start_paused = true)]
async fn a_good_probe_lifts_a_dry_zones_cool_down() {
    let mut scene = Scene::new().require(labels::ZONE, &ZONES[..1]);
    scene.config.settings.state.config_map = Some("kube-system/state".parse().unwrap());
    let probes = &mut scene.config.settings.probes.launch;
    (probes.enabled, probes.interval) = (true, 20 * SECOND);
    scene.world.region.set_depth(&Offerings::spot(), Some(0));
    let _daemon = scene.start();
    scene.world.cluster.deploy(big_pods("web", 1));
    scene.wait(30 * SECOND).await;
    assert!(scene.world.region.bill().failed_launches > 0);
    scene.world.region.restore(&Offerings::spot());
    scene.expect("it launches well within the three minutes", 90 * SECOND, |it| it.launched() == 1).await;
}
