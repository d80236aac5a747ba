//! What a daemon is given, and what it keeps whether it leads or not.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::stream::BoxStream;
use rand::SeedableRng;
use spotlevel_config::{Config, ConfigError, LivePools, Settings, kubernetes::Kind};
use spotlevel_core::{
    Random,
    model::{RegionName, ReplicaName},
};
use tokio::sync::{mpsc, watch};

use super::{actuator::Role, election::Election, mirror::Mirror};
use crate::{
    clock::Clock,
    cloud::{CallMeter, Cloud, CloudError, Regions, paced},
    cluster::Cluster,
    history::History,
    status::{Decision, Mode, Problem, ProblemKind, Status},
    steer::Admissions,
};

pub struct Daemon {
    /// Once it runs, this holds the cluster's pools too.
    pub config: Arc<Config>,
    pub reloads: BoxStream<'static, Result<Config, ConfigError>>,
    pub cloud: Arc<dyn Cloud>,
    /// For those that are or were in `probes.regions`. Only the prober is given them.
    pub other_regions: Option<Regions>,
    /// Needed where [`spotlevel_config::Settings::needs_cluster`] says so.
    pub cluster: Option<Arc<dyn Cluster>>,
    /// A virtual clock marks the run as simulated, and keeps planning on the daemon's own task.
    pub clock: Clock,
    pub seed: u64,
    pub replica: ReplicaName,
    pub dry_run: bool,
    /// Shared with the webhook, where there is one.
    pub admissions: Admissions,
    /// Not kept up while nobody listens.
    pub status: watch::Sender<Arc<Status>>,
    /// Gets every decision, in order.
    pub journal: Option<mpsc::UnboundedSender<Decision>>,
}

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Cloud(#[from] CloudError),
}

pub struct Replica {
    pub daemon: Daemon,
    pub random: Random,
    pub calls: CallMeter,
    pub history: History,
    pub mirror: Mirror,
    config_error: Option<String>,
    /// The config without the cluster's pools.
    files: Arc<Config>,
    live_pools: LivePools,
    pool_problems: Vec<String>,
}

impl Replica {
    pub fn new(mut daemon: Daemon) -> Self {
        let (cloud, calls) = paced(daemon.cloud, daemon.clock);
        daemon.cloud = cloud;
        let (meter, clock) = (calls.clone(), daemon.clock);
        daemon.other_regions = daemon.other_regions.map(|open| -> Regions {
            Arc::new(move |region: &RegionName| Ok(meter.pace(region, open(region)?, clock)))
        });
        Self {
            random: Random::seed_from_u64(daemon.seed),
            calls,
            history: History::new(&daemon.config.settings.history),
            mirror: Mirror::new(
                daemon.cluster.as_deref(),
                &daemon.config.settings,
                daemon.dry_run,
                daemon.clock.now(),
            ),
            config_error: None,
            files: daemon.config.clone(),
            live_pools: LivePools::default(),
            pool_problems: Vec::new(),
            daemon,
        }
    }

    /// Without a cluster there is no Lease, and a daemon that only reads must not write one.
    pub fn election(&self) -> Option<Election> {
        let Daemon { config, cluster, clock, replica, dry_run, .. } = &self.daemon;
        let settings = &config.settings;
        let cluster = cluster.clone().filter(|_| !dry_run && settings.elects_leader())?;
        Some(Election::new(cluster, settings, replica.clone(), clock.monotonic()))
    }

    /// Whether the config changed. A bad one is kept out, and the last good one stays.
    pub fn reload(&mut self, reloaded: Result<Config, ConfigError>) -> bool {
        let running = &self.daemon.config.settings;
        let accepted = reloaded.map_err(|error| error.to_string()).and_then(|config| {
            match fixed_key(running, &config.settings) {
                Some(key) => Err(format!("`{key}` cannot change while spotlevel runs; restart it")),
                None => Ok(config),
            }
        });
        match accepted {
            Ok(config) => {
                tracing::info!("reloaded the config");
                config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
                (self.files, self.config_error) = (Arc::new(config), None);
                self.daemon.config = self.with_live_pools();
            }
            Err(error) => {
                tracing::error!("keeping the last good config: {error}");
                self.config_error = Some(error);
            }
        }
        self.config_error.is_none()
    }

    /// Takes in the cluster's pools as the mirror has them now. Says whether the config changed.
    pub fn follow_pools(&mut self) -> bool {
        if !self.has_live_pools() || !self.live_pools.update(&self.mirror.state.pool_objects) {
            return false;
        }
        let config = self.with_live_pools();
        let changed = config != self.daemon.config;
        if changed {
            tracing::info!("read the cluster's pools; there are now {} in all", config.pools.len());
            self.daemon.config = config;
        }
        changed
    }

    fn has_live_pools(&self) -> bool {
        self.files.settings.reads_cluster_pools() && !self.mirror.awaits_pools()
    }

    fn with_live_pools(&mut self) -> Arc<Config> {
        if !self.has_live_pools() {
            return self.files.clone();
        }
        let mut config = Config::clone(&self.files);
        let provisions = config.settings.provisioner.enabled && !self.daemon.dry_run;
        let problems = self.live_pools.add_to(&mut config, provisions);
        for problem in problems.iter().filter(|problem| !self.pool_problems.contains(problem)) {
            tracing::warn!("{problem}");
        }
        self.pool_problems = problems;
        Arc::new(config)
    }

    /// What is wrong with the cluster's pools.
    pub fn pool_problems(&self) -> impl Iterator<Item = Problem> {
        let is_known = self.has_live_pools() && self.mirror.views.behind(&[Kind::KarpenterPool]).is_none();
        let none = (is_known && self.daemon.config.pools.is_empty() && self.live_pools.is_empty())
            .then_some(LivePools::NONE);
        self.pool_problems.iter().map(String::as_str).chain(none).map(|it| ProblemKind::Pool.because(it))
    }

    pub fn bare_status(&self) -> Status {
        let Daemon { config, clock, dry_run, .. } = &self.daemon;
        let settings = &config.settings;
        Status {
            now: clock.now(),
            region: settings.region.clone().unwrap_or_default(),
            cluster: settings.cluster.name.clone(),
            simulated: clock.is_virtual(),
            mode: match Role::of(settings, *dry_run) {
                Role::Provision | Role::Steer if *dry_run => Mode::DryRun,
                Role::Steer => Mode::Steer,
                Role::Provision => Mode::Provision,
                Role::Observe if settings.probes.costs_money() => Mode::Probe,
                Role::Observe => Mode::Observe,
            },
            history: Some(self.history.clone()),
            config_error: self.config_error.clone(),
            ..Status::default()
        }
    }

    /// For the start of a term, which can wait long for AWS and has no status of its own yet.
    pub fn publish_failing_calls(&self) -> impl Future<Output = Infallible> + use<> {
        let (status, calls, clock) = (self.daemon.status.clone(), self.calls.clone(), self.daemon.clock);
        let bare = Status { leader: true, ..self.bare_status() };
        async move {
            loop {
                clock.sleep(Duration::from_secs(1)).await;
                let describe = |error: CloudError| {
                    ProblemKind::StartUp.because(format!("waiting for AWS: {}", error.with_fix()))
                };
                let problems = calls.errors().into_iter().map(describe).collect();
                let waiting = Status { now: clock.now(), aws_calls: calls.counts(), ..bare.clone() };
                status.send_replace(Arc::new(waiting.with_problems(problems, Vec::new())));
            }
        }
    }

    pub fn publish(&self, status: Status) {
        self.daemon.status.send_replace(Arc::new(status));
    }
}

/// The first changed key that decides what the daemon connects to or owns.
fn fixed_key(running: &Settings, new: &Settings) -> Option<&'static str> {
    [
        ("region", new.region != running.region),
        ("probes.regions", new.probes.regions != running.probes.regions),
        ("listen", new.listen != running.listen),
        ("state", new.state != running.state),
        ("history", new.history != running.history),
        ("cluster.name", new.cluster.name != running.cluster.name),
        ("cluster.namespace", new.cluster.namespace != running.cluster.namespace),
        ("cluster.observe", new.cluster.observe != running.cluster.observe),
        ("cluster.pools", new.cluster.pools != running.cluster.pools),
        ("steer.enabled", new.steer.enabled != running.steer.enabled),
        ("steer.listen", new.steer.listen != running.steer.listen),
        ("steer.tls", new.steer.tls != running.steer.tls),
        // It needs more watches. Turning it off must always work.
        ("steer.rebalance", new.steer.rebalance && !running.steer.rebalance),
        ("provisioner.enabled", new.provisioner.enabled != running.provisioner.enabled),
        ("provisioner.leaseDuration", new.provisioner.lease_duration != running.provisioner.lease_duration),
        (
            "probes.launch.enabled` or `probes.benchmark.enabled",
            new.elects_leader() != running.elects_leader(),
        ),
    ]
    .into_iter()
    .find_map(|(key, changed)| changed.then_some(key))
}
