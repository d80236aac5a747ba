//! A simulated Kubernetes cluster: an API server, a scheduler, and the controllers that matter to a provisioner.

mod api;
mod benchmark;
mod calls;
mod nodes;
mod pods;
mod scheduler;
mod watcher;
mod watches;
mod workload;
mod workloads;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

pub use calls::{ClusterFault, ClusterOp, Write};
use jiff::Timestamp;
use rand::SeedableRng;
use spotlevel_config::kubernetes::Kind;
use spotlevel_core::{
    Random,
    model::{Change, ClusterState, NodeName, ObjectKey, Resources, Revision, Stored, Uid, duration},
};
use spotlevel_engine::{
    clock::Clock,
    cluster::{BenchmarkOutcome, KubeEvent, Lease},
};
pub use workload::{Protection, Workload};

use super::{
    fault::{Fault, Faults},
    timeline::{Agenda, Recent, Timed, Timeline},
};

/// How long things take. Change it with [`SimCluster::configure`].
#[derive(Clone, Debug)]
pub struct ClusterTiming {
    /// Of every call. A call takes effect half way through.
    pub latency: Duration,
    /// From a change to the scheduler's next pass.
    pub scheduling: Duration,
}

impl Default for ClusterTiming {
    fn default() -> Self {
        Self { latency: Duration::from_millis(10), scheduling: Duration::from_millis(100) }
    }
}

/// Totals since the cluster began, of pods that are not a DaemonSet's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PodTally {
    /// From each pod's creation to its start.
    pub pending: Duration,
    pub evicted: u64,
    /// Deleted past their budgets.
    pub deleted: u64,
    /// Still running when their node died.
    pub lost: u64,
}

/// A handle: clones share one cluster.
#[derive(Clone)]
pub struct SimCluster(Arc<Timeline<Kubernetes>>);

struct Kubernetes {
    agenda: Agenda<Event>,
    random: Random,
    timing: ClusterTiming,
    state: ClusterState,
    /// The source of every UID and revision.
    serial: u64,
    identity: Uid,
    watchers: Vec<watcher::Watcher>,
    stalls: BTreeMap<Kind, watcher::Stall>,
    workloads: BTreeMap<ObjectKey, workload::Replicas>,
    /// The workload of each pod that is not terminating.
    owners: BTreeMap<ObjectKey, ObjectKey>,
    /// Single pods that come back under the same name once they are gone.
    recreated: BTreeSet<ObjectKey>,
    protections: BTreeMap<ObjectKey, Protection>,
    /// The sum of the requests bound to each node.
    requested: BTreeMap<NodeName, Resources>,
    /// Pods with a required anti-affinity, which the scheduler must hold against newcomers.
    exclusive: BTreeSet<ObjectKey>,
    /// When each pod that has yet to start was created.
    unstarted: BTreeMap<ObjectKey, Timestamp>,
    pass_due: bool,
    tally: PodTally,
    benchmark_outcome: BenchmarkOutcome,
    documents: BTreeMap<ObjectKey, Stored<String>>,
    leases: BTreeMap<ObjectKey, Stored<Lease>>,
    faults: Faults<ClusterOp, ClusterFault>,
    writes: Recent<Write>,
    events: Recent<KubeEvent>,
}

enum Event {
    /// The scheduler and the budget controller look at what has changed.
    Pass,
    PodStarts(ObjectKey, Uid),
    PodExits(ObjectKey, Uid),
    TolerationEnds(NodeName),
    WatchResumes(Kind),
}

impl Timed for Kubernetes {
    type Event = Event;

    fn agenda(&mut self) -> &mut Agenda<Event> {
        &mut self.agenda
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Pass => {
                self.schedule();
                self.update_budgets();
                self.pass_due = false;
            }
            Event::PodStarts(key, uid) => self.start_pod(&key, &uid),
            Event::PodExits(key, uid) => self.exit_pod(&key, &uid),
            Event::TolerationEnds(node) => self.end_toleration(&node),
            Event::WatchResumes(kind) => self.resume_watch(kind),
        }
    }
}

impl Kubernetes {
    /// Every change to an object goes through here.
    fn commit(&mut self, change: Change) {
        self.deliver(&change);
        self.state.apply(change);
        if !std::mem::replace(&mut self.pass_due, true) {
            self.agenda.after(self.timing.scheduling, Event::Pass);
        }
    }

    fn new_uid(&mut self) -> Uid {
        self.serial += 1;
        format!("uid-{}", self.serial).into()
    }

    fn new_revision(&mut self) -> Revision {
        self.serial += 1;
        self.serial.to_string().into()
    }
}

impl SimCluster {
    pub fn new(clock: Clock, seed: u64) -> Self {
        let kubernetes = Kubernetes {
            agenda: Agenda::new(clock.now()),
            random: Random::seed_from_u64(seed),
            timing: ClusterTiming::default(),
            state: ClusterState::default(),
            serial: 0,
            identity: format!("cluster-{seed}").into(),
            watchers: Vec::new(),
            stalls: BTreeMap::new(),
            workloads: BTreeMap::new(),
            owners: BTreeMap::new(),
            recreated: BTreeSet::new(),
            protections: BTreeMap::new(),
            requested: BTreeMap::new(),
            exclusive: BTreeSet::new(),
            unstarted: BTreeMap::new(),
            pass_due: false,
            tally: PodTally::default(),
            benchmark_outcome: BenchmarkOutcome::Running,
            documents: BTreeMap::new(),
            leases: BTreeMap::new(),
            faults: Faults::default(),
            writes: Recent::default(),
            events: Recent::default(),
        };
        Self(Timeline::new(clock, kubernetes))
    }

    pub fn configure(&self, change: impl FnOnce(&mut ClusterTiming)) {
        self.0.look(|cluster| change(&mut cluster.timing));
    }

    /// Creates, replaces or removes any object: the brakes, a Karpenter pool, a volume, a DaemonSet.
    /// A pod is not recreated, and a budget's allowance stays as given.
    pub fn apply(&self, change: Change) {
        self.0.edit(|cluster| match change {
            Change::Node(_, Some(node)) => drop(cluster.add_node(Arc::unwrap_or_clone(node))),
            Change::Node(name, None) => cluster.remove_node(&name),
            Change::Pod(_, Some(pod)) => cluster.add_pod(Arc::unwrap_or_clone(pod)),
            Change::Pod(key, None) => {
                cluster.recreated.remove(&key);
                cluster.remove_pod(&key);
            }
            Change::DaemonSet(key, daemon_set) => {
                cluster.commit(Change::DaemonSet(key, daemon_set));
                let nodes: Vec<_> = cluster.state.nodes.values().cloned().collect();
                nodes.iter().for_each(|node| cluster.run_daemon_sets(node));
            }
            other => cluster.commit(other),
        });
    }

    /// The truth, whatever the watches have delivered.
    pub fn inspect<T>(&self, look: impl FnOnce(&ClusterState) -> T) -> T {
        self.0.look(|cluster| look(&cluster.state))
    }

    pub fn state(&self) -> ClusterState {
        self.inspect(ClusterState::clone)
    }

    /// Pods that have yet to start, other than a DaemonSet's.
    pub fn pending_pods(&self) -> usize {
        self.0.look(|cluster| cluster.unstarted.len())
    }

    pub fn tally(&self) -> PodTally {
        self.0.look(|cluster| {
            let waits = cluster.unstarted.values().map(|since| duration::between(*since, cluster.agenda.now));
            PodTally { pending: cluster.tally.pending + waits.sum::<Duration>(), ..cluster.tally }
        })
    }

    pub fn inject(&self, fault: Fault<ClusterOp, ClusterFault>) {
        self.0.look(|cluster| cluster.faults.add(fault, cluster.agenda.now));
    }

    pub fn clear_faults(&self) {
        self.0.look(|cluster| cluster.faults = Faults::default());
    }

    /// From now on it answers as another cluster would, like a proxy that has been pointed elsewhere.
    pub fn set_identity(&self, identity: Uid) {
        self.0.look(|cluster| cluster.identity = identity);
    }

    /// What a ConfigMap holds, whatever faults there are.
    pub fn document(&self, key: &ObjectKey) -> Option<String> {
        self.0.look(|cluster| Some(cluster.documents.get(key)?.value.clone()))
    }

    /// The latest writes that took effect, oldest first, without those to Leases.
    pub fn writes(&self) -> Vec<Write> {
        self.0.look(|cluster| cluster.writes.to_vec())
    }

    pub fn published_events(&self) -> Vec<KubeEvent> {
        self.0.look(|cluster| cluster.events.to_vec())
    }
}
