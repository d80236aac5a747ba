//! The free benchmark, as a pod on a new node.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use spotlevel_config::{
    Config,
    kubernetes::{Kind, Shared},
};
use spotlevel_core::model::{Change, Node, ObjectKey, PodOwner};
use spotlevel_engine::cluster::{BenchmarkOutcome, BenchmarkPod, Cluster, ClusterError};
use spotlevel_sim::{ClusterFault, ClusterOp, Fault, Replica, Workload, World, provisioning_config};

use super::summary;
use crate::support::{
    kube::{ChartMode, ControlPlane},
    process::input,
};

const MINUTE: Duration = Duration::from_mins(1);
const POOL: &str = "
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: compute}
spec:
  disruption: {consolidateAfter: 2m}
  template:
    spec:
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c6i.xlarge]}
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
---
";

/// The pool keeps `min_nodes` nodes, even empty.
fn config(min_nodes: u32) -> Config {
    let class = std::fs::read_to_string(input("node-class.yaml")).unwrap();
    let mut config = provisioning_config(&format!("{POOL}{class}")).unwrap();
    config.settings.region = Some("eu-south-1".into());
    Arc::make_mut(&mut config.pools[0]).min_nodes = min_nodes;
    let pod = &mut config.settings.probes.benchmark.pod;
    (pod.enabled, pod.image) = (true, "registry.invalid/spotlevel".to_owned());
    config
}

fn world() -> World {
    World::in_region("eu-south-1", 7).unwrap()
}

fn is_running(world: &World) -> bool {
    world.cluster.inspect(|state| state.pods.values().any(|pod| pod.spec.owner == PodOwner::Node))
}

fn starts(world: &World) -> usize {
    world.cluster.writes().iter().filter(|it| it.operation == ClusterOp::StartBenchmark).count()
}

fn work_rates(daemon: &Replica) -> Vec<f64> {
    daemon
        .status()
        .capacity
        .hardware
        .iter()
        .filter(|row| row.measured)
        .map(|row| row.work_per_vcpu.round())
        .collect()
}

#[tokio::test(start_paused = true)]
async fn an_empty_new_node_measures_its_family_once_and_for_nothing() {
    let mut world = world();
    world.cluster.set_benchmark_outcome(BenchmarkOutcome::Succeeded(summary("m5.large", 2.0).to_string()));
    let daemon = world.start(&config(2));
    world.run_for(6 * MINUTE).await;
    assert_eq!((starts(&world), is_running(&world), work_rates(&daemon)), (1, false, vec![2.0]));
    assert_eq!((world.region.known_instances().len(), world.region.bill().probes.0), (2, 0.0));
}

#[tokio::test(start_paused = true)]
async fn none_runs_unasked_in_a_dry_run_or_on_a_node_that_was_launched_for_pods() {
    for (enabled, dry_run, pods) in [(false, false, 0), (true, true, 0), (true, false, 1)] {
        let (mut world, mut config) = (world(), config(1));
        config.settings.probes.benchmark.pod.enabled = enabled;
        world.cluster.deploy(Workload::new("web", pods));
        let _daemon = world.start_with(&config, |daemon| daemon.dry_run = dry_run);
        world.run_for(4 * MINUTE).await;
        assert_eq!((starts(&world), world.cluster.ready_pods()), (0, pods as usize));
    }
}

#[tokio::test(start_paused = true)]
async fn it_gives_way_to_a_real_pod_and_its_result_is_dropped() {
    let mut world = world();
    world.cluster.set_benchmark_outcome(BenchmarkOutcome::Succeeded(summary("c6i.xlarge", 2.0).to_string()));
    let daemon = world.start(&config(1));
    assert!(world.run_until(5 * MINUTE, is_running).await);
    world.cluster.deploy(Workload::new("web", 1).with(|spec| spec.requests.cpu_millis = 3900));
    world.run_for(Duration::from_secs(2)).await;
    assert!(!is_running(&world));
    world.run_for(2 * MINUTE).await;
    assert_eq!((starts(&world), work_rates(&daemon), world.cluster.nodes().len()), (1, vec![], 1));
    assert!(world.cluster.tally().pending < Duration::from_secs(6));
}

#[tokio::test(start_paused = true)]
async fn an_unneeded_node_goes_as_soon_with_the_pod_as_without() {
    let mut lives = Vec::new();
    for enabled in [false, true] {
        let (mut world, mut config) = (world(), config(1));
        config.settings.probes.benchmark.pod.enabled = enabled;
        let daemon = world.start(&config);
        assert!(world.run_until(5 * MINUTE, |world| !world.cluster.nodes().is_empty()).await);
        Arc::make_mut(&mut config.pools[0]).min_nodes = 0;
        daemon.reload(Ok(config));
        let began = world.clock.now();
        assert!(world.run_until(30 * MINUTE, |world| world.region.live_instances().is_empty()).await);
        assert_eq!(starts(&world), usize::from(enabled));
        lives.push(world.clock.now().duration_since(began));
    }
    assert_eq!(lives[0], lives[1]);
}

#[tokio::test(start_paused = true)]
async fn each_failure_is_named_and_leaves_no_pod() {
    let denied = ClusterFault::Fail(ClusterError::Denied("denied `create pods`".to_owned()));
    for (outcome, fault, words) in [
        (BenchmarkOutcome::Running, None, "can pull registry.invalid"),
        (BenchmarkOutcome::Failed("OOMKilled".to_owned()), None, "OOMKilled"),
        (BenchmarkOutcome::Succeeded("{}".to_owned()), None, "the daemon's own image"),
        (BenchmarkOutcome::Running, Some(denied), "create pods"),
        (BenchmarkOutcome::Running, Some(ClusterFault::LoseReply), "reply was lost"),
    ] {
        let mut world = world();
        world.cluster.set_benchmark_outcome(outcome);
        fault.into_iter().for_each(|it| world.cluster.inject(Fault::on(ClusterOp::StartBenchmark, it)));
        let daemon = world.start(&config(1));
        world.run_for(6 * MINUTE).await;
        let problems = daemon.status().capacity.problems.concat();
        assert!(problems.contains(words) && !is_running(&world), "{words}: {problems}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_next_leader_deletes_a_pod_that_a_crash_left() {
    let mut world = world();
    let first = world.start(&config(1));
    assert!(world.run_until(5 * MINUTE, is_running).await);
    first.crash();
    let _second = world.start(&config(1));
    assert!(world.run_until(MINUTE, |world| !is_running(world)).await);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_real_api_server_takes_the_pod_under_the_charts_rights_and_the_restricted_standard() {
    let plane = ControlPlane::start();
    let cluster = plane.seam(&plane.install_chart_rights(ChartMode::BenchmarkPod));
    plane.kubectl("label namespace kube-system pod-security.kubernetes.io/enforce=restricted");
    plane.add_node(&Node { name: "new".into(), ..Node::default() });
    let node_uid = plane.get("/api/v1/nodes/new")["metadata"]["uid"].as_str().unwrap().into();
    let key = ObjectKey::new("kube-system", "spotlevel-benchmark");
    let pod = BenchmarkPod {
        key: key.clone(),
        image: "registry.invalid/spotlevel".to_owned(),
        node: "new".into(),
        node_uid,
    };
    plane.block_on(cluster.start_benchmark(&pod)).unwrap();

    let path = "/api/v1/namespaces/kube-system/pods/spotlevel-benchmark";
    let stored = plane.get(path);
    assert_eq!(stored["status"]["qosClass"], "BestEffort");
    let Ok(Change::Pod(_, Some(seen))) = Kind::Pod.read(&key, &stored.to_string(), &mut Shared::default())
    else {
        panic!("{stored}")
    };
    assert!(
        !seen.is_movable() && seen.why_spared(seen.created).is_none() && seen.spec.requests.cpu_millis == 0
    );

    let container =
        json!({"name": "benchmark", "state": {"terminated": {"exitCode": 0, "message": "the result"}}});
    plane.call(
        "PATCH",
        &format!("{path}/status"),
        &json!({"status": {"phase": "Succeeded", "containerStatuses": [container]}}),
    );
    plane.block_on(async {
        let (_, outcome) = cluster.read_benchmark(&key).await.unwrap().unwrap();
        assert_eq!(outcome, BenchmarkOutcome::Succeeded("the result".to_owned()));
        cluster.delete_pod(&seen, Duration::ZERO).await.unwrap();
        assert_eq!(cluster.read_benchmark(&key).await, Ok(None));
    });
}
