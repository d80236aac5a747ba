//! `spotlevel plan`.

mod outage;
mod report;

use std::sync::Arc;

use itertools::Itertools;
use outage::Outage;
use rand::SeedableRng;
use report::Report;
use spotlevel_config::{Config, StateSettings, WINDOWS};
use spotlevel_core::{
    Random,
    model::{ClusterState, ImageFamily, Labels, Market, Node, Placement, Weights, labels},
    plan::{self, BalanceMode, Blocks, Exclusion, Machine, MachineId, Policy, Snapshot, Stage},
};
use spotlevel_engine::{clock::Clock, probe::Prober, state::Store};

use super::{
    files::{self, Classes, Files},
    runtime,
};
use crate::{
    aws,
    outcome::{Failure, Outcome, Output},
};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  spotlevel plan -f pools/ -f deployment.yaml
  spotlevel plan -f pools/ -f deployment.yaml --spot-outage eu-south-1a --balance strict
  spotlevel plan -f pools/ -f nodes-and-pods.yaml --zone-outage eu-south-1a
  kubectl get nodes,pods,daemonsets,pv,pvc -A -o yaml | spotlevel plan -c spotlevel.yaml -f - --live")]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// best-effort, strict or weighted [default: from the config, else best-effort]
    #[arg(long, value_name = "MODE")]
    balance: Option<BalanceMode>,
    #[command(flatten)]
    outage: outage::Args,
    #[command(flatten)]
    output: Output,
}

/// What is known of the region, from the account or from the built-in catalogue.
struct Outlook {
    market: Market,
    weights: Arc<Weights>,
    classes: Classes,
}

pub fn run(args: Args) -> Outcome {
    let (mut config, objects) = args.files.read()?;
    files::require_pools(&config)?;
    let Outlook { market, weights, classes } = if args.files.live {
        runtime::block_on(live_outlook(&mut config))?
    } else {
        Outlook {
            market: files::offline_market(&mut config)?,
            weights: Arc::default(),
            classes: Classes::new(),
        }
    };
    let mut cluster: ClusterState = objects.into_iter().collect();
    if cluster.pods.is_empty() {
        config.warnings.push("there is no pod to plan for; pass a workload with replicas to -f".to_owned());
    }
    let outage = args.outage.in_region(&market.catalogue)?;
    let loss = outage.strike(&mut cluster, &mut config.warnings);
    let left_out = cluster
        .unbound_pods()
        .filter(|pod| matches!(pod.placement, Placement::Gated | Placement::OtherScheduler));
    if let all @ [first, ..] = left_out.collect_vec().as_slice() {
        config.warnings.push(format!(
            "pods that are gated or Fargate's get no node: {}, such as {}",
            all.len(),
            first.key
        ));
    }
    files::review(&mut config, &market.catalogue, &classes)?;

    let settings = &config.settings.provisioner;
    let snapshot = Snapshot {
        now: Clock::System.now(),
        machines: cluster.nodes.values().filter_map(|node| own_machine(node)).collect(),
        cluster: Arc::new(cluster),
        pools: settings.handed_over(&config.pools).cloned().collect(),
        blocks: blocks(&config, &outage),
        market: Arc::new(market),
        weights,
        performance: Arc::new(config.performance),
        classes,
        policy: Policy {
            mode: args.balance.unwrap_or(settings.balance),
            ignore_other_nodes: !settings.count_other_nodes,
            scope: settings.scope.clone(),
            observed_zones: config.settings.cluster.zones.clone(),
        },
        ..Snapshot::default()
    };
    let report = Report::new(plan::plan(&snapshot), snapshot, loss, config.warnings);
    args.output.print(&report, || report.to_text())
}

/// The prober's first look only reads: scores, Spot prices, and what a state file has learned.
async fn live_outlook(config: &mut Config) -> Result<Outlook, Failure> {
    let (cloud, _) = aws::connect(config.settings.region.as_ref()).await?;
    let state = StateSettings { config_map: None, ..config.settings.state.clone() };
    let store = Store::new(&state, None).read_only();
    let random = Random::from_rng(&mut rand::rng());
    let mut prober =
        Prober::start(Arc::new(config.clone()), cloud.clone(), store, Clock::System, random).await?;
    config.warnings.extend(prober.report().problems);
    config.performance = Arc::unwrap_or_clone(prober.performance());
    let mut market = Arc::unwrap_or_clone(prober.market());
    match cloud.on_demand_prices().await {
        Ok(prices) => market.on_demand = prices,
        Err(error) => config.warnings.push(format!("on-demand prices are modelled: {error}")),
    }
    Ok(Outlook {
        market,
        weights: prober.weights(),
        classes: files::resolve_classes(cloud.as_ref(), config).await?,
    })
}

fn blocks(config: &Config, outage: &Outage) -> Blocks {
    // Other pools that cannot be launched yet are planned all the same, since their nodes would be alike.
    let windows = ImageFamily::Unsupported(WINDOWS.to_owned());
    let windows =
        config.pools.iter().filter(|pool| pool.class.as_ref().is_some_and(|it| it.family == windows));
    let refused = config.pools.iter().filter_map(|pool| Some((pool.name.clone(), pool.field_refusal()?)));
    let excluded = &config.settings.provisioner.exclude_zones;
    Blocks {
        offering_groups: outage.failing_offerings(&config.pools),
        pools: windows
            .map(|pool| (pool.name.clone(), "its nodes run Windows".to_owned()))
            .chain(refused)
            .collect(),
        zones: excluded.iter().map(|zone| (zone.clone(), Exclusion::Config)).collect(),
        ..Blocks::default()
    }
}

/// A Node that spotlevel launched counts toward its pool's limits and minimum size.
fn own_machine(node: &Node) -> Option<Machine> {
    Some(Machine {
        id: MachineId::Instance(node.instance.clone().unwrap_or_else(|| node.name.as_str().into())),
        pool: node.label(labels::POOL)?.into(),
        offering: node.offering()?,
        subnet: None,
        node: Some(node.name.clone()),
        custom_labels: Labels::new(),
        stage: Stage::Serving,
        planned_for: Vec::new(),
    })
}
