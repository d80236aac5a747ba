//! What `pause`, `resume`, `exclude-zone` and `retire` share: finding the brakes, and changing them.

use std::path::PathBuf;

use jiff::Timestamp;
use spotlevel_config::{self as config, ControlNamespace, kubernetes::parse_brakes};
use spotlevel_core::model::{Brakes, Pause, PoolName, Revision, ZoneName, duration};
use spotlevel_engine::cluster::{BRAKES_CONFIG_MAP, Cluster, ClusterError, ClusterResult, LEASE};
use spotlevel_k8s::{ClusterChoice, KubeCluster};

use super::runtime::block_on;
use crate::outcome::{Failure, Outcome, Output, warn};

/// Each conflict means that another operator's change got through.
const MOST_ATTEMPTS: usize = 20;

#[derive(Debug, clap::Args)]
pub struct BrakeOptions {
    /// The daemon's cluster.namespace [default: kube-system]
    #[arg(short, long, value_parser = namespace, conflicts_with = "config")]
    namespace: Option<ControlNamespace>,
    /// The daemon's spotlevel.yaml, to take the namespace from
    #[arg(short, long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The kubeconfig to use in place of KUBECONFIG
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use in place of the current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    #[command(flatten)]
    pub output: Output,
}

/// The brakes of one daemon, reached with the operator's own rights.
pub struct Lever {
    pub cluster: KubeCluster,
    pub namespace: ControlNamespace,
}

impl BrakeOptions {
    pub async fn connect(&self) -> Result<Lever, Failure> {
        let namespace = match &self.config {
            Some(path) => config::load(path)?.settings.cluster.namespace,
            None => self.namespace.clone().unwrap_or_default(),
        };
        let choice = ClusterChoice { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() };
        Ok(Lever { cluster: KubeCluster::connect(&choice, &namespace).await?, namespace })
    }

    /// Connects, lets `pull` change the brakes, and prints them as they then are.
    pub fn operate(&self, pull: impl AsyncFnOnce(&Lever) -> Result<Brakes, Failure>) -> Outcome {
        let brakes = block_on(async {
            let lever = self.connect().await?;
            let brakes = pull(&lever).await?;
            warn(lever.absent_daemon().await.as_slice());
            Ok(brakes)
        })?;
        self.output.print(&brakes, || describe(&brakes))
    }
}

impl Lever {
    pub async fn read(&self) -> Result<Brakes, Failure> {
        self.fetch().await?.0.map_err(|cause| self.unreadable(&cause))
    }

    /// Starts over if another operator changes the brakes meanwhile, so that neither change is lost.
    /// Brakes that stay as they were are written too, so that the daemon reports on a retirement anew.
    pub async fn change(&self, edit: &dyn Fn(&mut Brakes)) -> Result<Brakes, Failure> {
        for _ in 0..MOST_ATTEMPTS {
            let (before, revision) = self.fetch().await?;
            let before = before.map_err(|cause| self.unreadable(&cause))?;
            let (mut brakes, now) = (before.clone(), Timestamp::now());
            brakes.excluded_zones.retain(|_, until| until.is_none_or(|end| now < end));
            edit(&mut brakes);
            if (revision.is_none() && brakes == before) || self.store(&brakes, revision).await? {
                return Ok(brakes);
            }
        }
        Err(keeps_changing())
    }

    /// Works even on a document that cannot be read.
    pub async fn release_all(&self) -> Result<Brakes, Failure> {
        for _ in 0..MOST_ATTEMPTS {
            let (_, revision) = self.fetch().await?;
            if revision.is_none() || self.store(&Brakes::default(), revision).await? {
                return Ok(Brakes::default());
            }
        }
        Err(keeps_changing())
    }

    /// Says so if no daemon is there to obey. An operator who may not read the Lease is told nothing.
    pub async fn absent_daemon(&self) -> Option<String> {
        let lease =
            self.cluster.read_lease(&self.namespace.key(LEASE)).await.ok()?.map(|stored| stored.value);
        let is_held = lease.is_some_and(|lease| {
            lease.holder.is_some() && duration::between(lease.renewed, Timestamp::now()) <= lease.duration
        });
        (!is_held).then(|| {
            format!(
                "no daemon holds the Lease in namespace {}, so nothing acts on this until one does; if spotlevel \
                 runs in another namespace, pass -n",
                self.namespace.0
            )
        })
    }

    async fn fetch(&self) -> ClusterResult<(Result<Brakes, String>, Option<Revision>)> {
        Ok(match self.cluster.read_document(&self.namespace.key(BRAKES_CONFIG_MAP)).await? {
            Some(stored) => (parse_brakes(&stored.value), Some(stored.revision)),
            None => (Ok(Brakes::default()), None),
        })
    }

    /// False if they are no longer at `revision`.
    async fn store(&self, brakes: &Brakes, revision: Option<Revision>) -> Result<bool, Failure> {
        let text =
            serde_json::to_string_pretty(brakes).map_err(|error| Failure::Runtime(error.to_string()))?;
        match self
            .cluster
            .write_document(&self.namespace.key(BRAKES_CONFIG_MAP), &text, revision.as_ref())
            .await
        {
            Ok(_) => Ok(true),
            Err(ClusterError::Conflict) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    fn unreadable(&self, cause: &str) -> Failure {
        Failure::Runtime(format!(
            "the ConfigMap {} cannot be read, which the daemon takes as `pause all`: {cause}\n  fix: correct it \
             with kubectl, or release every brake with `spotlevel resume --all`",
            self.namespace.key(BRAKES_CONFIG_MAP)
        ))
    }
}

fn keeps_changing() -> Failure {
    Failure::Runtime("the brakes keep changing, so this change was not made\n  fix: run it again".to_owned())
}

/// One line for each brake, with the command that releases it.
fn describe(brakes: &Brakes) -> String {
    let paused = brakes.paused.map(|pause| match pause {
        Pause::Disruption => "Disruption is paused: no node is removed by choice",
        Pause::All => "Everything is paused: nothing is launched, probed, drained or ended",
    });
    let mut lines: Vec<_> = paused.iter().map(|state| format!("{state} (undo: spotlevel resume)")).collect();
    for (zone, until) in &brakes.excluded_zones {
        let until = until.map(|end| format!(" until {end:.0}")).unwrap_or_default();
        lines.push(format!("Zone {zone} is excluded{until} (undo: spotlevel resume --zone {zone})"));
    }
    if brakes.retire_all {
        lines.push("Every pool is retiring (undo: spotlevel resume --retirement)".to_owned());
    }
    for pool in &brakes.retiring_pools {
        lines.push(format!("Pool {pool} is retiring (undo: spotlevel resume --pool {pool})"));
    }
    if lines.is_empty() { "No brake is on.".to_owned() } else { lines.join("\n") }
}

fn is_made_of(text: &str, allowed: impl Fn(char) -> bool) -> bool {
    (1..=63).contains(&text.len()) && text.chars().all(allowed)
}

fn is_dns_label(text: &str) -> bool {
    is_made_of(text, |c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
}

fn namespace(text: &str) -> Result<ControlNamespace, String> {
    is_dns_label(text)
        .then(|| ControlNamespace(text.into()))
        .ok_or_else(|| "a namespace has only lower-case letters, digits and dashes".to_owned())
}

/// A region or a zone ID would be accepted and then match nothing, which is the worst way for a brake to fail.
pub fn zone_name(text: &str) -> Result<ZoneName, String> {
    let has_zone_letter = matches!(text.as_bytes(), [.., b'0'..=b'9', b'a'..=b'z']);
    (is_dns_label(text) && has_zone_letter && text.contains('-'))
        .then(|| text.into())
        .ok_or_else(|| "give a zone's name, such as eu-south-1a, not a region or a zone ID".to_owned())
}

pub fn pool_name(text: &str) -> Result<PoolName, String> {
    is_made_of(text, |c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        .then(|| text.into())
        .ok_or_else(|| "give a pool's name, as `spotlevel status` lists it".to_owned())
}
