//! The planner against the real kube-scheduler, on seeded random mixes. `SPOTLEVEL_SCHEDULER_MIXES` sets how many.

mod manifests;
mod scene;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use itertools::Itertools;
use scene::Scene;
use spotlevel_core::{model::*, plan::*};

use super::helpers::*;
use crate::support::kube::ControlPlane;

const MOST_ROUNDS: usize = 3;
/// A new node does not make the scheduler retry a pod that it refused for another pod's anti-affinity, or for too
/// many volumes. It retries those after five minutes, which the test shortens to this.
const RETRY_AFTER: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
struct Tally {
    steered: usize,
    unsteered: usize,
    rejected: usize,
    /// How many mixes took each number of rounds.
    rounds: BTreeMap<usize, usize>,
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn the_real_scheduler_agrees_with_the_planner() {
    let (plane, mut tally) = (ControlPlane::start(), Tally::default());
    scene::prepare(&plane);
    for seed in seeds("SPOTLEVEL_SCHEDULER_MIXES", 6) {
        steer_each_pod_to_its_node(&mut Scene::set(&plane, "steered", seed), &mut tally);
        let mut scene = Scene::set(&plane, "free", seed);
        let impossible = provision_unsteered(&mut scene, &mut tally);
        offer_the_largest_nodes(&mut scene, &impossible);
        tally.rejected += impossible.len();
        println!("after seed {seed}: {tally:?}");
    }
    assert!(tally.steered > 0 && tally.unsteered > 0 && tally.rejected > 0, "{tally:?}");
}

/// Every node but a pod's own is cordoned, and the scheduler must accept it there.
fn steer_each_pod_to_its_node(scene: &mut Scene, tally: &mut Tally) {
    let plan = checked(&scene.snapshot);
    let (mut joined, mut open) = (BTreeMap::<usize, NodeName>::new(), None);
    for pod in &plan.order {
        let nth = plan.nodes.iter().position(|it| it.pods.contains(pod));
        let known = match plan.expected.get(pod) {
            Some(NodeRef::Other(name)) => Some(name.clone()),
            _ => joined.get(&nth.unwrap()).cloned(),
        };
        if known.is_none() || known != open {
            open.inspect(|before| scene.cordon(before, true));
            known.iter().for_each(|node| scene.cordon(node, false));
        }
        let node = known.unwrap_or_else(|| scene.launch_planned(&plan.nodes[nth.unwrap()]));
        joined.extend(nth.map(|nth| (nth, node.clone())));
        open = Some(node.clone());
        scene.create(pod);
        scene.wait_for(&format!("{pod} to be bound to {node}"), |scene| {
            scene.provision_volumes(Some(&node));
            let bound = scene.get(pod)["spec"]["nodeName"].as_str()? == node.as_str();
            // The scheduler can see a new pod before it sees the last node's cordon.
            if !bound {
                scene.recreate(pod);
            }
            bound.then_some(())
        });
        tally.steered += 1;
    }
}

/// Nodes join one at a time, and the scheduler does as it likes. Returns the pods that are called impossible.
fn provision_unsteered(scene: &mut Scene, tally: &mut Tally) -> Vec<WaitingPod> {
    let first = checked(&scene.snapshot);
    let mut pods = scene.snapshot.cluster.unbound_pods().map(|pod| pod.key.clone()).collect_vec();
    scene.dice.shuffle(&mut pods);
    scene.snapshot.cluster.nodes.keys().for_each(|node| scene.cordon(node, false));
    pods.iter().for_each(|pod| scene.create(pod));
    let (mut plan, mut rounds) = (once_settled(scene), 0);
    while !plan.nodes.is_empty() {
        rounds += 1;
        assert_eq!(check(&scene.snapshot, &plan), Vec::<String>::new(), "{}", scene.name);
        assert!(rounds <= MOST_ROUNDS, "{}: still launching {:#?}", scene.name, plan.nodes);
        let mut nodes = std::mem::take(&mut plan.nodes);
        scene.dice.shuffle(&mut nodes);
        for node in &nodes {
            scene.launch_planned(node);
            plan = once_settled(scene);
        }
    }
    // The scheduler's own choices can close the way for a pod with rules about others, or for one that only
    // someone else's node suits. Any other that a pool can serve must have been bound.
    let was_served = |pod| first.nodes.iter().any(|node| node.pods.contains(pod));
    let lost = plan.waiting.iter().find(|it| was_served(&it.pod) && it.reason != WaitReason::Topology);
    assert_eq!(lost, None, "{}", scene.name);
    let hopeless = [WaitReason::NoMatchingPool, WaitReason::Taint, WaitReason::Volume];
    let Snapshot { cluster, machines, .. } = &scene.snapshot;
    let is_on_new_node =
        |pod| machines.iter().any(|machine| machine.node.as_ref() == cluster.pods[pod].node());
    let disproved = first.waiting.iter().find(|it| hopeless.contains(&it.reason) && is_on_new_node(&it.pod));
    assert_eq!(disproved, None, "{}", scene.name);
    tally.unsteered += pods.len() - plan.waiting.len();
    *tally.rounds.entry(rounds).or_default() += 1;
    plan.waiting
}

/// The plan, once the scheduler has bound every pod that the planner says fits a running node.
fn once_settled(scene: &mut Scene) -> Plan {
    let mut since = Instant::now();
    scene.wait_for("the pods that fit running nodes to be bound", |scene| {
        scene.provision_volumes(None);
        scene.observe_pods();
        // A later pod may fit a running node only once an earlier one is on a new node.
        let plan = plan(&scene.snapshot);
        let Some(pod) = plan.order.first().filter(|pod| plan.expected.contains_key(pod)) else {
            return Some(plan);
        };
        if since.elapsed() > RETRY_AFTER && scene.refusal_is_current(&scene.get(pod)) == Some(false) {
            scene.recreate(pod);
            since = Instant::now();
        }
        None
    })
}

/// With an empty largest node for each pool and zone, the scheduler must still refuse these pods.
fn offer_the_largest_nodes(scene: &mut Scene, impossible: &[WaitingPod]) {
    if impossible.is_empty() {
        return;
    }
    // They come back after the DaemonSets' pods, so that the scheduler cannot see a node without those.
    impossible.iter().for_each(|it| scene.delete(&it.pod));
    let (pools, catalogue) = (scene.snapshot.pools.clone(), scene.snapshot.market.catalogue.clone());
    for pool in &pools {
        for zone in pool.zones(&catalogue) {
            let offered = pool.types(&catalogue).filter(|it| catalogue.offers(&zone.name, &it.name));
            let largest = scene.dice.pick(&offered.max_set_by_key(|it| it.vcpus));
            let capacity_type = scene.dice.pick(&pool.capacity_types());
            let custom = pool.requirements_on(labels::Origin::Custom).filter_map(|it| match &it.operator {
                Operator::In(values) => {
                    Some((it.key.clone(), scene.dice.pick(&values.iter().collect_vec()).clone()))
                }
                _ => None,
            });
            let custom = custom.collect();
            let node = scene.launch(
                &pool.name,
                Offering { capacity_type, ..Offering::spot(&zone.name, &largest.name) },
                custom,
            );
            scene.add_node(node, false);
        }
    }
    impossible.iter().for_each(|it| scene.create(&it.pod));
    for WaitingPod { pod, message, .. } in impossible {
        scene.wait_for(&format!("{pod} to be refused, as {message}"), |scene| {
            let object = scene.get(pod);
            assert!(
                object["spec"]["nodeName"].is_null(),
                "{}: {pod} was bound, although {message}",
                scene.name
            );
            let is_final = scene.refusal_is_current(&object)?;
            // An answer from before all the nodes were known proves nothing, so the scheduler is asked afresh.
            if !is_final {
                scene.recreate(pod);
            }
            is_final.then_some(())
        });
    }
}
