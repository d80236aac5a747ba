//! A region, a cluster and any number of daemons, wired together.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use spotlevel_config::{self as config, Config, ConfigError, Inputs};
use spotlevel_core::{
    catalogue,
    model::{Market, ZoneName},
};
use spotlevel_engine::{
    clock::Clock,
    cloud::Purpose,
    cluster::Cluster,
    daemon::{Daemon, DaemonError},
    status::{Decision, Status},
    steer::Admissions,
};
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::{JoinHandle, JoinSet},
};

use super::{Kubelets, SimCluster, SimRegion};

/// Midnight UTC on a Monday, when simulated time begins.
pub const EPOCH: Timestamp = Timestamp::constant(1_767_571_200, 0);

/// Create it inside a single-threaded runtime whose clock is paused, and one seed gives one run.
pub struct World {
    pub clock: Clock,
    pub region: SimRegion,
    pub cluster: SimCluster,
    pub kubelets: Kubelets,
    seed: u64,
    daemons_started: u64,
    /// Ends the kubelets when the world is dropped.
    _tasks: JoinSet<()>,
}

/// A config that provisions from these pools and classes for the cluster `simulated`, with an interruption queue.
pub fn provisioning_config(pool_files: &str) -> Result<Config, ConfigError> {
    config::parse_inputs("pools", pool_files).map(provisioning_config_from)
}

pub fn provisioning_config_from(inputs: Inputs) -> Config {
    let Inputs { pools, classes, region, warnings, .. } = inputs;
    let mut config = Config { pools, classes, implied_region: region, warnings, ..Config::default() };
    config.settings.cluster.name = Some("simulated".into());
    config.settings.provisioner.enabled = true;
    config.settings.interruption_queue = Some("simulated".to_owned());
    config
}

impl World {
    pub fn new(market: Market, clock: Clock, seed: u64) -> Self {
        let (region, cluster) = (SimRegion::new(market, clock, seed), SimCluster::new(clock, seed));
        let kubelets = Kubelets::new(region.clone(), cluster.clone(), clock);
        let mut tasks = JoinSet::new();
        tasks.spawn(kubelets.clone().run());
        Self { clock, region, cluster, kubelets, seed, daemons_started: 0, _tasks: tasks }
    }

    /// On the embedded catalogue, starting at [`EPOCH`].
    pub fn in_region(region: &str, seed: u64) -> Result<Self, String> {
        Ok(Self::new(catalogue::embedded_market(&region.into())?, Clock::starting_at(EPOCH, 1), seed))
    }

    /// Starts a daemon under a new name. From now on, the startup taints of its pools get lifted.
    pub fn start(&mut self, config: &Config) -> Replica {
        self.start_with(config, |_| {})
    }

    /// `adjust` can change anything about the daemon, such as `dry_run`, or wrap its seams.
    pub fn start_with(&mut self, config: &Config, adjust: impl FnOnce(&mut Daemon)) -> Replica {
        self.daemons_started += 1;
        self.lift_startup_taints(config);
        let mut config = config.clone();
        config.settings.region.get_or_insert_with(|| self.region.catalogue_now().region.clone());
        let (reloads, reloaded) = futures::channel::mpsc::unbounded();
        let (journal, decisions) = mpsc::unbounded_channel();
        let (status, watched) = watch::channel(Arc::default());
        let (running, stopped) = oneshot::channel();
        let mut daemon = Daemon {
            cluster: config
                .settings
                .needs_cluster()
                .then(|| Arc::new(self.cluster.clone()) as Arc<dyn Cluster>),
            config: Arc::new(config),
            reloads: reloaded.boxed(),
            cloud: Arc::new(self.region.clone()),
            other_regions: None,
            clock: self.clock,
            seed: self.seed.wrapping_mul(1000).wrapping_add(self.daemons_started),
            replica: format!("replica-{}", self.daemons_started).into(),
            dry_run: false,
            admissions: Admissions::default(),
            status,
            journal: Some(journal),
        };
        adjust(&mut daemon);
        let admissions = daemon.admissions.clone();
        let task = tokio::spawn(daemon.run(async { drop(stopped.await) }));
        Replica {
            admissions,
            task,
            running: Some(running),
            reloads,
            status: Some(watched),
            decisions,
            journal: Vec::new(),
        }
    }

    pub fn lift_startup_taints(&self, config: &Config) {
        let startup_taints = config.pools.iter().flat_map(|pool| &pool.startup_taints);
        self.kubelets.configure(|boot| boot.lifted_taints.extend(startup_taints.map(|it| it.key.clone())));
    }

    pub async fn run_for(&self, span: Duration) {
        self.clock.sleep(span).await;
    }

    /// Looks each second, and says whether `reached` held within `limit`.
    pub async fn run_until(&self, limit: Duration, mut reached: impl FnMut(&Self) -> bool) -> bool {
        let deadline = self.clock.now() + limit;
        while !reached(self) {
            if self.clock.now() >= deadline {
                return false;
            }
            self.run_for(Duration::from_secs(1)).await;
        }
        true
    }

    /// Of live instances that are, or will be, nodes. A zone with none is left out.
    pub fn vcpus_by_zone(&self) -> BTreeMap<ZoneName, u32> {
        let mut vcpus = BTreeMap::new();
        for node in self.region.live_instances().iter().filter(|it| it.purpose() == Some(Purpose::Node)) {
            *vcpus.entry(node.listed.offering.zone.clone()).or_default() += node.instance_type.vcpus;
        }
        vcpus
    }
}

/// One running daemon. Dropping it is a crash.
pub struct Replica {
    /// What its webhook would ask.
    pub admissions: Admissions,
    task: JoinHandle<Result<(), DaemonError>>,
    running: Option<oneshot::Sender<()>>,
    reloads: futures::channel::mpsc::UnboundedSender<Result<Config, ConfigError>>,
    status: Option<watch::Receiver<Arc<Status>>>,
    decisions: mpsc::UnboundedReceiver<Decision>,
    journal: Vec<Decision>,
}

impl Replica {
    pub fn status(&self) -> Arc<Status> {
        self.status.as_ref().map(|status| status.borrow().clone()).unwrap_or_default()
    }

    /// Takes the status away. Dropping it spares the daemon the work of keeping it up.
    pub fn take_status(&mut self) -> Option<watch::Receiver<Arc<Status>>> {
        self.status.take()
    }

    /// Every decision so far, in order.
    pub fn journal(&mut self) -> &[Decision] {
        self.journal.extend(std::iter::from_fn(|| self.decisions.try_recv().ok()));
        &self.journal
    }

    /// Says whether the daemon was there to be told.
    pub fn reload(&self, config: Result<Config, ConfigError>) -> bool {
        self.reloads.unbounded_send(config).is_ok()
    }

    pub fn is_running(&self) -> bool {
        !self.task.is_finished()
    }

    /// Stops it where it stands. Its journal stays readable.
    pub fn crash(&self) {
        self.task.abort();
    }

    /// As on SIGTERM. Gives the daemon's own result, and passes on its panic.
    pub async fn stop(&mut self) -> Result<(), DaemonError> {
        self.running = None;
        match (&mut self.task).await {
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            outcome => outcome.unwrap_or(Ok(())),
        }
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.crash();
    }
}

/// Runs `work` on this thread, on a clock that jumps ahead whenever every task is waiting.
pub fn in_virtual_time<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime with no threads and no I/O has nothing to fail on").block_on(work)
}
