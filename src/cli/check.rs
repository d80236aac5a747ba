//! `spotlevel check`.

use itertools::Itertools;
use serde::Serialize;
use spotlevel_config::{Config, Reach, Settings};
use spotlevel_core::model::{Catalogue, RegionName};
use spotlevel_engine::cloud::CloudResult;

use super::{
    files::{self, Classes, Files},
    preflight::Preflight,
    runtime,
};
use crate::{
    aws,
    outcome::{self, Outcome, Output},
};

/// A longer list of types is shown by family. The JSON always has them all.
const MOST_TYPES_SHOWN: usize = 12;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  spotlevel check -f pools/
  spotlevel check --cluster
  spotlevel check -c spotlevel.yaml --live
  spotlevel check -c spotlevel.yaml --live --dry-run")]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Check the rights that `run --dry-run` needs, in place of those of `run`
    #[arg(long, requires = "live", requires = "config")]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Report {
    region: RegionName,
    live: bool,
    pools: Vec<Reach>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct LiveReport<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(flatten)]
    permissions: &'a Preflight,
}

pub fn run(args: Args) -> Outcome {
    let mut config = args.files.read_pools(args.dry_run)?;
    // A config with no pools is valid: it observes.
    if args.files.config.is_none() {
        files::require_pools(&config)?;
    }
    if args.dry_run {
        files::require_dry_run_inputs(&config)?;
        as_in_a_dry_run(&mut config.settings);
    }
    if args.files.live {
        return runtime::block_on(args.live(config));
    }
    let market = files::offline_market(&mut config)?;
    let report = args.report(&mut config, &market.catalogue, &Classes::new())?;
    args.output.print(&report, || report.to_text())
}

/// A dry run makes the look-ups of steering or else of the provisioner, and leaves probes, the queue and CloudWatch alone.
fn as_in_a_dry_run(settings: &mut Settings) {
    settings.provisioner.enabled = !settings.steer.enabled;
    settings.probes.launch.enabled = false;
    settings.probes.benchmark.enabled = false;
    settings.interruption_queue = None;
    settings.cloudwatch.enabled = false;
}

impl Args {
    async fn live(&self, mut config: Config) -> Outcome {
        let (cloud, region) = aws::connect(config.settings.region.as_ref()).await?;
        let permissions = Preflight::run(&config, &region, self.dry_run).await?;
        let lookups = async {
            let catalogue = cloud.catalogue().await?;
            CloudResult::Ok((catalogue, files::resolve_classes(cloud.as_ref(), &mut config).await?))
        };
        let report = match lookups.await {
            Ok((catalogue, classes)) => self.report(&mut config, &catalogue, &classes)?,
            // The preflight knows of this failure too, and of any that it would hide.
            Err(error) => {
                self.output.print(&permissions, || permissions.table())?;
                return permissions.conclude().and(Err(error.into()));
            }
        };
        let live = LiveReport { report: &report, permissions: &permissions };
        self.output.print(&live, || format!("{}\n\n{}", report.to_text(), permissions.table()))?;
        permissions.conclude()
    }

    fn report(
        &self,
        config: &mut Config,
        catalogue: &Catalogue,
        classes: &Classes,
    ) -> Result<Report, outcome::Failure> {
        let pools = files::review(config, catalogue, classes)?;
        let provisioner = &config.settings.provisioner;
        let mut provisioned = provisioner.handed_over(&config.pools).filter(|_| provisioner.enabled);
        if let Some((name, refusal)) = provisioned.find_map(|pool| Some((&pool.name, pool.field_refusal()?)))
        {
            return Err(outcome::Failure::BadInput(format!("pool `{name}` would launch nothing: {refusal}")));
        }
        Ok(Report {
            region: catalogue.region.clone(),
            live: self.files.live,
            pools,
            warnings: config.warnings.clone(),
        })
    }
}

impl Report {
    fn to_text(&self) -> String {
        let region = &self.region;
        let basis = if self.live {
            format!("Checked against your account in {region}.")
        } else {
            format!(
                "Checked against the built-in catalogue of {region}. Pass --live to check subnets, images and permissions too."
            )
        };
        if self.pools.is_empty() {
            return format!("The config is valid, and lists no pools.\n{basis}");
        }
        let rows = self.pools.iter().map(|pool| {
            vec![
                pool.name.to_string(),
                pool.priority.to_string(),
                pool.zones.iter().join(","),
                pool.architectures.iter().join(","),
                pool.capacity_types.iter().join(","),
                pool.instance_types.len().to_string(),
            ]
        });
        let table = outcome::table(&["POOL", "PRIORITY", "ZONES", "ARCH", "CAPACITY", "TYPES"], rows);
        format!("{table}\n\n{}\n\n{basis}", self.pools.iter().map(types_line).join("\n"))
    }
}

fn types_line(pool: &Reach) -> String {
    let (name, types) = (&pool.name, &pool.instance_types);
    if types.len() <= MOST_TYPES_SHOWN {
        format!("Types of {name}: {}", types.iter().join(" "))
    } else {
        format!("Families of {name}: {}", types.iter().map(|it| it.family()).unique().join(" "))
    }
}
