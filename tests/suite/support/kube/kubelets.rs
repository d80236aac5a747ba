//! Stand-ins for kubelets and the cloud controller: instances join, pods run and finish, dead Nodes go.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{StreamExt, stream::BoxStream};
use jiff::Timestamp;
use serde_json::{Value, json};
use spotlevel_config::WatchScope;
use spotlevel_core::model::{Change, ClusterState, InstanceId, NodeName, Pod, Uid};
use spotlevel_engine::{
    cloud::Purpose,
    cluster::{Cluster, ClusterEvent},
};
use spotlevel_sim::{SimInstance, SimRegion, registered_node};
use tokio::{task::JoinHandle, time::Instant};

use super::{Admin, ControlPlane, NODES, node_object, ready_condition};

const BOOT: Duration = Duration::from_secs(3);
/// Long enough that evicting too many pods at once would show.
const POD_START: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// Runs the pods of every Node, and registers a Node for each of the region's instances from its user data.
pub struct Kubelets {
    seen: Arc<Mutex<Seen>>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Seen {
    cluster: ClusterState,
    fewest_ready: usize,
}

impl Seen {
    fn ready(&self) -> usize {
        self.cluster.pods.values().filter(|pod| pod.ready && pod.terminating_until.is_none()).count()
    }
}

impl Kubelets {
    pub fn start(plane: &ControlPlane, region: &SimRegion) -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        let seam = plane.seam(&plane.admin_kubeconfig());
        let events = plane.block_on(async { seam.watch(WatchScope::Everything) });
        let worker = Worker {
            admin: plane.admin.clone(),
            region: region.clone(),
            seen: seen.clone(),
            joined: BTreeMap::new(),
            bound_at: BTreeMap::new(),
            started: BTreeSet::new(),
            finished: BTreeSet::new(),
        };
        let noting = note(events, seen.clone());
        Self { seen, task: plane.runtime.spawn(async { tokio::join!(noting, worker.run()).0 }) }
    }

    /// The cluster as last seen, at no cost to the API server.
    pub fn inspect<T>(&self, look: impl FnOnce(&ClusterState) -> T) -> T {
        assert!(!self.task.is_finished(), "the stand-in kubelets have failed");
        look(&self.seen.lock().unwrap().cluster)
    }

    /// The fewest pods that were Ready at any moment since the last call.
    pub fn take_fewest_ready(&self) -> usize {
        let mut seen = self.seen.lock().unwrap();
        let now = seen.ready();
        std::mem::replace(&mut seen.fewest_ready, now)
    }
}

impl Drop for Kubelets {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn note(mut events: BoxStream<'static, ClusterEvent>, seen: Arc<Mutex<Seen>>) {
    while let Some(event) = events.next().await {
        let ClusterEvent::Changed(change) = event else { continue };
        let (mut seen, is_pod) = (seen.lock().unwrap(), matches!(change, Change::Pod(..)));
        seen.cluster.apply(change);
        if is_pod {
            seen.fewest_ready = seen.fewest_ready.min(seen.ready());
        }
    }
}

struct Worker {
    admin: Admin,
    region: SimRegion,
    seen: Arc<Mutex<Seen>>,
    joined: BTreeMap<InstanceId, NodeName>,
    bound_at: BTreeMap<Uid, Instant>,
    started: BTreeSet<Uid>,
    finished: BTreeSet<Uid>,
}

impl Worker {
    /// A call that fails is tried again at the next tick.
    async fn run(mut self) {
        loop {
            let mut dead = BTreeSet::new();
            for instance in
                self.region.known_instances().iter().filter(|it| it.purpose() == Some(Purpose::Node))
            {
                match (self.joined.get(&instance.listed.id), instance.ended) {
                    (None, None) if Timestamp::now() >= instance.listed.launched + BOOT => {
                        self.register(instance).await
                    }
                    (Some(name), Some(_)) => drop(dead.insert(name.clone())),
                    _ => {}
                }
            }
            let cluster = self.seen.lock().unwrap().cluster.clone();
            for node in dead.iter().filter_map(|name| cluster.nodes.get(name)).filter(|node| !node.deleting) {
                let _retried =
                    self.admin.call("DELETE", &format!("{NODES}/{}", node.name), &Value::Null).await;
            }
            for pod in cluster.pods.values() {
                match pod.node() {
                    Some(node) if pod.terminating_until.is_some() || dead.contains(node) => {
                        self.finish(pod).await
                    }
                    Some(_) => self.start(pod).await,
                    None => {}
                }
            }
            tokio::time::sleep(TICK).await;
        }
    }

    async fn register(&mut self, instance: &SimInstance) {
        let (listed, template) = (&instance.listed, &instance.request.as_ref().unwrap().template);
        let name = format!("node-{}", listed.id.as_str().trim_start_matches(['i', '-', '0'])).into();
        let given = (template.user_data.as_str(), template.disks.as_slice());
        let node =
            registered_node(name, &listed.id, &listed.offering, &self.region.catalogue_now(), given).unwrap();
        match self.admin.call("POST", NODES, &node_object(&node)).await {
            Ok(_) => drop(self.joined.insert(listed.id.clone(), node.name)),
            Err(cause) => eprintln!("{} cannot register: {cause}", listed.id),
        }
    }

    async fn start(&mut self, pod: &Pod) {
        let bound_at = *self.bound_at.entry(pod.uid.clone()).or_insert_with(Instant::now);
        if self.started.contains(&pod.uid) || bound_at.elapsed() < POD_START {
            return;
        }
        let running = json!({"metadata": {"uid": pod.uid}, "status": {"phase": "Running", "conditions": [ready_condition()]}});
        if self.admin.call("PATCH", &format!("{}/status", path(pod)), &running).await.is_ok() {
            self.started.insert(pod.uid.clone());
        }
    }

    async fn finish(&mut self, pod: &Pod) {
        let at_once = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}});
        if !self.finished.contains(&pod.uid) && self.admin.call("DELETE", &path(pod), &at_once).await.is_ok()
        {
            self.finished.insert(pod.uid.clone());
        }
    }
}

fn path(pod: &Pod) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", pod.key.namespace, pod.key.name)
}
