//! `spotlevel plan`.

mod report;

use std::sync::Arc;

use itertools::{Itertools, iproduct};
use rand::SeedableRng;
use report::Report;
use spotlevel_config::{Config, StateSettings, WINDOWS};
use spotlevel_core::{
    Random,
    model::{
        Arch, CapacityType, ClusterState, FailureReason, ImageFamily, Labels, Market, Node, Placement, Pod,
        Weights, ZoneName, labels,
    },
    plan::{
        self, BalanceMode, Blocks, Exclusion, Machine, MachineId, OfferingGroup, Policy, Snapshot, Stage,
    },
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
  kubectl get nodes,pods,daemonsets,pv,pvc -A -o yaml | spotlevel plan -c spotlevel.yaml -f - --live")]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// best-effort, strict or weighted [default: from the config, else best-effort]
    #[arg(long, value_name = "MODE")]
    balance: Option<BalanceMode>,
    /// Plan as if these zones had no Spot capacity; with no zone given, as if none had any
    #[arg(long, value_name = "ZONE", num_args = 0.., value_delimiter = ',')]
    spot_outage: Option<Vec<String>>,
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
    let cluster: ClusterState = objects.into_iter().collect();
    if cluster.pods.is_empty() {
        config.warnings.push("there is no pod to plan for; pass a workload with replicas to -f".to_owned());
    }
    let left_out = |pod: &&Arc<Pod>| matches!(pod.placement, Placement::Gated | Placement::OtherScheduler);
    if let Some(first) = cluster.unbound_pods().find(left_out) {
        let count = cluster.unbound_pods().filter(left_out).count();
        config
            .warnings
            .push(format!("pods that are gated or Fargate's get no node: {count}, such as {}", first.key));
    }
    files::review(&mut config, &market.catalogue, &classes)?;

    let settings = &config.settings.provisioner;
    let snapshot = Snapshot {
        now: Clock::System.now(),
        machines: cluster.nodes.values().filter_map(|node| own_machine(node)).collect(),
        cluster: Arc::new(cluster),
        pools: settings.handed_over(&config.pools).cloned().collect(),
        blocks: args.blocks(&config, &market)?,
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
    let report = Report::new(plan::plan(&snapshot), snapshot, config.warnings);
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

impl Args {
    fn blocks(&self, config: &Config, market: &Market) -> Result<Blocks, Failure> {
        let zones = &market.catalogue.zones;
        let dry: Vec<ZoneName> = match self.spot_outage.as_deref() {
            None => Vec::new(),
            Some([]) => zones.keys().cloned().collect(),
            Some(named) => named.iter().map(|name| name.as_str().into()).collect(),
        };
        if let Some(unknown) = dry.iter().find(|zone| !zones.contains_key(*zone)) {
            let message = format!(
                "--spot-outage: there is no zone `{unknown}`; use some of {}",
                zones.keys().join(", ")
            );
            return Err(Failure::BadInput(message));
        }
        let offering_groups = iproduct!(&config.pools, &dry, Arch::ALL).map(|(pool, zone, arch)| {
            let offering_group = OfferingGroup {
                pool: pool.name.clone(),
                zone: zone.clone(),
                arch: *arch,
                capacity_type: CapacityType::Spot,
            };
            (offering_group, FailureReason::Capacity)
        });
        // Other pools that cannot be launched yet are planned all the same, since their nodes would be alike.
        let windows = ImageFamily::Unsupported(WINDOWS.to_owned());
        let windows =
            config.pools.iter().filter(|pool| pool.class.as_ref().is_some_and(|it| it.family == windows));
        let refused = config.pools.iter().filter_map(|pool| Some((pool.name.clone(), pool.field_refusal()?)));
        let excluded = &config.settings.provisioner.exclude_zones;
        Ok(Blocks {
            offering_groups: offering_groups.collect(),
            pools: windows
                .map(|pool| (pool.name.clone(), "its nodes run Windows".to_owned()))
                .chain(refused)
                .collect(),
            zones: excluded.iter().map(|zone| (zone.clone(), Exclusion::Config)).collect(),
            ..Blocks::default()
        })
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
