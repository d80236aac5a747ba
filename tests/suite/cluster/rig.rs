//! The built binary between a real control plane and a simulated region served over HTTP.

use std::{
    net::SocketAddr,
    path::PathBuf,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use spotlevel_core::model::{ClusterState, Node, labels};
use spotlevel_engine::{cloud::Purpose, status::Status};
use spotlevel_sim::SimInstance;

use super::{
    commands::run_as,
    fixtures::{ZONE_A, ZONE_B},
};
use crate::support::{
    kube::{ChartMode, ControlPlane, Kubelets},
    process::{Finished, Running, eventually, free_address, http_get, input},
    wire::Wire,
};

pub const REGION: &str = "eu-south-1";

pub struct Rig {
    pub kubelets: Kubelets,
    pub wire: Wire,
    pub plane: ControlPlane,
    /// The chart's service account.
    pub kubeconfig: PathBuf,
}

pub fn read_input(name: &str) -> String {
    std::fs::read_to_string(input(name)).unwrap()
}

/// A config that provisions from pools.yaml.
pub fn provisioning() -> Value {
    json!({
        "region": REGION,
        "cluster": {"name": "prod"},
        "pools": ["pools.yaml"],
        // The API server shares the machine with other tests, and can be slow to renew it.
        "provisioner": {"enabled": true, "leaseDuration": "2m"},
        "state": {"configMap": "kube-system/spotlevel-state"},
        "interruptionQueue": "prod",
    })
}

/// As [`provisioning`], with a Lease that passes on soon after a crash.
pub fn quick_failover() -> Value {
    let mut config = provisioning();
    config["provisioner"]["leaseDuration"] = "10s".into();
    config
}

impl Rig {
    pub fn start(mode: ChartMode) -> Self {
        let (plane, wire) = (ControlPlane::start(), Wire::in_region(REGION));
        let kubeconfig = plane.install_chart_rights(mode);
        Self { kubelets: Kubelets::start(&plane, &wire.region), wire, plane, kubeconfig }
    }

    pub fn configure(&self, config: &Value, pools: &str) {
        let with_class = format!("{pools}\n---\n{}", read_input("node-class.yaml"));
        for (name, text) in [("pools.yaml", with_class), ("spotlevel.yaml", config.to_string())] {
            // A running daemon must never see half a file.
            std::fs::write(self.plane.file("draft"), text).unwrap();
            std::fs::rename(self.plane.file("draft"), self.plane.file(name)).unwrap();
        }
    }

    /// The binary under the chart's rights, with the config.
    pub fn command(&self, arguments: &str) -> std::process::Command {
        let mut command = self.wire.spotlevel();
        command.env("KUBECONFIG", &self.kubeconfig).args(arguments.split_whitespace());
        command.arg("-c").arg(self.plane.file("spotlevel.yaml"));
        command
    }

    /// Returns once it is ready, as leader or follower.
    pub fn daemon(&self, flags: &str) -> Daemon {
        let address = free_address();
        let process = Running::start(&mut self.command(&format!("run --listen {address} {flags}")));
        eventually("the daemon to be ready", || {
            assert!(
                !process.output().lines().any(|line| line.starts_with("error: ")),
                "the daemon has failed"
            );
            http_get(address, "/-/ready")
        });
        Daemon { process, address }
    }

    pub fn as_admin(&self, arguments: &str) -> Finished {
        run_as(&self.plane.admin_kubeconfig(), arguments)
    }

    /// The Deployment `web`, whose pods each ask for one ARM64 vCPU.
    pub fn deploy(&self, replicas: usize) {
        self.plane
            .apply(&read_input("arm64-160.yaml").replace("replicas: 160", &format!("replicas: {replicas}")));
    }

    #[track_caller]
    pub fn until(&self, what: &str, reached: impl Fn(&ClusterState) -> bool) {
        eventually(what, || self.kubelets.inspect(&reached).then_some(()));
    }

    /// Until there are this many pods, all Ready.
    #[track_caller]
    pub fn until_running(&self, replicas: usize) {
        self.until(&format!("{replicas} pods to run"), |cluster| all_run(cluster, replicas));
    }

    pub fn own_nodes(&self) -> Vec<Node> {
        self.kubelets.inspect(|cluster| {
            cluster.nodes.values().filter(|node| is_own(node)).map(|node| Node::clone(node)).collect()
        })
    }

    /// Every instance ever launched to be a node.
    pub fn launched(&self) -> Vec<SimInstance> {
        let mut instances = self.wire.region.known_instances();
        instances.retain(|instance| instance.purpose() == Some(Purpose::Node));
        instances
    }

    pub fn live(&self) -> Vec<SimInstance> {
        self.launched().into_iter().filter(|instance| instance.ended.is_none()).collect()
    }

    /// By the API server's own log.
    #[track_caller]
    pub fn assert_the_chart_grants_enough(&self) {
        let denied: Vec<_> =
            self.plane.calls_by("spotlevel").into_iter().filter(|call| call.code == 403).collect();
        assert!(denied.is_empty(), "{denied:?}");
    }
}

pub fn all_run(cluster: &ClusterState, replicas: usize) -> bool {
    cluster.pods.len() == replicas
        && cluster.pods.values().all(|pod| pod.ready && pod.terminating_until.is_none())
}

pub fn is_own(node: &Node) -> bool {
    node.labels.contains_key(labels::POOL)
}

/// In the two zones that the pools permit.
pub fn vcpus_by_zone(instances: &[SimInstance]) -> [u32; 2] {
    [ZONE_A, ZONE_B].map(|zone| {
        let there = instances.iter().filter(|instance| instance.listed.offering.zone.as_str() == zone);
        there.map(|instance| instance.instance_type.vcpus).sum()
    })
}

pub fn is_level(instances: &[SimInstance]) -> bool {
    let [a, b] = vcpus_by_zone(instances);
    instances.iter().any(|instance| a.abs_diff(b) <= instance.instance_type.vcpus)
}

/// Prints how long it took, which `--nocapture` shows. Speed is never asserted.
#[track_caller]
pub fn timed(what: &str, mut reached: impl FnMut() -> bool) {
    let started = Instant::now();
    eventually(what, || reached().then_some(()));
    println!("waited {:.1?} for {what}", started.elapsed());
}

/// For showing that something does not happen. A slow machine can only make this lenient.
#[track_caller]
pub fn throughout(seconds: u64, what: &str, mut holds: impl FnMut() -> bool) {
    let end = Instant::now() + Duration::from_secs(seconds);
    while Instant::now() < end {
        assert!(holds(), "no longer true: {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

pub struct Daemon {
    pub process: Running,
    pub address: SocketAddr,
}

impl Daemon {
    #[track_caller]
    pub fn status(&self) -> Status {
        serde_json::from_str(&http_get(self.address, "/api/v1/status").expect("the daemon answers")).unwrap()
    }

    /// The sum of the series that have all these label values. `None` if there is none.
    #[track_caller]
    pub fn metric(&self, name: &str, values: &[&str]) -> Option<f64> {
        let page = http_get(self.address, "/metrics").expect("the daemon answers");
        page.lines()
            .filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '))
            .filter(|(labels, _)| labels.is_empty() || labels.starts_with('{'))
            .filter(|(labels, _)| values.iter().all(|value| labels.contains(&format!("=\"{value}\""))))
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .reduce(|sum, value| sum + value)
    }

    #[track_caller]
    pub fn until_metric(&self, name: &str, values: &[&str], expected: f64) {
        timed(&format!("{name} {values:?} to be {expected}"), || self.metric(name, values) == Some(expected));
    }
}

/// A leader and a follower.
pub struct Replicas {
    pub leader: Daemon,
    follower: Daemon,
}

impl Replicas {
    pub fn start(rig: &Rig) -> Self {
        Self { leader: rig.daemon(""), follower: rig.daemon("") }
    }

    /// Returns once the follower has taken over, and has a follower of its own.
    pub fn kill_leader(&mut self, rig: &Rig) {
        // On a stalled machine the Lease can have changed hands.
        if self.follower.status().leader {
            std::mem::swap(&mut self.leader, &mut self.follower);
        }
        self.leader.process.sigkill();
        std::mem::swap(&mut self.leader, &mut self.follower);
        timed("the follower to take over", || {
            let status = self.leader.status();
            status.leader && status.ready
        });
        self.follower = rig.daemon("");
    }
}
