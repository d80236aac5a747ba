//! `spotlevel probe`.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;
use rand::SeedableRng;
use serde::Serialize;
use spotlevel_config::{self as config, Config, StateSettings};
use spotlevel_core::{
    Random,
    model::{CapacityType, RegionName, TypeName, Usd},
};
use spotlevel_engine::{
    clock::Clock,
    cloud::paced,
    probe::{self, AskedQuery, CapacityReport, HardwareRow, OfferingRow, ProfileRow, Survey},
    state::Store,
};

use super::{from_cluster::FromCluster, probe_brakes::ProbeBrakes, remembered, runtime};
use crate::{
    aws,
    outcome::{self, Failure, Outcome, Output},
    stderr,
};

const NO_SCORES: &str = "\n  AWS scored none of its zones; try other types, or --launch";

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  spotlevel probe --region eu-south-1                      Score the built-in profiles; free
  spotlevel probe --region eu-south-1 -f pools/            Score the zones and types of your own pools
  spotlevel probe --types m6g.xlarge,m7g.xlarge,c7g.xlarge --target-vcpus 320
  spotlevel probe -c spotlevel.yaml --launch               Also launch instances, and end them at once

AWS allows an account only about ten distinct score queries a day. Asking the same one again is free,
and the day's queries are remembered under ~/.local/state/spotlevel.")]
pub struct Args {
    /// The AWS region [default: from the config, else the files, else the AWS profile]
    #[arg(long)]
    region: Option<RegionName>,
    /// A spotlevel.yaml, for its pools, profiles, subnets and budget
    #[arg(short, long, value_name = "CONFIG")]
    config: Option<PathBuf>,
    /// Pools to score in place of the config's: a file, a folder or `-`
    #[arg(short = 'f', long = "file", value_name = "PATH", num_args = 1..)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    cluster: FromCluster,
    /// Instance types to score: three or more for each architecture
    #[arg(long, value_name = "TYPE,...", value_delimiter = ',')]
    types: Vec<String>,
    /// How many vCPUs a zone is asked to deliver at once [default: 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(config::profile::MOST_TARGET_VCPUS)))]
    target_vcpus: Option<u32>,
    /// Also launch Spot instances and end them at once, which costs a minute of each
    #[arg(long, requires = "config")]
    launch: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Findings {
    region: RegionName,
    zones: Vec<ProfileRow>,
    /// Those that the pools do not use.
    left_out_zones: Vec<ProfileRow>,
    offerings: Vec<OfferingRow>,
    hardware: Vec<HardwareRow>,
    verdict: Vec<String>,
    warnings: Vec<String>,
}

pub fn run(args: Args) -> Outcome {
    let config = args.effective_config()?;
    let mut warnings = config.warnings.clone();
    outcome::warn(&warnings);
    let asks_only_prices = config.settings.probes.max_score_queries == 0 && !args.launch;
    let (region, mut report, left_out_zones) = runtime::block_on(args.survey(config))?;
    let has_prices = report.zones.iter().any(|row| row.price_per_vcpu.is_some());
    if !(probe::has_measured(&report, &left_out_zones) || asks_only_prices && has_prices) {
        let causes = report.problems.iter().map(|problem| format!("\n  {problem}")).join("");
        let causes = if causes.is_empty() { NO_SCORES } else { &causes };
        return Err(Failure::Runtime(format!("nothing was measured in {region}{causes}")));
    }
    outcome::warn(&report.problems);
    let verdict = probe::verdict(&report, &left_out_zones);
    warnings.append(&mut report.problems);
    let CapacityReport { zones, offerings, hardware, .. } = report;
    let findings = Findings { region, zones, left_out_zones, offerings, hardware, verdict, warnings };
    args.output.print(&findings, || findings.to_text())
}

impl Args {
    fn effective_config(&self) -> Result<Config, Failure> {
        let mut config = self.config.as_deref().map(config::load).transpose()?.unwrap_or_default();
        if !self.files.is_empty() {
            let inputs = config::read_inputs(&self.files)?;
            if !inputs.pools.iter().any(|pool| pool.capacity_types().contains(&CapacityType::Spot)) {
                let message =
                    "no pool in those files allows Spot; leave out -f to score the built-in profiles";
                return Err(Failure::BadInput(message.to_owned()));
            }
            (config.pools, config.profiles) = (inputs.pools, Vec::new());
            config.classes.extend(inputs.classes);
            config.warnings.extend(inputs.warnings);
            config.implied_region = inputs.region.or(config.implied_region);
        }
        if self.cluster.is_asked_for() || self.files.is_empty() && config.settings.reads_cluster_pools() {
            self.cluster.add_to(&mut config, &[], false)?;
        }
        config.settings.region = config.region(self.region.as_ref());
        let settings = &mut config.settings;
        settings.probes.launch.enabled = self.launch;
        settings.probes.benchmark.enabled = false;
        if let Some(target) = self.target_vcpus {
            settings.probes.target_vcpus = Some(target);
            config.profiles.iter_mut().for_each(|profile| profile.target_vcpus = target);
        }
        config::check_probes(&config).map_err(Failure::BadInput)?;
        Ok(config)
    }

    async fn survey(&self, config: Config) -> Result<(RegionName, CapacityReport, Vec<ProfileRow>), Failure> {
        let session = aws::session(config.settings.region.as_ref()).await?;
        let region = session.region().clone();
        let (cloud, _) = paced(session.cloud(&region)?, Clock::System);
        let brakes = match self.launch {
            true => Some(ProbeBrakes::connect(&config.settings).await?),
            false => None,
        };
        let store = Self::store(&config.settings.state, brakes.as_ref());
        let asks_own_queries = !self.types.is_empty()
            || self.target_vcpus.is_some()
            || !config.pools.is_empty()
            || !config.profiles.is_empty();
        let most_queries = config.settings.probes.max_score_queries;
        let bar = progress_bar(if self.launch { 3 } else { 2 }, format!("reading what {region} sells"));
        let random = Random::from_rng(&mut rand::rng());
        let mut survey = Survey::open(config, cloud, store, Clock::System, random).await?;
        if !self.types.is_empty() {
            let types: BTreeSet<TypeName> = self.types.iter().map(|name| name.trim().into()).collect();
            survey.focus_on(&types).map_err(|cause| Failure::BadInput(format!("--types: {cause}")))?;
        }
        bar.inc(1);
        bar.set_message("asking for scores and prices");
        let mut warnings = Vec::new();
        let error = remembered::look(&mut survey, session.as_ref(), &mut warnings).await;
        if let Some(error) = error.filter(|_| !self.launch) {
            return Err(error.into());
        }
        if asks_own_queries && !survey.answered().is_empty() {
            bar.suspend(|| announce_queries(&mut survey, most_queries));
        }
        bar.inc(1);
        // Whatever happens, closing ends the probes that are running.
        let launched = match &brakes {
            Some(brakes) => launch(&mut survey, brakes, &bar).await,
            None => Ok(()),
        };
        let left_out = survey.left_out();
        let mut report = survey.close().await;
        report.problems.extend(warnings);
        if let Err(failure) = &launched {
            let others = report.problems.iter().filter(|it| **it != failure.to_string());
            bar.suspend(|| outcome::warn(&others.cloned().collect_vec()));
        }
        launched.map(|()| (region, report, left_out))
    }

    /// Only spending needs the store itself. Otherwise a state file is read, for the queries that AWS knows.
    fn store(state: &StateSettings, spending: Option<&ProbeBrakes>) -> Store {
        match (spending, &state.config_map) {
            (Some(brakes), _) => Store::new(state, brakes.cluster()),
            (None, Some(_)) => Store::new(&Default::default(), None).read_only(),
            (None, None) => Store::new(state, None).read_only(),
        }
    }
}

pub fn progress_bar(stages: u64, message: String) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {bar:24} {msg}").expect("the template is valid");
    let bar = ProgressBar::new(stages)
        .with_style(style)
        .with_message(message)
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}

fn announce_queries(survey: &mut Survey, most: usize) {
    let used = survey.allowance().used();
    stderr::say(&format!(
        "note: {used} of the daily allowance of {most} score queries are used. This run asked:"
    ));
    for AskedQuery { profile, query, is_new } in survey.answered() {
        let (types, cost) =
            (query.types.iter().join(", "), if *is_new { "new" } else { "asked before, so free" });
        stderr::say(&format!("  {profile}: {} vCPUs of {types} ({cost})", query.target_vcpus));
    }
    if remembered::folder().is_none() {
        stderr::say(&format!("note: {}", remembered::NO_FOLDER));
    }
}

async fn launch(survey: &mut Survey, brakes: &ProbeBrakes, bar: &ProgressBar) -> Outcome {
    let interrupted = runtime::termination()?;
    let gate = survey.gate();
    let excluded = brakes.apply_to(&gate).await?;
    if !excluded.is_empty() {
        bar.suspend(|| {
            stderr::say(&format!("note: no probe goes to an excluded zone: {}", excluded.iter().join(", ")))
        });
    }
    let work = async {
        bar.set_message("finding subnets");
        let (probes, cost): (usize, Usd) = survey.plan_launches().await.map_err(Failure::Runtime)?;
        bar.suspend(|| {
            stderr::say(&format!(
                "note: {probes} launch probes may cost up to {cost:.4}, at 60 billed seconds an instance"
            ))
        });
        bar.set_message("launching");
        bar.set_length(probes as u64);
        let fix = "raise probes.launch.dailyBudgetUsd, or wait for midnight UTC";
        match survey.launch(|left| bar.set_position(probes.saturating_sub(left) as u64)).await {
            0 => {}
            unpaid if unpaid == probes => {
                return Err(Failure::Runtime(format!("today's probe budget is spent\n  fix: {fix}")));
            }
            unpaid => {
                bar.suspend(|| outcome::warn(&[format!("today's budget leaves out {unpaid} probes; {fix}")]))
            }
        }
        Ok(())
    };
    tokio::select! {
        biased;
        () = interrupted => Err(Failure::Runtime("interrupted".to_owned())),
        failure = brakes.follow(&gate) => Err(failure),
        done = work => done,
    }
}

impl Findings {
    fn to_text(&self) -> String {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let left_out = self.left_out_zones.iter().map(|row| (row, " (left out)"));
        let zones = self.zones.iter().map(|row| (row, "")).chain(left_out);
        let zones =
            zones.sorted_by_key(|(row, _)| (row.arch, &row.profile, &row.zone)).map(|(row, remark)| {
                let was_tried =
                    self.offerings.iter().any(|it| it.offering.zone == row.zone && it.arch == row.arch);
                vec![
                    row.profile.to_string(),
                    format!("{}{remark}", row.zone),
                    row.zone_id.to_string(),
                    row.score.map_or_else(|| row.score_state.to_string(), |score| score.to_string()),
                    or_dash(row.price_per_vcpu.map(|price| price.to_string())),
                    or_dash((row.score.is_some() || was_tried).then(|| format!("{:.2}", row.weight))),
                ]
            });
        let mut parts =
            vec![outcome::table(&["PROFILE", "ZONE", "ZONE ID", "SCORE", "PRICE/VCPU", "WEIGHT"], zones)];
        if !self.offerings.is_empty() {
            let rows = self.offerings.iter().map(|row| {
                let failures = row.failures.values().flat_map(|reasons| reasons.keys()).join(", ");
                vec![
                    row.offering.zone.to_string(),
                    row.offering.instance_type.to_string(),
                    if failures.is_empty() { "launched".to_owned() } else { format!("refused: {failures}") },
                    or_dash(row.price.map(|price| price.to_string())),
                    or_dash(row.forecast.as_ref().map(|it| format!("{:.2}", it.launch_chance))),
                ]
            });
            parts.push(outcome::table(&["ZONE", "TYPE", "PROBE", "PRICE", "NEXT LAUNCH"], rows));
        }
        if self.hardware.iter().any(|row| row.measured) {
            let rows = self.hardware.iter().map(|row| {
                let per_usd =
                    or_dash(row.work_per_usd.filter(|_| row.measured).map(|work| format!("{work:.0}")));
                let per_vcpu =
                    if row.measured { format!("{:.2}", row.work_per_vcpu) } else { "unmeasured".to_owned() };
                vec![row.instance_type.to_string(), per_vcpu, per_usd]
            });
            parts.push(outcome::table(&["TYPE", "WORK/VCPU", "WORK/$"], rows));
        }
        parts.push(self.verdict.join("\n"));
        parts.join("\n\n")
    }
}
