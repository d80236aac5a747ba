//! Launches and removals are called off once the brakes, the config or the budget no longer allow them.

use spotlevel_core::model::{Allowance, Brake, Brakes, Budget, Pause, Pool, Window, labels};
use spotlevel_engine::status::Action;
use spotlevel_sim::{CloudFault, CloudOp, Fault, Replica};

use super::scene::*;

/// Loads the pool without one of its lines, and restores it once `restore_when` holds.
async fn cut_short(
    scene: &mut Scene,
    daemon: &Replica,
    cut: fn(&mut Pool),
    restore_when: impl FnMut(&Scene) -> bool,
) {
    let whole = scene.config.clone();
    cut(scene.pool());
    daemon.reload(Ok(std::mem::replace(&mut scene.config, whole)));
    scene.expect("it is time to restore the file", 5 * MINUTE, restore_when).await;
    daemon.reload(Ok(scene.config.clone()));
}

#[tokio::test(start_paused = true)]
async fn an_empty_node_is_kept_once_its_pools_policy_is_back() {
    for policy in [None, Some(24 * HOUR)] {
        let mut scene = Scene::new();
        scene.pool().disruption.consolidate_after = policy;
        let daemon = scene.start_unwatched();
        scene.run(&big_pods("web", 1)).await;
        scene.world.cluster.deploy(big_pods("web", 0));
        cut_short(&mut scene, &daemon, |pool| pool.disruption = Default::default(), Scene::is_cordoning)
            .await;
        scene.wait(10 * MINUTE).await;
        assert!(scene.instances().len() == 1 && !scene.is_cordoning(), "{policy:?}");
    }
}

async fn with_a_labelled_node() -> (Scene, Replica) {
    let mut scene = Scene::new();
    scene.pool().labels.insert("team".to_owned(), "shop".to_owned());
    let daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 1)).await;
    (scene, daemon)
}

#[tokio::test(start_paused = true)]
async fn a_busy_node_is_kept_once_its_drift_is_gone() {
    let (mut scene, mut daemon) = with_a_labelled_node().await;
    cut_short(&mut scene, &daemon, |pool| pool.labels.clear(), |it| it.launched() == 2).await;
    scene.wait(20 * MINUTE).await;
    assert_eq!(scene.world.cluster.tally().evicted, 0);
    assert!(decisions(&mut daemon, Action::Abandon)[0].reason.contains("no longer differs"));
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_cut_short_for_seconds_starts_nothing() {
    let (mut scene, daemon) = with_a_labelled_node().await;
    let restore_at = scene.world.clock.now() + 12 * SECOND;
    cut_short(&mut scene, &daemon, |pool| pool.labels.clear(), |it| it.world.clock.now() >= restore_at).await;
    scene.wait(10 * MINUTE).await;
    assert_eq!(scene.launched(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_termination_that_ec2_refused_is_called_off_when_a_budgets_window_opens() {
    let mut scene = Scene::new();
    // Simulated time starts at midnight.
    let window = Some(Window { schedule: "10 0 * * *".parse().unwrap(), duration: HOUR });
    scene.pool().disruption.budgets.push(Budget { nodes: Allowance::Nodes(0), reasons: [].into(), window });
    let denied = CloudFault::Fail("UnauthorizedOperation");
    scene.world.region.inject(Fault::on(CloudOp::Terminate, denied).lasting(10 * MINUTE));
    let mut daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 1)).await;
    scene.world.cluster.deploy(big_pods("web", 0));
    scene.wait(30 * MINUTE).await;
    assert!(scene.instances().len() == 1 && !scene.is_cordoning());
    assert!(decisions(&mut daemon, Action::Abandon)[0].reason.contains("budget"));
    scene.expect("it goes after the window", HOUR, |it| it.instances().is_empty()).await;
}

fn pause(scene: &Scene) -> u64 {
    scene.brake(Brake::pause(Pause::All).into());
    scene.world.region.call_count(CloudOp::Launch)
}

#[tokio::test(start_paused = true)]
async fn no_fleet_that_waits_for_its_turn_is_sent_after_a_pause() {
    let teams: Vec<_> = (0..30).map(|nth| format!("team-{nth}")).collect();
    let mut scene = Scene::new().require("team", &teams.iter().map(String::as_str).collect::<Vec<_>>());
    let _daemon = scene.start_unwatched();
    teams.iter().for_each(|team| scene.world.cluster.deploy(big_pods(team, 1).selecting("team", team)));
    scene.expect("the first fleets go", MINUTE, |it| it.world.region.call_count(CloudOp::Launch) > 0).await;
    let sent = pause(&scene);
    scene.wait(5 * MINUTE).await;
    assert!(sent < 15 && scene.world.region.call_count(CloudOp::Launch) == sent, "{sent} before the pause");
    scene.brake(Brakes::default());
    scene.expect("the rest follow", 3 * MINUTE, |it| it.world.cluster.ready_pods() == 30).await;
    assert_eq!(scene.launched(), 30);
}

#[tokio::test(start_paused = true)]
async fn no_fleet_is_resent_into_a_zone_that_has_been_excluded() {
    let mut scene = Scene::new().require(labels::ZONE, &ZONES[..1]);
    scene.world.region.inject(Fault::on(CloudOp::Launch, CloudFault::Fail("InternalError")).times(1));
    let _daemon = scene.start_unwatched();
    scene.world.cluster.deploy(big_pods("web", 1));
    scene.expect("the first send goes", MINUTE, |it| it.world.region.call_count(CloudOp::Launch) == 1).await;
    scene.brake(Brake::exclude(ZONES[0].into()).into());
    scene.wait(5 * MINUTE).await;
    assert_eq!(scene.launched(), 0);
}
