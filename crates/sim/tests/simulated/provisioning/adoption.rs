//! Watching first, the brakes, mistakes in the config, and leaving again.

use spotlevel_config as config;
use spotlevel_core::model::{Brake, Brakes, Node, Offering, Pause, Resources, Retirement, ZoneName, labels};
use spotlevel_engine::{
    cloud::EndCause,
    cluster::{Cluster, RETIREMENT_CONFIG_MAP, RetirementReport},
    status::PoolState,
};
use spotlevel_sim::{CloudOp, Protection};

use super::scene::*;

fn add_foreign_node(scene: &Scene, zone: &str, name: &str) -> Node {
    let offering = Offering::spot(&ZoneName::from(zone), &"m6g.xlarge".into());
    let mut node_labels = scene.config.pools[0].node_labels(&scene.world.region.catalogue_now(), &offering);
    node_labels.remove(labels::POOL);
    let capacity = Resources { cpu_millis: 4000, ..Resources::default() };
    let instance = scene.world.region.add_foreign_instance(&offering);
    scene.world.cluster.add_node(Node {
        name: name.into(),
        instance,
        labels: node_labels,
        capacity,
        ready: true,
        ..Node::default()
    })
}

#[tokio::test(start_paused = true)]
async fn observing_writes_nothing_and_learns_from_other_provisioners_reclaims() {
    let mut scene = Scene::new();
    let nodes: Vec<_> =
        (0..10).map(|nth| add_foreign_node(&scene, ZONES[nth / 9], &format!("theirs-{nth}"))).collect();
    scene.config = config::Config::default();
    scene.config.settings.cluster.observe = true;
    let daemon = scene.start();
    scene.wait(MINUTE).await;
    assert_eq!(daemon.status().balance[0].skew, 0.8);

    for (node, cause) in nodes.iter().zip([EndCause::Reclaimed, EndCause::Other]) {
        scene.world.region.end_instance(node.instance.as_ref().unwrap(), cause);
        scene.world.cluster.remove_node(&node.name);
    }
    scene.wait(5 * MINUTE).await;
    assert_eq!(daemon.status().capacity.weights.iter().map(|row| row.reclaims).sum::<u64>(), 1);
    assert_eq!(scene.world.cluster.writes(), []);
}

#[tokio::test(start_paused = true)]
async fn other_provisioners_nodes_count_toward_balance_unless_that_is_turned_off() {
    for (count_other_nodes, expected) in [(true, [0, 12, 12]), (false, [8, 8, 8])] {
        let mut scene = Scene::new();
        scene.config.settings.provisioner.count_other_nodes = count_other_nodes;
        let theirs: Vec<_> =
            (0..3).map(|nth| add_foreign_node(&scene, ZONES[0], &format!("theirs-{nth}"))).collect();
        let _daemon = scene.start_unwatched();
        scene.run(&big_pods("web", 6)).await;
        scene.wait(HOUR).await;
        assert_eq!(scene.zone_vcpus(), expected);
        assert!(theirs.iter().all(|node| scene.world.cluster.node(&node.name).as_deref() == Some(node)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_follows_pods_up_and_down_and_changes_nothing() {
    let mut scene = Scene::new();
    scene.config.settings.probes.launch.enabled = true;
    let daemon = scene.world.start_with(&scene.config, |daemon| daemon.dry_run = true);
    for (replicas, vcpus) in [(12, 16), (6, 8)] {
        scene.world.cluster.deploy(big_pods("web", replicas));
        scene.wait(15 * MINUTE).await;
        let would_be = daemon.status().dry_run.clone().unwrap();
        let balance = would_be.balance.iter().find(|it| it.largest_node_vcpus > 0).unwrap();
        assert_eq!(balance.zones.values().map(|load| load.own_vcpus).collect::<Vec<_>>(), [vcpus; 3]);
        assert!(would_be.cluster_cost.0 > 0.0);
    }
    let changing = [CloudOp::Launch, CloudOp::Terminate, CloudOp::DeleteTemplate, CloudOp::Receive];
    assert_eq!(
        (scene.world.cluster.writes(), changing.map(|it| scene.world.region.call_count(it))),
        (vec![], [0; 4])
    );
}

#[tokio::test(start_paused = true)]
async fn pausing_disruption_uncordons_and_stops_removals_but_not_interruptions() {
    let mut scene = Scene::new();
    let _daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 6)).await;
    scene.world.cluster.deploy(big_pods("web", 3));
    scene.expect("a drain starts", 5 * MINUTE, |it| it.nodes().iter().any(|node| node.cordoned)).await;
    scene.brake(Brake::pause(Pause::Disruption).into());
    scene.expect("it is called off", 5 * SECOND, |it| it.nodes().iter().all(|node| !node.cordoned)).await;
    scene.wait(HOUR).await;
    assert_eq!(scene.instances().len(), 6);

    scene.world.region.reclaim(scene.node_of(&big_pods("web", 3)).instance.as_ref().unwrap());
    scene.wait(5 * MINUTE).await;
    assert_eq!((scene.world.cluster.tally().evicted, scene.world.cluster.tally().lost), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn pausing_all_stops_launches_and_probes_until_resumed() {
    let mut scene = Scene::new();
    scene.config.settings.probes.launch.enabled = true;
    scene.brake(Brake::pause(Pause::All).into());
    let daemon = scene.start();
    scene.world.cluster.deploy(big_pods("web", 3));
    scene.wait(30 * MINUTE).await;
    assert_eq!(scene.world.region.call_count(CloudOp::Launch), 0);
    assert!(report(&daemon).waiting[0].message.contains("spotlevel resume"));
    scene.brake(Brakes::default());
    scene.expect("launches resume", 5 * SECOND, |it| it.launched() == 3).await;
}

#[tokio::test(start_paused = true)]
async fn a_daemon_that_keeps_only_its_state_in_the_cluster_probes_only_while_it_sees_no_pause() {
    let mut scene = Scene::new();
    let settings = &mut scene.config.settings;
    (settings.provisioner.enabled, settings.probes.launch.enabled) = (false, true);
    settings.state.config_map = Some("kube-system/state".parse().unwrap());
    scene.brake(Brake::pause(Pause::All).into());
    let daemon = scene.start();
    let launches = |scene: &Scene| scene.world.region.call_count(CloudOp::Launch);
    scene.wait(30 * MINUTE).await;
    assert_eq!((launches(&scene), daemon.status().paused), (0, Some(Pause::All)));
    scene.brake(Brakes::default());
    scene.expect("probes start", 30 * MINUTE, |it| launches(it) > 0).await;

    scene.world.cluster.stall_watches(HOUR, false);
    scene.wait(MINUTE).await;
    let before = launches(&scene);
    scene.wait(50 * MINUTE).await;
    assert_eq!(launches(&scene), before);
}

#[tokio::test(start_paused = true)]
async fn an_excluded_zone_gets_nodes_again_when_its_time_is_up() {
    let mut scene = Scene::new();
    scene.config.settings.provisioner.exclude_zones.insert(ZONES[2].into());
    let until = scene.world.clock.now() + 2 * HOUR;
    scene.brake(Brake { until: Some(until), ..Brake::exclude(ZONES[0].into()) }.into());
    let _daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 4)).await;
    scene.wait(110 * MINUTE).await;
    assert_eq!(scene.zone_vcpus(), [0, 16, 0]);
    scene.expect("two zones are level", HOUR, |it| it.zone_vcpus() == [8, 8, 0]).await;
}

#[tokio::test(start_paused = true)]
async fn an_excluded_zone_that_the_region_lacks_is_a_problem() {
    let mut scene = Scene::new();
    let daemon = scene.start();
    for (zone, listed) in [("eu-south-1z", true), (ZONES[0], false)] {
        scene.brake(Brake::exclude(zone.into()).into());
        scene.wait(MINUTE).await;
        let problems = daemon.status().problems.join("\n");
        assert_eq!(problems.contains("is not a zone of eu-south-1"), listed, "{problems}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_renamed_pool_and_a_rejected_reload_move_nothing_and_show() {
    let mut scene = Scene::new();
    let daemon = scene.start();
    scene.run(&big_pods("web", 6)).await;
    scene.pool().name = "renamed".into();
    daemon.reload(Ok(scene.config.clone()));
    daemon.reload(config::parse_inputs("pools.yaml", "kind: [").map(|_| config::Config::default()));
    scene.world.cluster.deploy(big_pods("web", 3));
    scene.wait(HOUR).await;
    assert_eq!((scene.instances().len(), scene.launched()), (6, 6));
    assert!(daemon.status().config_error.is_some());
    assert_eq!(
        report(&daemon).pools.iter().map(|pool| pool.state).collect::<Vec<_>>(),
        [PoolState::Missing, PoolState::Active]
    );
}

#[tokio::test(start_paused = true)]
async fn state_from_a_newer_version_is_left_alone_and_does_not_stop_launches() {
    let mut scene = Scene::new();
    let (key, newer) = ("kube-system/state".parse().unwrap(), r#"{"version": 999}"#);
    scene.world.cluster.write_document(&key, newer, None).await.unwrap();
    scene.config.settings.state.config_map = Some(key.clone());
    let mut daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 3)).await;
    daemon.stop().await.unwrap();
    assert_eq!(scene.world.cluster.read_document(&key).await.unwrap().unwrap().value, newer);
}

#[tokio::test(start_paused = true)]
async fn retiring_waits_for_a_budget_names_it_and_then_leaves_nothing() {
    let mut scene = Scene::new();
    let _daemon = scene.start_unwatched();
    let web = big_pods("web", 4);
    scene.world.cluster.protect(&web, Protection::MinAvailable(3));
    scene.run(&web).await;
    let key = scene.config.settings.cluster.namespace.key(RETIREMENT_CONFIG_MAP);
    let progress = async || -> Retirement {
        serde_json::from_str(&scene.world.cluster.read_document(&key).await.unwrap().unwrap().value).unwrap()
    };
    let brakes = Brakes::from(Brake::retire(None));
    scene.brake(brakes.clone());
    scene.wait(HOUR).await;
    assert_eq!((scene.world.cluster.ready_pods(), scene.launched()), (3, 4));
    assert!(progress().await.blockers[0].contains("PodDisruptionBudget default/web"));

    scene.world.cluster.protect(&web, Protection::MinAvailable(0));
    scene.wait(30 * MINUTE).await;
    assert_eq!(progress().await, Retirement { brakes, ..Retirement::default() });
    assert!(
        scene.instances().is_empty()
            && scene.nodes().is_empty()
            && scene.world.region.stored_templates().is_empty()
    );
}

#[tokio::test(start_paused = true)]
async fn each_write_of_the_brakes_gets_a_new_report_that_knows_a_pool_gone_from_the_files() {
    let mut scene = Scene::new();
    let daemon = scene.start();
    scene.run(&big_pods("web", 1)).await;
    scene.pool().name = "renamed".into();
    daemon.reload(Ok(scene.config.clone()));
    let key = scene.config.settings.cluster.namespace.key(RETIREMENT_CONFIG_MAP);
    let brakes = Brakes::from_iter(["main", "nope"].map(|pool| Brake::retire(Some(pool.into()))));
    scene.brake(brakes.clone());
    scene.wait(30 * MINUTE).await;
    let first = scene.world.cluster.read_document(&key).await.unwrap().unwrap();
    let expected = RetirementReport {
        left: Retirement { brakes: brakes.clone(), ..Retirement::default() },
        known_pools: ["main".into(), "renamed".into()].into(),
    };
    assert_eq!(serde_json::from_str::<RetirementReport>(&first.value).unwrap(), expected);

    scene.brake(brakes);
    scene.wait(MINUTE).await;
    let second = scene.world.cluster.read_document(&key).await.unwrap().unwrap();
    assert_eq!(second.value, first.value);
    assert_ne!(second.revision, first.revision);
}
