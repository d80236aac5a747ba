//! `spotlevel diagnose`.

mod account;
mod text;
mod zones;

use std::sync::Arc;

use spotlevel_config::{self as config, Config, LivePools, kubernetes::Kind};
use spotlevel_core::model::{Change, ClusterState};
use spotlevel_engine::{
    cluster::Doubt,
    diagnose::{self, Facts},
};

use super::{
    files::{self, Classes, Files},
    from_cluster, runtime,
};
use crate::outcome::{self, Failure, Outcome, Output};

/// What is read of a cluster beside its pools.
const KINDS: &[Kind] = &[Kind::Node, Kind::Pod, Kind::Claim, Kind::Volume];

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  spotlevel diagnose                         the cluster of the current kubeconfig context
  spotlevel diagnose --live                  the same, with Spot capacity, prices and subnets from AWS
  spotlevel diagnose -f pools/               what these pools will do
  kubectl get nodepools,ec2nodeclasses,nodes,pods,pvc,pv -A -o json | spotlevel diagnose -f -

It only reads. Without -f it reads the cluster, and with -f it does so only if --cluster is given too.")]
pub struct Args {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Outcome {
    let (mut config, mut objects) = args.files.read_files()?;
    let mut unseen = Vec::new();
    if args.files.cluster.is_asked_for() || !args.files.names_files() {
        objects = from_cluster::overlay(args.read_cluster(&mut config, &mut unseen)?, objects);
    } else if config.pools.is_empty() && !objects.iter().any(|it| Kind::of(it) == Kind::Node) {
        outcome::warn(&config.warnings);
        return Err(Failure::BadInput(
            "these files hold no pool and no Node\n  fix: add a NodePool, an eksctl node group or the output of \
             `kubectl get nodes -o yaml`, or pass --cluster"
                .to_owned(),
        ));
    }
    args.files.settle_region(&mut config, &objects);
    let regions = config.settings.region.as_ref().zip(config::region_of_nodes(&objects));
    if let Some((given, of_nodes)) = regions.filter(|(given, of_nodes)| *given != of_nodes) {
        return Err(Failure::BadInput(format!(
            "the nodes are in {of_nodes}, not in {given}\n  fix: pass --region {of_nodes}"
        )));
    }
    let cluster: ClusterState = objects.into_iter().collect();
    let mut facts = match args.files.live {
        true => runtime::block_on(account::look_up(&config, &cluster, &mut unseen))?,
        false => {
            let market = zones::as_in_cluster(files::offline_market(&mut config)?, &config, &cluster);
            Facts { market: Arc::new(market), ..Facts::default() }
        }
    };
    // What spotlevel would not honour when it launches has no bearing on what Karpenter does.
    config.warnings.retain(|warning| !warning.contains("not honoured"));
    outcome::warn(&config.warnings);
    let review = config::review(&config.pools, &config.places, &facts.market.catalogue, &Classes::new());
    if review.pools.is_empty() && !review.errors.is_empty() && cluster.nodes.is_empty() {
        return Err(Failure::BadInput(review.errors.join("\nerror: ")));
    }
    let provisioner = &config.settings.provisioner;
    let provisioned = provisioner.handed_over(&config.pools).filter(|_| provisioner.enabled);
    facts.provisioned = provisioned.map(|pool| pool.name.clone()).collect();
    facts.excluded = provisioner.exclude_zones.clone();
    let facts =
        Facts { config: Arc::new(config), review: Arc::new(review), cluster: Arc::new(cluster), ..facts };
    let diagnosis = diagnose::diagnose(&facts, unseen);
    args.output.print(&diagnosis, || text::describe(&diagnosis, args.files.live))
}

impl Args {
    /// Goes on without a kind that cannot be listed, and says so, as long as there are pools or Nodes to judge.
    fn read_cluster(&self, config: &mut Config, unseen: &mut Vec<String>) -> Result<Vec<Change>, Failure> {
        let mut listing = self.files.cluster.list(KINDS)?;
        let failed = |kind| listing.doubts.get(&kind).filter(|doubt| !matches!(doubt, Doubt::Unreadable(_)));
        // Part of a list would show a skew that is not there.
        listing.changes.retain(|change| failed(Kind::of(change)).is_none());
        let mut live = LivePools::default();
        live.update(&listing.pool_objects());
        if let Some(doubt) = failed(Kind::Node).filter(|_| live.is_empty()) {
            return Err(Failure::Runtime(doubt.describe_once(Kind::Node)));
        }
        let first_line = |text: String| text.lines().next().unwrap_or_default().to_owned();
        unseen.extend(listing.doubts.iter().map(|(kind, doubt)| first_line(doubt.describe_once(*kind))));
        if live.is_empty() && failed(Kind::KarpenterPool).is_none() {
            unseen.push("The cluster has no NodePool of Karpenter or EKS Auto Mode. Pass eksctl's file with -f and --cluster.".to_owned());
        }
        let provisions = config.settings.provisioner.enabled;
        unseen.extend(live.add_to(config, provisions));
        Ok(listing.changes)
    }
}
