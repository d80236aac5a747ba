//! Benchmark probes, by the real daemon in a simulated region.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use spotlevel_bench::{Summary, suite::Host};
use spotlevel_config::{Binary, Config};
use spotlevel_core::model::{Arch, Performance, Usd, WORK_LABEL};
use spotlevel_engine::cloud::Purpose;
use spotlevel_sim::{
    CloudFault, CloudOp, Fault, Offerings, Replica, SimInstance, Workload, World, provisioning_config,
};

use super::{console, machine, summary};
use crate::support::process::input;

const POOL: &str = "
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: compute}
spec:
  template:
    spec:
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.2xlarge, c6i.2xlarge]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [eu-south-1a]}
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
---
";

fn minutes(count: u64) -> Duration {
    Duration::from_mins(count)
}

/// c5 is the cheaper family, and the config says that it is very slow. c6i is unmeasured.
fn config(binary: Binary) -> Config {
    let class = std::fs::read_to_string(input("node-class.yaml")).unwrap();
    let mut config = provisioning_config(&format!("{POOL}{class}")).unwrap();
    let slow: Summary = serde_json::from_value(summary("c5.xlarge", 0.0002)).unwrap();
    config.performance = Performance::from_suite([slow.measurement(&"c5.xlarge".into()).unwrap()]);
    Arc::make_mut(&mut config.pools[0]).wants_fast_cores = true;
    config.settings.region = Some("eu-south-1".into());
    config.settings.probes.benchmark.enabled = true;
    config.settings.probes.benchmark.binaries.insert(Arch::Amd64, binary);
    config
}

fn unserved() -> Binary {
    let url = "http://127.0.0.1:1/spotlevel".to_owned();
    Binary { url: url.try_into().unwrap(), sha256: "a".repeat(64).try_into().unwrap() }
}

/// Each instance's console shows what `boot` makes of its user data, from two minutes after its launch.
fn world(boot: impl Fn(&str) -> String + Send + Sync + 'static) -> World {
    let world = World::in_region("eu-south-1", 7).unwrap();
    world.region.edit_market(|market| {
        for (name, price) in market.spot.values_mut().flatten() {
            let vcpus = market.catalogue.types[name].vcpus;
            price.0 = f64::from(vcpus) * if name.family() == "c5" { 0.015 } else { 0.02 };
        }
    });
    let consoles = Mutex::new(BTreeMap::new());
    let console = move |instance: &SimInstance, now| {
        if now < instance.listed.launched + minutes(2) {
            return String::new();
        }
        let user_data = &instance.request.as_ref().unwrap().template.user_data;
        consoles.lock().unwrap().entry(instance.listed.id.clone()).or_insert_with(|| boot(user_data)).clone()
    };
    world.region.configure(|settings| settings.console = Arc::new(console));
    world
}

/// Answers as the script would, without running it.
fn answering(result: Value) -> impl Fn(&str) -> String {
    move |user_data| {
        let nonce = user_data.split("SPOTLEVEL_NONCE='").nth(1).unwrap().split('\'').next().unwrap();
        console::line(nonce, &result.to_string())
    }
}

fn types(instances: Vec<SimInstance>, purpose: Purpose) -> Vec<String> {
    let own = instances.iter().filter(|it| it.purpose() == Some(purpose));
    own.map(|it| it.instance_type.name.to_string()).collect()
}

/// Within the last hour.
fn probed(world: &World) -> Vec<String> {
    types(world.region.known_instances(), Purpose::Benchmark)
}

fn measured(daemon: &Replica) -> Vec<String> {
    let rows = &daemon.status().capacity.hardware;
    rows.iter().filter(|row| row.measured).map(|row| row.instance_type.to_string()).collect()
}

async fn type_launched_for_a_pod(world: &World) -> String {
    world.cluster.deploy(Workload::new("web", 1));
    assert!(world.run_until(minutes(10), |world| world.cluster.ready_pods() == 1).await);
    types(world.region.live_instances(), Purpose::Node).concat()
}

/// The instance must be ended by the daemon, so it does not power itself off here.
async fn assert_leaves_nothing(mut world: World, config: Config, problem: &str) {
    world.region.configure(|settings| settings.benchmark_lifetime = minutes(600));
    let daemon = world.start(&config);
    world.run_for(minutes(14)).await;
    assert_eq!(probed(&world), ["c6i.xlarge"]);
    assert!(world.region.live_instances().is_empty() && measured(&daemon).is_empty());
    let problems = daemon.status().capacity.problems.concat();
    assert!(problems.contains(problem), "{problems}");
    assert_eq!(type_launched_for_a_pod(&world).await, "c5.2xlarge");
}

#[tokio::test(start_paused = true)]
#[ignore = "needs curl"]
async fn the_script_runs_the_real_benchmark_and_its_result_changes_the_type_launched() {
    let (program, threads) = (env!("CARGO_BIN_EXE_spotlevel"), Host::describe().vcpus);
    // Beside other tests, the run is likely to be noisy.
    let as_clean = r#"PATH=/usr/bin:/bin sed 's/"noisy":true/"noisy":false/'"#;
    let config = config(machine::serve(&format!(
        "#!/bin/sh\n'{program}' \"$@\" --quick --threads {threads} | {as_clean}\n"
    )));

    let mut unprobed = config.clone();
    unprobed.settings.probes.benchmark.enabled = false;
    for (config, expected) in [(unprobed, "c5.2xlarge"), (config, "c6i.2xlarge")] {
        let mut world = world(machine::boot);
        let _daemon = world.start(&config);
        world.run_for(minutes(5)).await;
        assert!(world.region.live_instances().is_empty());
        assert_eq!(type_launched_for_a_pod(&world).await, expected);
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs curl"]
async fn a_download_with_the_wrong_checksum_is_not_run_and_leaves_no_result_and_no_instance() {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("ran");
    let served = machine::serve(&format!("#!/bin/sh\n: >'{}'\n", trace.display()));
    let config = config(Binary { sha256: unserved().sha256, ..served });
    assert_leaves_nothing(world(machine::boot), config, "another SHA-256").await;
    assert!(!trace.exists());
}

#[tokio::test(start_paused = true)]
#[ignore = "needs curl"]
async fn a_failed_download_and_a_failed_run_are_each_named() {
    assert_leaves_nothing(world(machine::boot), config(unserved()), "could not download").await;
    let crashing = machine::serve("#!/bin/sh\nexit 1\n");
    assert_leaves_nothing(world(machine::boot), config(crashing), "did not run").await;
}

#[tokio::test(start_paused = true)]
async fn cut_off_console_output_leaves_no_result_and_no_instance() {
    let whole = answering(summary("c6i.xlarge", 1.0));
    let world = world(move |user_data| whole(user_data)[..300].to_owned());
    assert_leaves_nothing(world, config(unserved()), "no whole result").await;
}

#[tokio::test(start_paused = true)]
async fn a_result_of_another_suite_or_beyond_belief_is_refused() {
    let mut other_suite = summary("c6i.xlarge", 1.0);
    other_suite["suite"] = json!("2");
    for (result, problem) in [(other_suite, "suite \"2\""), (summary("c6i.xlarge", 1e9), "no credible rate")]
    {
        assert_leaves_nothing(world(answering(result)), config(unserved()), problem).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_console_that_may_not_be_read_is_named_as_the_problem() {
    let world = world(answering(summary("c6i.xlarge", 1.0)));
    world.region.inject(Fault::on(CloudOp::Console, CloudFault::Fail("UnauthorizedOperation")));
    assert_leaves_nothing(world, config(unserved()), "UnauthorizedOperation").await;
}

#[tokio::test(start_paused = true)]
async fn a_reclaimed_instance_leaves_no_result_and_no_instance_and_is_tried_again() {
    let mut world = world(answering(summary("c6i.xlarge", 1.0)));
    let daemon = world.start(&config(unserved()));
    assert!(world.run_until(minutes(5), |world| !probed(world).is_empty()).await);
    world.region.outage(&Offerings::spot());
    world.run_for(minutes(10)).await;
    assert!(world.region.live_instances().is_empty() && measured(&daemon).is_empty());

    world.region.restore(&Offerings::spot());
    world.run_for(minutes(70)).await;
    assert!(measured(&daemon).contains(&"c6i.xlarge".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn a_result_counts_for_the_type_that_was_launched_and_labels_its_nodes() {
    let mut world = world(answering(summary("m5.large", 1.5)));
    let daemon = world.start(&config(unserved()));
    world.run_for(minutes(5)).await;
    assert_eq!([probed(&world), measured(&daemon)], [["c6i.xlarge"]; 2]);
    assert!(world.region.stored_templates().is_empty());
    let request = world.region.known_instances()[0].request.clone().unwrap();
    assert_eq!(request.template.instance_profile, None);
    let (counted, billed) = (daemon.status().capacity.spent_today.unwrap().0, world.region.bill().probes.0);
    assert!((0.95..1.1).contains(&(counted / billed)), "{counted} {billed}");

    assert_eq!(type_launched_for_a_pod(&world).await, "c6i.2xlarge");
    assert_eq!(world.cluster.nodes()[0].labels[WORK_LABEL], "150");
}

#[tokio::test(start_paused = true)]
async fn a_noisy_result_changes_no_purchase_and_is_not_paid_for_again_at_once() {
    let mut noisy = summary("c6i.xlarge", 1.5);
    noisy["noisy"] = json!(true);
    let mut world = world(answering(noisy));
    let daemon = world.start(&config(unserved()));
    world.run_for(minutes(45)).await;
    assert_eq!((probed(&world).len(), measured(&daemon).len()), (1, 0));
    assert_eq!(type_launched_for_a_pod(&world).await, "c5.2xlarge");
}

#[tokio::test(start_paused = true)]
async fn a_result_outlasts_a_restart_and_is_measured_again_once_stale() {
    let mut config = config(unserved());
    config.settings.state.config_map = Some("kube-system/learned".parse().unwrap());
    config.settings.probes.benchmark.refresh_after = minutes(40);
    let mut world = world(answering(summary("c6i.xlarge", 1.0)));
    let first = world.start(&config);
    world.run_for(minutes(5)).await;
    first.crash();

    let second = world.start(&config);
    world.run_for(minutes(30)).await;
    assert_eq!([probed(&world), measured(&second)], [["c6i.xlarge"]; 2]);
    world.run_for(minutes(15)).await;
    assert_eq!(probed(&world).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_probe_in_flight_is_ended_by_a_stop_and_by_the_successor_of_a_crash() {
    for crashes in [false, true] {
        let mut world = world(|_| String::new());
        world.region.configure(|settings| settings.benchmark_lifetime = minutes(600));
        let mut config = config(unserved());
        let mut daemon = world.start(&config);
        assert!(world.run_until(minutes(5), |world| !probed(world).is_empty()).await);
        if crashes {
            daemon.crash();
            config.settings.probes.benchmark.enabled = false;
            let _successor = world.start(&config);
            world.run_for(minutes(11)).await;
        } else {
            daemon.stop().await.unwrap();
        }
        assert!(world.region.live_instances().is_empty(), "crashes: {crashes}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_does_not_ask_again_for_a_probe_that_would_not_end_but_has_since_gone() {
    let mut world = world(answering(summary("c6i.xlarge", 1.0)));
    let denied = Fault::on(CloudOp::Terminate, CloudFault::Fail("UnauthorizedOperation"));
    world.region.inject(denied.lasting(minutes(9)));
    let mut daemon = world.start(&config(unserved()));
    world.run_for(minutes(20)).await;
    let calls = world.region.call_count(CloudOp::Terminate);
    daemon.stop().await.unwrap();
    assert!(calls > 1 && world.region.live_instances().is_empty());
    assert_eq!(world.region.call_count(CloudOp::Terminate), calls);
}

#[tokio::test(start_paused = true)]
async fn a_corrected_config_is_tried_at_once_though_failures_are_otherwise_held_back() {
    let mut world = world(|_| String::new());
    let mut config = config(unserved());
    let daemon = world.start(&config);
    world.run_for(minutes(50)).await;
    assert_eq!(probed(&world).len(), 1);
    config.settings.probes.benchmark.public_ip = true;
    daemon.reload(Ok(config));
    world.run_for(minutes(2)).await;
    assert_eq!(world.region.live_instances()[0].request.as_ref().unwrap().template.public_ip, Some(true));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_launched_when_off_over_budget_beside_a_table_or_in_a_dry_run() {
    type Change = fn(&mut Config);
    let cases: [(Change, bool); 4] = [
        (|config| config.settings.probes.benchmark.enabled = false, false),
        (|config| config.settings.probes.launch.daily_budget_usd = Usd(0.01), false),
        (|config| config.performance = Performance::from_rates([("c5", 1.0)]), false),
        (|_| {}, true),
    ];
    for (change, dry_run) in cases {
        let mut config = config(unserved());
        change(&mut config);
        let mut world = world(answering(summary("c6i.xlarge", 1.0)));
        let daemon = world.start_with(&config, |daemon| daemon.dry_run = dry_run);
        world.run_for(minutes(10)).await;
        assert!(daemon.is_running() && world.region.call_count(CloudOp::Launch) == 0);
    }
}

/// Every c, m and r family of the region is probed, and their speeds differ by up to half.
#[tokio::test(start_paused = true)]
async fn paid_probes_raise_the_first_twelve_hours_bill_for_fixed_requests_by_at_most_two_percent() {
    let pool = POOL
        .replace("node.kubernetes.io/instance-type", "karpenter.k8s.aws/instance-category")
        .replace("c5.2xlarge, c6i.2xlarge", "c, m, r")
        .replace("eu-south-1a", "eu-south-1a, eu-south-1b, eu-south-1c");
    let class = std::fs::read_to_string(input("node-class.yaml")).unwrap();
    let mut config = provisioning_config(&format!("{pool}{class}")).unwrap();
    config.settings.probes.benchmark.binaries = [Arch::Amd64, Arch::Arm64].map(|it| (it, unserved())).into();
    let mut bills = Vec::new();
    for is_on in [false, true] {
        config.settings.probes.benchmark.enabled = is_on;
        let mut world = World::in_region("eu-south-1", 7).unwrap();
        let console = |instance: &SimInstance, now| {
            let name = instance.instance_type.name.as_str();
            let speed = 1.0 + f64::from(name.bytes().map(u32::from).sum::<u32>() % 6) / 10.0;
            let user_data = &instance.request.as_ref().unwrap().template.user_data;
            let is_done = now >= instance.listed.launched + minutes(2);
            if is_done { answering(summary(name, speed))(user_data) } else { String::new() }
        };
        world.region.configure(|settings| settings.console = Arc::new(console));
        let mut daemon = world.start(&config);
        drop(daemon.take_status());
        let mut families = std::collections::BTreeSet::new();
        // The second half of the nodes is bought once the speeds are known.
        for replicas in [12, 24] {
            world.cluster.deploy(Workload::new("web", replicas).with(|spec| spec.requests.cpu_millis = 3000));
            for _ in 0..12 {
                world.run_for(minutes(30)).await;
                families.extend(probed(&world));
            }
        }
        assert_eq!((world.cluster.ready_pods(), families.len() > 20), (24, is_on), "{families:?}");
        let bill = world.region.bill();
        println!("{} families: nodes {:?}, probes {:?}", families.len(), bill.nodes, bill.probes);
        bills.push(bill.nodes.0 + bill.probes.0);
    }
    assert!(bills[1] <= 1.02 * bills[0], "{bills:?}");
}
