//! `spotlevel recommend`.

use std::{path::PathBuf, sync::Arc};

use futures::future::join_all;
use itertools::Itertools;
use rand::SeedableRng;
use serde::Serialize;
use spotlevel_config::{self as config, Config, StateSettings};
use spotlevel_core::{
    Random,
    catalogue::embedded_market,
    model::{Arch, Performance, RegionName, TypeName, ZoneName},
};
use spotlevel_engine::{
    clock::Clock,
    cloud::{CloudResult, paced},
    probe::{RegionOutlook, Survey},
    recommend::{self, PoolChoice, Ranked, Wanted},
    state::Store,
};

use super::{probe::progress_bar, remembered, runtime};
use crate::{
    aws,
    outcome::{self, Failure, Format, Outcome, Output},
    stderr,
};

const ROWS_SHOWN: usize = 15;
const WIDEN: &str = "widen --min-vcpus and --max-vcpus, or try the other --arch or another --region";

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  spotlevel recommend --region eu-south-1 --min-vcpus 4 --max-vcpus 16
  spotlevel recommend --region eu-south-1 --region eu-west-1 --arch arm64
  spotlevel recommend --region eu-south-1 --offline --arch arm64 --emit nodepool > pool.yaml

It launches nothing. It asks the same score queries as `spotlevel probe`, and remembers them in the same place.")]
pub struct Args {
    /// An AWS region; repeat it to compare several
    #[arg(long = "region", value_name = "REGION", required = true, num_args = 1.., value_delimiter = ',', value_parser = region)]
    regions: Vec<RegionName>,
    /// Leave out types with fewer vCPUs
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    min_vcpus: Option<u32>,
    /// Leave out types with more vCPUs
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_vcpus: Option<u32>,
    /// arm64 or amd64 [default: both, but amd64 with --emit]
    #[arg(long)]
    arch: Option<Arch>,
    /// Use the built-in catalogue and modelled prices, and make no call to AWS
    #[arg(long)]
    offline: bool,
    /// Print a pool of the best types in place of the ranking
    #[arg(long, value_enum, value_name = "FORMAT", conflicts_with = "format")]
    emit: Option<PoolFormat>,
    /// A spotlevel.yaml, for its benchmark results and what its state file has learned
    #[arg(short, long, value_name = "CONFIG")]
    config: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum PoolFormat {
    /// A Karpenter NodePool
    Nodepool,
    /// An eksctl ClusterConfig with one managed node group
    Eksctl,
}

fn region(text: &str) -> Result<RegionName, String> {
    let name = text.trim().into();
    config::check_region_name(&name).map(|()| name)
}

#[derive(Serialize)]
struct Ranking<'a> {
    offerings: Vec<Row<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    region: &'a RegionName,
    zone: &'a ZoneName,
    instance_type: &'a TypeName,
    arch: Arch,
    vcpus: u32,
    price_usd: f64,
    reason: String,
}

pub fn run(args: Args) -> Outcome {
    let (wanted, config) = (args.wanted()?, args.effective_config()?);
    let (regions, performance) = match args.offline {
        true => (args.built_in()?, Arc::new(config.performance)),
        false => runtime::block_on(args.survey(config, &wanted))?,
    };
    let ranked = recommend::rank(&regions, &performance, &wanted);
    if ranked.is_empty() {
        let names = regions.iter().map(|it| &it.market.catalogue.region).join(" or ");
        return Err(Failure::BadInput(format!("no such Spot type is sold in {names}\n  fix: {WIDEN}")));
    }
    let unknowns = args.unknowns(&ranked);
    if let Some(format) = args.emit {
        return emit(format, &ranked, &regions, args.arch, unknowns);
    }
    if args.output.format == Format::Json {
        unknowns.iter().for_each(|unknown| stderr::say(&format!("note: {unknown}")));
    }
    let ranking = Ranking { offerings: ranked.iter().map(Row::of).collect() };
    args.output.print(&ranking, || format!("{}\n{}", table(&ranked), unknowns.join("\n")))
}

impl Args {
    fn wanted(&self) -> Result<Wanted, Failure> {
        let (least, most) = (self.min_vcpus.unwrap_or(1), self.max_vcpus.unwrap_or(u32::MAX));
        if least > most {
            return Err(Failure::BadInput(format!("--min-vcpus {least} is above --max-vcpus {most}")));
        }
        Ok(Wanted { vcpus: least..=most, arch: self.arch.or(self.emit.map(|_| Arch::Amd64)) })
    }

    /// The config's pools are left out, since the question is what a pool should hold.
    fn effective_config(&self) -> Result<Config, Failure> {
        let given = self.config.as_deref().map(config::load).transpose()?.unwrap_or_default();
        outcome::warn(&given.warnings);
        let mut config = Config { performance: given.performance, ..Config::default() };
        config.settings.state = StateSettings { config_map: None, ..given.settings.state };
        config.settings.probes.max_score_queries = given.settings.probes.max_score_queries;
        config.settings.probes.target_vcpus = given.settings.probes.target_vcpus;
        Ok(config)
    }

    fn built_in(&self) -> Result<Vec<RegionOutlook>, Failure> {
        let outlook = |region| {
            let market = embedded_market(region)
                .map_err(|cause| Failure::BadInput(format!("{cause}. For another, leave out --offline")))?;
            Ok(RegionOutlook { market: Arc::new(market), ..RegionOutlook::default() })
        };
        self.regions.iter().unique().map(outlook).collect()
    }

    /// Gives the regions that have prices, and warns of the others. Fails if there is none.
    async fn survey(
        &self,
        mut config: Config,
        wanted: &Wanted,
    ) -> Result<(Vec<RegionOutlook>, Arc<Performance>), Failure> {
        let session = aws::session(self.regions.first()).await?;
        let bar = progress_bar(2, "reading what is sold".to_owned());
        let read = async |region: &RegionName| {
            let (cloud, _) = paced(session.cloud(region)?, Clock::System);
            CloudResult::Ok((cloud.catalogue().await?, cloud))
        };
        let names = self.regions.iter().unique().collect_vec();
        let (mut open, mut warnings) = (Vec::new(), Vec::new());
        for (region, outcome) in names.iter().zip(join_all(names.iter().map(|region| read(region))).await) {
            match outcome {
                Ok(opened) => open.push(opened),
                Err(error) => warnings.push(format!("{region} is left out: {}", error.with_fix())),
            }
        }
        config.settings.probes.regions = open.iter().map(|(it, _)| it.region.clone()).collect();
        let mut open = open.into_iter();
        let Some((catalogue, cloud)) = open.next() else { return Err(no_region(&warnings)) };
        let (store, random) =
            (Store::new(&config.settings.state, None).read_only(), Random::from_rng(&mut rand::rng()));
        let mut survey = Survey::new(config, cloud, catalogue, store, Clock::System, random);
        open.for_each(|(catalogue, cloud)| survey.add_region(cloud, catalogue));
        survey.consider(wanted.arch, |it| wanted.admits(it));
        bar.inc(1);
        bar.set_message("asking for scores and prices");
        // An error of the scores is among its region's problems.
        remembered::look(&mut survey, session.as_ref(), &mut warnings).await;
        drop(bar);

        let mut regions = survey.outlooks();
        warnings.extend(regions.iter().flat_map(|it| it.problems.clone()));
        let unpriced = regions.extract_if(.., |it| it.market.spot.is_empty());
        warnings.extend(
            unpriced.map(|it| format!("{} is left out: it gave no Spot prices", it.market.catalogue.region)),
        );
        if regions.is_empty() {
            return Err(no_region(&warnings));
        }
        warnings.extend(remembered::folder().is_none().then(|| remembered::NO_FOLDER.to_owned()));
        outcome::warn(&warnings);
        Ok((regions, survey.performance()))
    }

    /// A sentence for each thing that the ranking had to assume.
    fn unknowns(&self, ranked: &[Ranked]) -> Vec<String> {
        let unknowns = [
            (
                self.offline,
                "Offline, Spot prices are not known: they are modelled by a formula, alike in every zone and region.",
            ),
            (
                self.offline,
                "Launch chances and reclaims are not known either, so typical values stand in. Leave out --offline to ask AWS.",
            ),
            (
                self.offline,
                "The built-in catalogue lacks the newest types, and your account may give its zones other names.",
            ),
            (
                !self.offline && ranked.iter().all(|it| it.outlook.last_evidence.is_none()),
                "No launch was measured, so launch chances and reclaims are estimated from the placement scores, if any.",
            ),
            (
                !ranked.iter().any(|it| it.work.measured),
                "No speed was measured, so every vCPU counts alike. Pass -c with a config that has hardware.results.",
            ),
        ];
        unknowns.into_iter().filter(|(holds, _)| *holds).map(|(_, sentence)| sentence.to_owned()).collect()
    }
}

fn no_region(causes: &[String]) -> Failure {
    Failure::Runtime(format!(
        "no region could be read; --offline needs no account\n  {}",
        causes.join("\n  ")
    ))
}

impl<'a> Row<'a> {
    fn of(it: &'a Ranked) -> Self {
        Self {
            region: &it.region,
            zone: &it.zone,
            instance_type: &it.instance_type.name,
            arch: it.instance_type.arch,
            vcpus: it.instance_type.vcpus,
            // Whole millionths, as EC2 quotes them.
            price_usd: (it.price.0 * 1e6).round() / 1e6,
            reason: it.reason(),
        }
    }
}

/// A family's sizes cost much the same for each vCPU, so all of them would crowd out every other family.
fn table(ranked: &[Ranked]) -> String {
    let best = ranked.iter().unique_by(|it| (&it.zone, it.instance_type.name.family())).take(ROWS_SHOWN);
    let rows = best.map(|it| {
        vec![
            it.zone.to_string(),
            it.instance_type.name.to_string(),
            it.instance_type.arch.to_string(),
            it.instance_type.vcpus.to_string(),
            it.price.to_string(),
            format!("${:.4}", it.cost()),
            it.reason(),
        ]
    });
    format!(
        "{}\n\nCOST is the expected cost of one vCPU-hour of work. Each row is its family's best size in its zone; -o json lists all {}.",
        outcome::table(&["ZONE", "TYPE", "ARCH", "VCPUS", "PRICE", "COST", "REASON"], rows),
        ranked.len()
    )
}

/// A pool has one region, so of several it takes the one where it costs least.
fn emit(
    format: PoolFormat,
    ranked: &[Ranked],
    regions: &[RegionOutlook],
    arch: Option<Arch>,
    unknowns: Vec<String>,
) -> Outcome {
    let choices =
        regions.iter().map(|it| PoolChoice::new(ranked, &it.market.catalogue, arch.unwrap_or(Arch::Amd64)));
    let (pools, refusals): (Vec<_>, Vec<_>) = choices.partition_result();
    let Some(pool) = pools.iter().min_by(|a, b| a.cost.total_cmp(&b.cost)) else {
        return Err(Failure::BadInput(format!(
            "no good pool can be made: {}\n  fix: {WIDEN}",
            refusals.join("; ")
        )));
    };
    outcome::warn(&refusals);
    let remarks = [
        Some(format!(
            "{} {} Spot types for {}, at an expected ${:.4} for one vCPU-hour of work.",
            pool.types.len(),
            pool.arch,
            pool.region,
            pool.cost
        )),
        (pools.len() > 1).then(|| {
            let costs = pools.iter().map(|it| format!("{} ${:.4}", it.region, it.cost)).join(", ");
            format!("It is the cheapest of the regions' pools: {costs}.")
        }),
        arch.is_none().then(|| {
            "It is for amd64, which most images are built for. Pass --arch arm64 if yours run on arm64."
                .to_owned()
        }),
        (!pool.unusable_zones.is_empty()).then(|| {
            format!(
                "It leaves out {}, where too few such types are sold.",
                pool.unusable_zones.iter().join(", ")
            )
        }),
    ];
    let comments = remarks.into_iter().flatten().chain(unknowns).map(|line| format!("# {line}\n")).join("");
    let manifest = match format {
        PoolFormat::Nodepool => recommend::node_pool(pool),
        PoolFormat::Eksctl => recommend::eksctl(pool),
    };
    outcome::print_line(&format!("{comments}{manifest}"))
}
