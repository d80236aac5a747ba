//! The whole daemon on the wall clock, with 5,000 nodes and 100,000 pods behind the simulated seams.
//!
//! Its targets are about the slowest case, so it prints its own figures where criterion would give a mean.

#[path = "../../sim/tests/simulated/provisioning/scene.rs"]
#[expect(dead_code, reason = "only its pool is used here")]
mod scene;

use std::{
    hint::black_box,
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use scene::Scene;
use spotlevel_config::Config;
use spotlevel_core::{
    catalogue,
    model::{LaunchTemplate, *},
    plan::{
        Machine, MachineId, Snapshot, Stage,
        moves::{self, ServingNode},
    },
};
use spotlevel_engine::{
    clock::Clock,
    cloud::{Cloud, FleetRequest, Ownership, Purpose},
    status::Status,
};
use spotlevel_http as http;
use spotlevel_sim::{CloudOp, Workload, World};

const NODES: usize = 5000;
const PODS_PER_NODE: usize = 20;
const WORKLOADS: usize = 1000;
const REGION: &str = "us-east-2";

fn config() -> Config {
    let mut scene =
        Scene::new().require("karpenter.k8s.aws/instance-category", &["m", "r"]).with_sizes(&["8"]);
    scene.pool().disruption = Disruption::default();
    let mut config = scene.config;
    config.settings.region = Some(REGION.into());
    // A busy machine should slow the run, not end the daemon's term in the middle of it.
    config.settings.provisioner.lease_duration = Duration::from_secs(600);
    config
}

/// Its nodes are level, tagged as spotlevel's, and each has 7,910 millicores for its pods.
async fn full_world(config: &Config, pod_millis: i64) -> World {
    let market = catalogue::embedded_market(&REGION.into()).unwrap();
    let (catalogue, pool) = (market.catalogue.clone(), &config.pools[0]);
    let (class, instance_type) = (pool.class.as_ref().unwrap(), &catalogue.types["m6g.2xlarge"]);
    let world = World::new(market, Clock::System, 1);
    world.kubelets.configure(|boot| boot.registers_after = None);
    world.cluster.configure(|timing| (timing.scheduling, timing.latency) = Default::default());
    world.region.configure(|it| (it.launch_latency, it.visible_after) = Default::default());
    for (nth, zone) in catalogue.zones.keys().enumerate() {
        let (cluster, pool) = (ClusterName::from("simulated"), Some(pool.name.clone()));
        let request = FleetRequest {
            token: zone.as_str().into(),
            template: LaunchTemplate { image: "ami-arm64-1".into(), ..LaunchTemplate::default() },
            zone: zone.clone(),
            subnet: format!("subnet-{zone}").into(),
            capacity_type: CapacityType::Spot,
            types: vec![instance_type.name.clone()],
            count: ((NODES + nth) / catalogue.zones.len()) as u32,
            ownership: Ownership {
                cluster,
                cluster_uid: None,
                purpose: Purpose::Node,
                pool,
                intent: None,
                deadline: None,
            },
            tags: Tags::new(),
        };
        world.region.launch(&request).await.unwrap();
    }
    let sized =
        |nth| Workload::new(&format!("app{nth}"), 0).with(|spec| spec.requests.cpu_millis = pod_millis);
    let workloads: Vec<_> = (0..WORKLOADS).map(sized).collect();
    let mut replicas = workloads.iter().cycle().enumerate();
    for instance in world.region.live_instances() {
        let name = NodeName::from(instance.listed.id.as_str());
        world.cluster.add_node(Node {
            name: name.clone(),
            labels: pool.node_labels(&catalogue, &instance.listed.offering),
            instance: Some(instance.listed.id),
            ready: true,
            capacity: class.capacity(instance_type),
            allocatable: class.allocatable(instance_type),
            ..Node::default()
        });
        for (nth, workload) in replicas.by_ref().take(PODS_PER_NODE) {
            let pod =
                Pod { placement: Placement::Bound(name.clone()), ready: true, ..replica(workload, nth) };
            world.cluster.add_pod(pod, false);
        }
    }
    world
}

fn replica(workload: &Workload, nth: usize) -> Pod {
    let key = ObjectKey::new("default", format!("{}-{nth}", workload.key.name));
    Pod { key, labels: workload.labels.clone(), spec: workload.spec.clone(), ..Pod::default() }
}

fn serving(status: &Status) -> usize {
    let counts = status.provisioner.iter().flat_map(|report| &report.nodes);
    counts.filter(|count| count.stage == Stage::Serving).map(|count| count.nodes as usize).sum()
}

fn wait_until(what: &str, reached: impl Fn() -> bool) {
    let started = Instant::now();
    while !reached() {
        assert!(started.elapsed() < Duration::from_secs(600), "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

fn scrape(address: SocketAddr) -> Duration {
    let (started, mut page) = (Instant::now(), String::new());
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET /metrics HTTP/1.0\r\nHost: {address}\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    assert!(page.contains("spotlevel_zone_vcpus"), "{page}");
    started.elapsed()
}

/// The pod needs a node to itself, so none that was launched before can take it.
fn time_to_fleet_call(world: &World, nth: usize) -> Duration {
    let large = Workload::new("large", 0).with(|spec| spec.requests.cpu_millis = 7000);
    let (calls, started) = (world.region.call_count(CloudOp::Launch), Instant::now());
    world.cluster.add_pod(replica(&large, nth), false);
    wait_until("a fleet call", || world.region.call_count(CloudOp::Launch) > calls);
    started.elapsed()
}

fn whole_daemon(runtime: &tokio::runtime::Runtime, config: &Config) {
    let mut world = runtime.block_on(full_world(config, 390));
    let mut daemon = world.start(config);
    let status = daemon.take_status().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let _server = http::Server::start(listener, status.clone(), http::Access::Anyone).unwrap();
    let started = Instant::now();
    wait_until("every node to be adopted", || serving(&status.borrow()) == NODES);
    println!("adopting {NODES} nodes: {:.1?}", started.elapsed());

    let done = AtomicBool::new(false);
    let pause = |millis| thread::sleep(Duration::from_millis(millis));
    let (reactions, scrapes) = thread::scope(|scope| {
        let scraper = scope.spawn(|| {
            let scrapes = std::iter::repeat_with(|| scrape(address)).inspect(|_| pause(100));
            scrapes.take_while(|_| !done.load(Ordering::Relaxed)).collect()
        });
        let reactions = (0..10).map(|nth| time_to_fleet_call(&world, nth)).inspect(|_| pause(1700)).collect();
        done.store(true, Ordering::Relaxed);
        (reactions, scraper.join().unwrap())
    });
    summarise("pending pod to fleet call", reactions);
    summarise("/metrics meanwhile", scrapes);
    let memory = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = memory.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown");
    println!("peak memory, the simulator's included: {}", peak.trim());
}

fn summarise(what: &str, mut times: Vec<Duration>) {
    times.sort();
    let count = times.len();
    println!("{what}: median {:.1?}, slowest {:.1?} of {count}", times[count / 2], times[count - 1]);
}

fn consolidation(name: &str, world: &World, config: &Config) {
    let cluster = Arc::new(world.cluster.state());
    let machines = cluster.nodes.values().map(|node| Machine {
        id: MachineId::Instance(node.instance.clone().unwrap()),
        pool: config.pools[0].name.clone(),
        offering: node.offering().unwrap(),
        subnet: None,
        node: Some(node.name.clone()),
        custom_labels: Labels::new(),
        planned_for: Default::default(),
        stage: Stage::Serving,
    });
    let snapshot = Snapshot {
        now: world.clock.now(),
        machines: machines.collect(),
        pools: config.pools.clone(),
        market: Arc::new(world.region.market()),
        cluster,
        ..Snapshot::default()
    };
    let long_ago = snapshot.now - Duration::from_secs(24 * 3600);
    let candidate = |machine: &Machine| ServingNode {
        machine: machine.id.clone(),
        launched: long_ago,
        quiet_since: long_ago,
        due: None,
        tried_before: false,
        resting: false,
    };
    let candidates: Vec<_> = snapshot.machines.iter().map(candidate).collect();
    let rules = config.settings.provisioner.move_rules();
    let pass = |_| {
        let started = Instant::now();
        black_box(moves::choose(&snapshot, &candidates, rules, Default::default()));
        started.elapsed()
    };
    summarise(&format!("consolidation pass, {name}"), (0..3).map(pass).collect());
}

fn main() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    let (_inside, config) = (runtime.enter(), config());
    whole_daemon(&runtime, &config);
    for (name, pod_millis) in [("full nodes", 390), ("a quarter free", 300)] {
        consolidation(name, &runtime.block_on(full_world(&config, pod_millis)), &config);
    }
}
