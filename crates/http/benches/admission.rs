//! The webhook over real HTTPS, with 200 claims at once, while the daemon follows 5,000 nodes that keep changing.
//!
//! A request's own time runs from when the client begins to send it to the end of its answer. Its time in the batch
//! runs from the start of the batch. Both include the client's work, on the same cores. It needs `openssl`.

use std::{
    net::SocketAddr,
    process::{Command, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{body::Bytes, http::Method};
use serde_json::json;
use spotlevel_config::{Config, TlsSettings};
use spotlevel_core::{
    catalogue,
    model::{Arch, Catalogue, Change, Node, NodeClaim, Offering, Pool, Requirement, labels},
};
use spotlevel_engine::clock::Clock;
use spotlevel_http::webhook::{Certificate, Relay, Webhook};
use spotlevel_sim::World;
use tokio::{runtime::Builder, task::JoinSet};

const REGION: &str = "us-east-2";
const NODES: usize = 5000;
const CLAIMS: usize = 200;
const BATCHES: usize = 10;

fn pool() -> Pool {
    let requirements = vec![Requirement::one_of(labels::CAPACITY_TYPE, ["spot", "on-demand"])];
    Pool { name: "general".into(), requirements, ..Pool::default() }
}

fn add_nodes(world: &World, catalogue: &Catalogue) {
    let (pool, instance_type) = (pool(), &catalogue.types["m6g.2xlarge"]);
    for (nth, zone) in catalogue.zones.keys().cycle().take(NODES).enumerate() {
        let (name, offering) = (format!("general-{nth}"), Offering::spot(zone, &instance_type.name));
        let node = world.cluster.add_node(Node {
            name: name.as_str().into(),
            labels: pool.node_labels(catalogue, &offering),
            capacity: pool.capacity(instance_type),
            ready: true,
            ..Node::default()
        });
        let claim = NodeClaim {
            name: name.into(),
            pool: pool.name.clone(),
            launched: Some(offering),
            node: Some(node.name),
            initialized: true,
            ..NodeClaim::default()
        };
        world.cluster.apply(Change::NodeClaim(claim.name.clone(), Some(Arc::new(claim))));
    }
}

fn review(catalogue: &Catalogue, types: usize) -> Bytes {
    let suiting = catalogue.types.values().filter(|it| it.arch == Arch::Arm64 && it.vcpus >= 8);
    let names: Vec<_> = suiting.map(|it| &it.name).take(types).collect();
    assert_eq!(names.len(), types);
    let claim = json!({
        "metadata": {"generateName": "general-", "labels": {labels::KARPENTER_POOL: "general"}},
        "spec": {
            "requirements": [
                {"key": labels::ARCH, "operator": "In", "values": ["arm64"]},
                {"key": labels::CAPACITY_TYPE, "operator": "In", "values": ["on-demand", "spot"]},
                {"key": labels::INSTANCE_TYPE, "operator": "In", "values": names},
            ],
            "resources": {"requests": {"cpu": "7", "memory": "7Gi", "pods": "7"}},
        },
    });
    json!({"request": {"uid": "1", "operation": "CREATE", "object": claim}}).to_string().into()
}

fn certificate(folder: &std::path::Path) -> TlsSettings {
    let options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -keyout tls.key -out tls.crt";
    let made =
        Command::new("openssl").args(options.split(' ')).current_dir(folder).stderr(Stdio::null()).status();
    assert!(made.expect("openssl is installed").success());
    TlsSettings { certificate: folder.join("tls.crt"), key: folder.join("tls.key") }
}

struct Times {
    own: Duration,
    in_batch: Duration,
}

async fn batch(client: &Arc<Relay>, address: SocketAddr, review: &Bytes) -> Vec<Times> {
    let started = Instant::now();
    let ask = |_| {
        let (client, review) = (client.clone(), review.clone());
        async move {
            let sent = Instant::now();
            let answer = client.send(address, Method::POST, "/nodeclaims", review).await.unwrap();
            assert!(String::from_utf8_lossy(&answer).contains("JSONPatch"), "the claim was not steered");
            Times { own: sent.elapsed(), in_batch: started.elapsed() }
        }
    };
    let times = (0..CLAIMS).map(ask).collect::<JoinSet<_>>().join_all().await;
    tokio::time::sleep(Duration::from_millis(250)).await;
    times
}

fn summarise(what: &str, times: &[Times]) {
    println!("{what}");
    print_spread("  own time", times.iter().map(|it| it.own).collect());
    print_spread("  time in the batch", times.iter().map(|it| it.in_batch).collect());
}

fn print_spread(what: &str, mut times: Vec<Duration>) {
    times.sort();
    let at = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
    println!(
        "{what}: median {:.1?}, 99th percentile {:.1?}, slowest {:.1?} of {}",
        at(50),
        at(99),
        at(100),
        times.len()
    );
}

#[tokio::main(worker_threads = 2)]
async fn main() {
    let market = catalogue::embedded_market(&REGION.into()).unwrap();
    let catalogue = market.catalogue.clone();
    let mut world = World::new(market, Clock::System, 1);
    add_nodes(&world, &catalogue);
    let mut config = Config { pools: vec![Arc::new(pool())], ..Config::default() };
    config.settings.steer.enabled = true;
    config.settings.provisioner.lease_duration = Duration::from_secs(600);
    let mut daemon = world.start(&config);

    let folder = tempfile::tempdir().unwrap();
    let files = certificate(folder.path());
    let listener = Webhook::listen(([127, 0, 0, 1], 0).into()).unwrap();
    let address = listener.local_addr().unwrap();
    let (own, status) = (Certificate::load(&files).await.unwrap(), daemon.take_status().unwrap());
    let _server = Webhook::new(daemon.admissions.clone(), own, status).start(listener).unwrap();
    while !daemon.admissions.is_steering() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let cluster = world.cluster.clone();
    tokio::spawn(async move {
        for nth in (0..NODES).cycle() {
            cluster.edit_node(&format!("general-{nth}").into(), |node| node.attached_volumes += 1);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    });

    let trusted = Arc::new(Certificate::load(&files).await.unwrap());
    // On the daemon's threads, the client would wait for the daemon's steps, which the API server does not.
    let measuring = tokio::task::spawn_blocking(move || {
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        runtime.block_on(measure(&catalogue, trusted, address));
    });
    measuring.await.unwrap();
}

async fn measure(catalogue: &Catalogue, trusted: Arc<Certificate>, address: SocketAddr) {
    for types in [60, 200] {
        let (review, mut on_new, mut on_open) = (review(catalogue, types), Vec::new(), Vec::new());
        for _ in 0..BATCHES {
            let client = Arc::new(Relay::new(trusted.clone()));
            on_new.extend(batch(&client, address, &review).await);
            on_open.extend(batch(&client, address, &review).await);
        }
        summarise(&format!("{types} types, on open connections"), &on_open);
        summarise(&format!("{types} types, each with a TLS handshake"), &on_new);
    }
}
