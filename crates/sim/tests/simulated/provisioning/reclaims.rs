//! Seeing a reclaim coming, and telling one type's end from a zone's.

use std::collections::HashMap;

use itertools::Itertools;
use spotlevel_core::model::{TypeName, labels};
use spotlevel_engine::status::Action;
use spotlevel_sim::{Offerings, Replica, SimInstance};

use super::scene::*;

fn family(instance: &SimInstance) -> &str {
    instance.instance_type.name.family()
}

async fn with_settled_nodes(count: u32) -> (Scene, Replica) {
    let mut scene = Scene::new();
    let daemon = scene.start_unwatched();
    scene.run(&big_pods("web", count)).await;
    scene.wait(10 * MINUTE).await;
    (scene, daemon)
}

/// Those of the first zone.
fn nodes_by_type(scene: &Scene) -> HashMap<TypeName, Vec<SimInstance>> {
    let here = scene.instances().into_iter().filter(|it| it.listed.offering.zone.as_str() == ZONES[0]);
    here.into_group_map_by(|it| it.instance_type.name.clone())
}

/// One node in one zone, whose type then runs dry under depth probes. Gives that node.
async fn on_a_dry_offering(scene: &Scene) -> SimInstance {
    scene.run(&big_pods("web", 1)).await;
    let node = scene.instances().remove(0);
    scene.world.region.set_depth(&Offerings::spot().of_type(node.instance_type.name.clone()), Some(1));
    node
}

fn probing_depth(replace_at_risk: bool) -> Scene {
    let mut scene = Scene::new().require(labels::ZONE, &ZONES[..1]);
    let settings = &mut scene.config.settings;
    (settings.probes.launch.enabled, settings.probes.launch.instances) = (true, 3);
    settings.provisioner.replace_at_risk = replace_at_risk;
    scene
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_offering_runs_dry_is_replaced_once_by_another_family_before_its_pod_leaves() {
    let mut scene = probing_depth(true);
    let mut daemon = scene.start_unwatched();
    let first = on_a_dry_offering(&scene).await;
    let pending_before = scene.world.cluster.tally().pending;
    scene.wait(2 * HOUR).await;

    let [second] = &scene.instances()[..] else { panic!("{:?}", scene.instances()) };
    assert_ne!(family(second), family(&first));
    assert!(scene.world.cluster.tally().pending - pending_before < 10 * SECOND);
    let [replaced] = &decisions(&mut daemon, Action::Replace)[..] else { panic!("one move was due") };
    assert!(replaced.reason.starts_with("at-risk: "), "{}", replaced.reason);
}

#[tokio::test(start_paused = true)]
async fn a_dry_offering_moves_nothing_unless_that_is_asked_for() {
    let mut scene = probing_depth(false);
    let _daemon = scene.start_unwatched();
    on_a_dry_offering(&scene).await;
    scene.wait(2 * HOUR).await;
    assert!(scene.world.region.bill().failed_probes > 0);
    assert_eq!((scene.launched(), scene.world.cluster.tally().evicted), (1, 0));
}

/// Twelve nodes in one zone. One node of the type that has most is reclaimed. Gives that type and the nodes it has left.
async fn after_a_siblings_reclaim(replace_at_risk: bool) -> (Scene, Replica, TypeName, usize) {
    let mut scene = Scene::new().require(labels::ZONE, &ZONES[..1]);
    scene.config.settings.provisioner.replace_at_risk = replace_at_risk;
    let daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 12)).await;
    let (name, nodes) =
        nodes_by_type(&scene).into_iter().max_by_key(|(name, it)| (it.len(), name.clone())).unwrap();
    scene.world.region.reclaim(&nodes[0].listed.id);
    (scene, daemon, name, nodes.len() - 1)
}

#[tokio::test(start_paused = true)]
async fn after_a_reclaim_its_siblings_are_replaced_within_the_budget_at_no_cost_in_probes() {
    let (scene, mut daemon, name, siblings) = after_a_siblings_reclaim(true).await;
    let within_budget = |it: &Scene| {
        assert!(it.nodes().iter().filter(|node| node.cordoned).count() <= 2);
        !nodes_by_type(it).contains_key(&name)
    };
    scene.expect("the offering is empty", 12 * MINUTE, within_budget).await;
    let replaced = decisions(&mut daemon, Action::Replace);
    assert!(siblings >= 5 && replaced.len() == siblings, "{replaced:?}");
    assert!(
        replaced.iter().all(|it| it.reason.contains("EC2 reclaimed one of its nodes at 00:0")),
        "{replaced:?}"
    );
    assert_eq!(scene.world.region.bill().probes.0, 0.0);
}

#[tokio::test(start_paused = true)]
async fn by_default_new_nodes_avoid_an_offering_at_risk_and_scale_down_takes_its_nodes_first() {
    let (scene, _daemon, name, siblings) = after_a_siblings_reclaim(false).await;
    scene.wait(4 * HOUR).await;
    scene.run(&big_pods("web", 20)).await;
    assert_eq!(nodes_by_type(&scene)[&name].len(), siblings);
    scene.world.cluster.deploy(big_pods("web", 20 - siblings as u32));
    scene.wait(20 * MINUTE).await;
    assert!(!nodes_by_type(&scene).contains_key(&name) && scene.instances().len() == 20 - siblings);
}

#[tokio::test(start_paused = true)]
async fn a_zone_that_loses_both_of_its_types_at_once_is_sent_no_replacement() {
    let (scene, _daemon) = with_settled_nodes(18).await;
    assert_eq!(nodes_by_type(&scene).len(), 2);

    scene.world.region.outage(&Offerings::spot_in(ZONES[0]));
    scene.wait(3 * MINUTE).await;
    assert_eq!((scene.zone_vcpus(), scene.world.region.bill().failed_launches), ([0, 36, 36], 0));
}

#[tokio::test(start_paused = true)]
async fn a_zone_that_loses_one_type_gets_the_replacements_itself() {
    let (scene, _daemon) = with_settled_nodes(6).await;
    let lost = scene.instances().remove(0).listed.offering;
    scene.world.region.outage(&Offerings::spot_in(lost.zone).of_type(lost.instance_type));
    scene.wait(3 * MINUTE).await;
    assert_eq!((scene.zone_vcpus(), scene.launched()), ([8, 8, 8], 8));
}

#[tokio::test(start_paused = true)]
async fn one_lost_node_of_each_type_does_not_make_a_zone_short() {
    let (scene, _daemon) = with_settled_nodes(18).await;
    for nodes in nodes_by_type(&scene).values() {
        scene.world.region.reclaim(&nodes[0].listed.id);
    }
    scene.wait(3 * MINUTE).await;
    assert_eq!((scene.zone_vcpus(), scene.launched()), ([24, 24, 24], 20));
}
