//! A three-zone region with one pool, and the questions that tests ask of it.

use std::{sync::Arc, time::Duration};

use spotlevel_config::Config;
use spotlevel_core::model::{
    Brakes, CapacityType, Change, Node, Placement, Pod, PodOwner, Pool, Requirement, labels,
};
use spotlevel_engine::{
    cloud::Purpose,
    status::{Action, Decision, ProblemKind, ProvisionerReport},
};
use spotlevel_sim::{Replica, SimCluster, SimInstance, Workload, World, provisioning_config};

pub const ZONES: [&str; 3] = ["eu-south-1a", "eu-south-1b", "eu-south-1c"];
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);

const POOL: &str = r#"
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: main}
spec:
  disruption: {consolidateAfter: 30s, budgets: [{nodes: "2"}]}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [arm64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-cpu, operator: In, values: ["4"]}
---
"#;

pub struct Scene {
    pub world: World,
    pub config: Config,
}

/// Replicas that each need a 4-vCPU node of their own.
pub fn big_pods(name: &str, replicas: u32) -> Workload {
    Workload::new(name, replicas).with(|spec| spec.requests.cpu_millis = 3000)
}

impl Scene {
    pub fn new() -> Self {
        Self::seeded(1)
    }

    pub fn seeded(seed: u64) -> Self {
        let files = format!("{POOL}{}", include_str!("../../../../../tests/inputs/node-class.yaml"));
        let mut config = provisioning_config(&files).unwrap();
        config.settings.region = Some("eu-south-1".into());
        Self { world: World::in_region("eu-south-1", seed).unwrap(), config }
    }

    pub fn pool(&mut self) -> &mut Pool {
        Arc::make_mut(&mut self.config.pools[0])
    }

    pub fn require(mut self, key: &str, values: &[&str]) -> Self {
        self.pool().requirements.retain(|it| it.key != key);
        self.pool().requirements.push(Requirement::one_of(key, values));
        self
    }

    pub fn with_on_demand(self) -> Self {
        self.require(labels::CAPACITY_TYPE, &["spot", "on-demand"])
    }

    pub fn with_sizes(self, vcpus: &[&str]) -> Self {
        self.require("karpenter.k8s.aws/instance-cpu", vcpus)
    }

    pub fn start(&mut self) -> Replica {
        self.world.start(&self.config)
    }

    /// For long runs that do not look at the status.
    pub fn start_unwatched(&mut self) -> Replica {
        let mut daemon = self.start();
        daemon.take_status();
        daemon
    }

    /// Deploys it, and waits until every pod runs and the nodes have settled.
    pub async fn run(&self, workload: &Workload) {
        self.world.cluster.deploy(workload.clone());
        self.wait(SECOND).await;
        self.expect("every pod runs", 10 * MINUTE, |it| it.world.cluster.pending_pods() == 0).await;
        self.wait(20 * SECOND).await;
    }

    pub async fn wait(&self, span: Duration) {
        self.world.run_for(span).await;
    }

    pub async fn expect(&self, what: &str, limit: Duration, mut holds: impl FnMut(&Self) -> bool) {
        let held = self.world.run_until(limit, |_| holds(self)).await;
        let (zones, pending) = (self.zone_vcpus(), self.world.cluster.pending_pods());
        assert!(held, "not within {limit:?}: {what} (vCPUs {zones:?}, {pending} pods pending)");
    }

    pub fn instances(&self) -> Vec<SimInstance> {
        let all = self.world.region.live_instances().into_iter();
        all.filter(|instance| instance.purpose() == Some(Purpose::Node)).collect()
    }

    pub fn count(&self, kind: CapacityType) -> usize {
        self.instances().iter().filter(|it| it.listed.offering.capacity_type == kind).count()
    }

    pub fn launched(&self) -> u64 {
        self.world.region.bill().nodes_launched
    }

    pub fn zone_vcpus(&self) -> [u32; 3] {
        let vcpus = self.world.vcpus_by_zone();
        ZONES.map(|zone| vcpus.get(zone).copied().unwrap_or(0))
    }

    pub fn nodes(&self) -> Vec<Arc<Node>> {
        self.world.cluster.nodes()
    }

    pub fn node_of(&self, workload: &Workload) -> Arc<Node> {
        self.world.cluster.inspect(|state| {
            let pod = state.pods.values().find(|pod| pod.labels == workload.labels).unwrap();
            state.nodes[pod.node().unwrap()].clone()
        })
    }

    /// Puts a static pod on each of these nodes. Nothing tells the planner that the next node will have one too.
    pub fn crowd(&self, pool: &str, cpu_millis: i64) {
        let spec = Workload::new("agent", 1)
            .with(|it| (it.requests.cpu_millis, it.owner) = (cpu_millis, PodOwner::Node))
            .spec;
        for node in self.nodes().iter().filter(|node| node.label(labels::POOL) == Some(pool)) {
            let key = format!("kube-system/agent-{}", node.name).parse().unwrap();
            if self.world.cluster.inspect(|state| !state.pods.contains_key(&key)) {
                let placement = Placement::Bound(node.name.clone());
                self.world.cluster.add_pod(
                    Pod { key, spec: spec.clone(), placement, ready: true, ..Pod::default() },
                    false,
                );
            }
        }
    }

    /// A cluster that none of the instances has joined, so large that they would not look like a mass failure in it.
    pub fn other_cluster(&self) -> SimCluster {
        let other = SimCluster::new(self.world.clock, u64::MAX);
        for nth in 0..100 {
            other.add_node(Node { name: format!("theirs-{nth}").into(), ready: true, ..Node::default() });
        }
        other
    }

    pub fn is_cordoning(&self) -> bool {
        self.nodes().iter().any(|node| node.cordoned)
    }

    pub fn brake(&self, brakes: Brakes) {
        self.world.cluster.apply(Change::Brakes(brakes));
    }
}

pub fn decisions(daemon: &mut Replica, action: Action) -> Vec<Decision> {
    daemon.journal().iter().filter(|decision| decision.action == action).cloned().collect()
}

pub fn report(daemon: &Replica) -> ProvisionerReport {
    daemon.status().provisioner.clone().expect("the provisioner is running")
}

/// Empty if there are none of that kind.
pub fn problems(daemon: &Replica, kind: ProblemKind) -> String {
    daemon.status().problems_by_kind.get(&kind).map(|it| it.join("\n")).unwrap_or_default()
}

pub fn weights(daemon: &Replica) -> Vec<f64> {
    daemon.status().capacity.weights.iter().map(|row| row.weight).collect()
}

#[track_caller]
pub fn assert_no_weight_fell(before: &[f64], daemon: &Replica) {
    let after = weights(daemon);
    assert!(
        !before.is_empty() && before.iter().zip(&after).all(|(was, is)| *is > was - 0.01),
        "{before:?} became {after:?}"
    );
}
