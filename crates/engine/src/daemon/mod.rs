//! The daemon: one task that owns all state, the same in production and in simulation.

mod cloudwatch;
mod election;
mod foreign;
mod mirror;
mod publish;
mod term;

use std::{pin::pin, sync::Arc, time::Duration};

pub use cloudwatch::cloudwatch_data;
use futures::{StreamExt, stream::BoxStream};
use rand::SeedableRng;
use spotlevel_config::{Config, ConfigError, Settings};
use spotlevel_core::{Random, model::ReplicaName};
use tokio::sync::{mpsc, watch};

use self::{election::Election, mirror::Mirror, term::Term};
use crate::{
    clock::Clock,
    cloud::{CallMeter, Cloud, CloudError, paced},
    cluster::{Cluster, ClusterError},
    status::{Decision, Mode, Status},
};

/// After SIGTERM: how long probes get to end, and then the Lease to be handed on. Kubernetes allows 30 s in all.
const STOP_PATIENCE: Duration = Duration::from_secs(22);
const RESIGN_PATIENCE: Duration = Duration::from_secs(3);

pub struct Daemon {
    pub config: Arc<Config>,
    pub reloads: BoxStream<'static, Result<Config, ConfigError>>,
    pub cloud: Arc<dyn Cloud>,
    /// Needed where [`spotlevel_config::Settings::needs_cluster`] says so.
    pub cluster: Option<Arc<dyn Cluster>>,
    /// A virtual clock marks the run as simulated, and keeps planning on the daemon's own task.
    pub clock: Clock,
    pub seed: u64,
    pub replica: ReplicaName,
    pub dry_run: bool,
    /// Not kept up while nobody listens.
    pub status: watch::Sender<Arc<Status>>,
    /// Gets every decision, in order.
    pub journal: Option<mpsc::UnboundedSender<Decision>>,
}

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
}

/// What a replica has whether it leads or not.
struct Replica {
    daemon: Daemon,
    random: Random,
    calls: CallMeter,
    mirror: Mirror,
    config_error: Option<String>,
}

impl Daemon {
    /// Runs until `shutdown`. Dropping the future is a crash.
    pub async fn run(mut self, shutdown: impl Future<Output = ()> + Send) -> Result<(), DaemonError> {
        let (cloud, calls) = paced(self.cloud, self.clock);
        self.cloud = cloud;
        let mut replica = Replica {
            random: Random::seed_from_u64(self.seed),
            calls,
            mirror: Mirror::new(self.cluster.as_deref(), &self.config.settings, self.dry_run),
            config_error: None,
            daemon: self,
        };
        let mut election = replica.election();
        let mut shutdown = pin!(shutdown);
        loop {
            tokio::select! {
                biased;
                () = &mut shutdown => return Ok(()),
                won = replica.follow(election.as_mut()) => won?,
            }
            let ending = tokio::select! {
                biased;
                () = election::hold(election.as_mut()) => Ending::Deposed,
                ending = replica.lead(shutdown.as_mut()) => ending,
            };
            let result = match ending {
                Ending::Deposed => {
                    tracing::warn!("no longer the leader; all calls are stopped");
                    continue;
                }
                Ending::Shutdown => Ok(()),
                Ending::Failed(error) => Err(error),
            };
            if let Some(election) = election {
                replica.daemon.clock.within(RESIGN_PATIENCE, election.resign()).await;
            }
            return result;
        }
    }
}

enum Ending {
    Deposed,
    Shutdown,
    Failed(DaemonError),
}

impl Replica {
    /// Without a cluster there is no Lease, and a daemon that only reads must not write one.
    fn election(&self) -> Option<Election> {
        let Daemon { config, cluster, clock, replica, dry_run, .. } = &self.daemon;
        let settings = &config.settings;
        let cluster = cluster.clone().filter(|_| !dry_run && settings.elects_leader())?;
        Some(Election::new(cluster, settings, replica.clone(), clock.monotonic()))
    }

    /// Keeps the mirror and the config current until this replica leads.
    async fn follow(&mut self, election: Option<&mut Election>) -> Result<(), DaemonError> {
        let Some(election) = election else { return Ok(()) };
        let (holder, mut holders) = watch::channel(None);
        let mut campaign = pin!(election.campaign(holder));
        loop {
            self.publish(Status {
                ready: true,
                lease_holder: holders.borrow().clone(),
                ..self.bare_status()
            });
            loop {
                tokio::select! {
                    biased;
                    won = &mut campaign => return Ok(won?),
                    Ok(()) = holders.changed() => break,
                    Some(reload) = self.daemon.reloads.next() => {
                        self.reload(reload);
                        break;
                    }
                    events = self.mirror.next() => self.mirror.apply(events, |_, _| {})?,
                }
            }
        }
    }

    async fn lead(&mut self, mut shutdown: std::pin::Pin<&mut (impl Future<Output = ()> + Send)>) -> Ending {
        self.publish(Status { leader: true, ..self.bare_status() });
        let mut term = tokio::select! {
            biased;
            () = &mut shutdown => return Ending::Shutdown,
            started = Term::start(self) => match started {
                Ok(term) => term,
                Err(error) => return Ending::Failed(error),
            },
        };
        tokio::select! {
            biased;
            () = shutdown => {}
            ending = term.run(self) => return ending,
        }
        self.daemon.clock.within(STOP_PATIENCE, term.stop()).await;
        Ending::Shutdown
    }

    /// Whether the config changed. A bad one is kept out, and the last good one stays.
    fn reload(&mut self, reloaded: Result<Config, ConfigError>) -> bool {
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
                (self.daemon.config, self.config_error) = (Arc::new(config), None);
            }
            Err(error) => {
                tracing::error!("keeping the last good config: {error}");
                self.config_error = Some(error);
            }
        }
        self.config_error.is_none()
    }

    fn bare_status(&self) -> Status {
        let Daemon { config, clock, dry_run, .. } = &self.daemon;
        let settings = &config.settings;
        Status {
            now: clock.now(),
            region: settings.region.clone().unwrap_or_default(),
            cluster: settings.cluster.name.clone(),
            simulated: clock.is_virtual(),
            mode: match () {
                () if *dry_run => Mode::DryRun,
                () if settings.provisioner.enabled => Mode::Provision,
                () if settings.probes.costs_money() => Mode::Probe,
                () => Mode::Observe,
            },
            config_error: self.config_error.clone(),
            ..Status::default()
        }
    }

    fn publish(&self, status: Status) {
        self.daemon.status.send_replace(Arc::new(status));
    }
}

/// The first changed key that decides what the daemon connects to or owns.
fn fixed_key(running: &Settings, new: &Settings) -> Option<&'static str> {
    [
        ("region", new.region != running.region),
        ("listen", new.listen != running.listen),
        ("state", new.state != running.state),
        ("cluster.name", new.cluster.name != running.cluster.name),
        ("cluster.namespace", new.cluster.namespace != running.cluster.namespace),
        ("cluster.observe", new.cluster.observe != running.cluster.observe),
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
