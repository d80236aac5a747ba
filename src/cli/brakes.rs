//! What `pause`, `resume`, `exclude-zone` and `retire` share: finding the brakes, and changing them.

use std::{path::PathBuf, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use spotlevel_config::{self as config, ControlNamespace, kubernetes::parse_brakes};
use spotlevel_core::model::{
    Brake, BrakeSummary, Brakes, PoolName, Revision, ZoneId, ZoneName, duration, labels,
};
use spotlevel_engine::cluster::{BRAKES_CONFIG_MAP, Cluster, ClusterError, ClusterResult, LEASE};
use spotlevel_http::Overview;
use spotlevel_k8s::{ClusterChoice, KubeCluster};

use super::{
    ask::{ask_in_cluster, printable},
    brake_text,
    cluster_options::{ClusterOptions, is_dns_label, namespace},
    runtime::block_on,
};
use crate::outcome::{Failure, Outcome, Output, warn};

const LONGEST_REASON: usize = 200;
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
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    pub output: Output,
}

/// Where a pause or an exclusion holds, for how long, and why.
#[derive(Debug, clap::Args)]
pub struct Terms {
    /// Only for this pool; repeatable [default: the whole cluster]
    #[arg(long = "pool", value_name = "POOL", value_parser = pool_name)]
    pools: Vec<PoolName>,
    /// Lift the brake by itself after this long
    #[arg(long = "for", value_name = "DURATION", value_parser = duration::at_least_a_second)]
    lasts: Option<Duration>,
    /// Why, for whoever reads the status
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: Option<String>,
}

impl Terms {
    /// The brake on these terms, once for each pool.
    pub async fn apply(&self, brake: Brake, lever: &Lever) -> Vec<Brake> {
        let until = self.lasts.map(|lasts| Timestamp::now() + lasts);
        let brake = Brake { until, reason: self.reason.clone(), ..brake };
        for pool in &self.pools {
            let count = async |label| lever.cluster.count_nodes(&format!("{label}={pool}")).await;
            if count(labels::POOL).await == Ok(0) && count(labels::KARPENTER_POOL).await == Ok(0) {
                warn(&[format!("no Node belongs to pool {pool}; check that this is the pool you mean")]);
            }
        }
        match self.pools.as_slice() {
            [] => vec![brake],
            pools => pools.iter().map(|pool| Brake { pool: Some(pool.clone()), ..brake.clone() }).collect(),
        }
    }
}

/// What `-o json` prints. The summary leaves out the pauses and exclusions of single pools.
#[derive(Serialize)]
struct Printed<'a> {
    #[serde(flatten)]
    summary: BrakeSummary,
    brakes: Vec<&'a Brake>,
}

/// The brakes of one daemon, reached with the operator's own rights.
pub struct Lever {
    pub cluster: KubeCluster,
    pub namespace: ControlNamespace,
    choice: ClusterChoice,
}

impl BrakeOptions {
    pub async fn connect(&self) -> Result<Lever, Failure> {
        let namespace = match &self.config {
            Some(path) => config::load(path)?.settings.cluster.namespace,
            None => self.namespace.clone().unwrap_or_default(),
        };
        self.connect_to(namespace).await
    }

    pub async fn connect_to(&self, namespace: ControlNamespace) -> Result<Lever, Failure> {
        let choice = self.cluster.choice();
        Ok(Lever { cluster: KubeCluster::connect(&choice, &namespace).await?, namespace, choice })
    }

    /// Connects, lets `pull` change the brakes, and prints them as they then are.
    pub fn operate(&self, pull: impl AsyncFnOnce(&Lever) -> Result<Brakes, Failure>) -> Outcome {
        let brakes = block_on(async {
            let lever = self.connect().await?;
            let brakes = pull(&lever).await?;
            warn(lever.absent_daemon().await.as_slice());
            Ok(brakes)
        })?;
        let now = Timestamp::now();
        let summary = BrakeSummary::of(brakes.on(now).filter(|it| it.pool.is_none() || it.is_retirement()));
        self.output.print(&Printed { summary, brakes: brakes.on(now).collect() }, || {
            match brakes.on(now).map(|brake| brake_text::describe(brake, now)).join("\n") {
                lines if lines.is_empty() => "No brake is on.".to_owned(),
                lines => printable(&lines),
            }
        })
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
            brakes.release(|brake| !brake.is_on(now));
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

    /// Each account gives the IDs its own names, so only this cluster's Nodes or its daemon can say which is meant.
    pub async fn zone_name(&self, zone: &GivenZone) -> Result<ZoneName, Failure> {
        let id = match zone {
            GivenZone::Name(name) => return Ok(name.clone()),
            GivenZone::Id(id) => id,
        };
        let selector = format!("{}={id}", labels::ZONE_ID);
        if let Ok(Some(name)) = self.cluster.node_label(&selector, labels::ZONE).await {
            return Ok(name.into());
        }
        let asked =
            ask_in_cluster::<Overview>(&self.choice, Some(&self.namespace), "/api/v1/status", None).await;
        let rows = asked.iter().flat_map(|overview| &overview.status.capacity.weights);
        let known = rows.map(|row| (&row.zone_id, &row.zone)).sorted().dedup().collect_vec();
        if let Some((_, name)) = known.iter().find(|(known, _)| *known == id) {
            return Ok((*name).clone());
        }
        Err(match known.is_empty() {
            true => Failure::Runtime(format!(
                "neither a Node nor the daemon says which zone has the ID {id}, so nothing was changed\n  fix: give \
                 its name, which `aws ec2 describe-availability-zones --zone-ids {id}` prints"
            )),
            false => Failure::BadInput(printable(&format!(
                "no zone has the ID {id}, so nothing was changed\n  fix: name one of {}",
                known.iter().map(|(id, name)| format!("{id} ({name})")).join(", ")
            ))),
        })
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

#[derive(Clone, Debug)]
pub enum GivenZone {
    Name(ZoneName),
    Id(ZoneId),
}

/// A region would be accepted and then match nothing, which is the worst way for a brake to fail.
pub fn zone(text: &str) -> Result<GivenZone, String> {
    let is_id = text.rsplit_once("-az").is_some_and(|(_, number)| number.parse::<u8>().is_ok());
    let has_zone_letter = matches!(text.as_bytes(), [.., b'0'..=b'9', b'a'..=b'z']);
    match is_dns_label(text) && text.contains('-') {
        true if is_id => Ok(GivenZone::Id(text.into())),
        true if has_zone_letter => Ok(GivenZone::Name(text.into())),
        _ => Err("give a zone's name, such as eu-south-1a, or its ID, such as eus1-az1".to_owned()),
    }
}

pub fn pool_name(text: &str) -> Result<PoolName, String> {
    ((1..=63).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)))
        .then(|| text.into())
        .ok_or_else(|| "give a pool's name, as `spotlevel status` lists it".to_owned())
}

pub fn reason(text: &str) -> Result<String, String> {
    let text = text.trim();
    ((1..=LONGEST_REASON).contains(&text.chars().count()) && !text.contains(char::is_control))
        .then(|| text.to_owned())
        .ok_or_else(|| format!("give one line of at most {LONGEST_REASON} characters"))
}
