//! `--cluster`, with which a command reads the pools and other objects from Kubernetes.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish};
use itertools::Itertools;
use spotlevel_config::{Config, LivePools, kubernetes::Kind};
use spotlevel_core::model::{Change, ClusterState};
use spotlevel_k8s::{self as k8s, Listing};

use super::{cluster_options::ClusterOptions, runtime};
use crate::outcome::Failure;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct FromCluster {
    /// Read the NodePools and their classes from the cluster, as --kubeconfig and --context also do
    #[arg(long)]
    cluster: bool,
    #[command(flatten)]
    options: ClusterOptions,
}

impl FromCluster {
    pub fn is_asked_for(&self) -> bool {
        self.cluster || self.options.are_given()
    }

    /// The pools' objects and the `others`. A terminal is shown how many have come.
    pub fn list(&self, others: &[Kind]) -> Result<Listing, Failure> {
        let choice = self.options.choice();
        let kinds = [Kind::OF_POOLS, others].concat();
        let spinner = spinner("reading the cluster");
        let (mut nodes, mut pods) = (0, 0);
        let progress = |kind: Kind| {
            nodes += usize::from(kind == Kind::Node);
            pods += usize::from(kind == Kind::Pod);
            if matches!(kind, Kind::Node | Kind::Pod) && (nodes + pods) % 100 == 0 {
                spinner.set_message(format!("reading the cluster: {nodes} nodes and {pods} pods so far"));
            }
        };
        runtime::block_on(async { Ok(k8s::list_once(&choice, &kinds, progress).await?) })
    }

    /// Adds the cluster's pools to `config`, and gives its objects of the `others` kinds. Every kind must be read whole.
    pub fn add_to(
        &self,
        config: &mut Config,
        others: &[Kind],
        provisions: bool,
    ) -> Result<Vec<Change>, Failure> {
        let listing = self.list(others)?;
        if !listing.doubts.is_empty() {
            return Err(Failure::Runtime(
                listing.doubts.iter().map(|(kind, doubt)| doubt.describe_once(*kind)).join("\n"),
            ));
        }
        let mut live = LivePools::default();
        live.update(&listing.pool_objects());
        if live.is_empty() {
            config.warnings.push(format!("{}: {}", listing.server, LivePools::NONE));
        }
        let problems = live.add_to(config, provisions);
        config.warnings.extend(problems.into_iter().chain(live.warnings()));
        // A command shows what spotlevel would do with these pools, so it does not leave their pods to Karpenter.
        Ok(listing.changes.into_iter().filter(|change| others.contains(&Kind::of(change))).collect())
    }
}

/// It is drawn only on a terminal, and goes when it is dropped.
pub fn spinner(message: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(message).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}

/// The files' objects over the cluster's. A workload in a file stands for the replicas that it has beyond the real ones.
pub fn overlay(live: Vec<Change>, files: Vec<Change>) -> Vec<Change> {
    if files.is_empty() {
        return live;
    }
    let cluster: ClusterState = live.iter().cloned().collect();
    let staying = cluster.pods.values().filter(|pod| pod.terminating_until.is_none());
    let mut real = staying.filter_map(|pod| pod.workload.as_deref()).counts();
    let written: ClusterState = files.iter().cloned().collect();
    // A StatefulSet's replicas have the names of the real pods, so those go first.
    let replicas = written.pods.values().filter(|pod| pod.node().is_none());
    let mut exist = Vec::new();
    for pod in replicas.sorted_by_key(|pod| !cluster.pods.contains_key(&pod.key)) {
        let left = pod.workload.as_deref().and_then(|it| real.get_mut(it)).filter(|left| **left > 0);
        if left.map(|left| *left -= 1).is_some() || cluster.pods.contains_key(&pod.key) {
            exist.push(Change::Pod(pod.key.clone(), cluster.pods.get(&pod.key).cloned()));
        }
    }
    // A claim that a template stands for is bound already.
    let claims = cluster.claims.iter().map(|(key, claim)| Change::Claim(key.clone(), Some(claim.clone())));
    live.into_iter().chain(files).chain(exist).chain(claims).collect()
}
