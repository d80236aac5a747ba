//! `spotlevel simulate`.

use std::{path::PathBuf, time::Duration};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use itertools::Itertools;
use spotlevel_bench as bench;
use spotlevel_core::model::duration;
use spotlevel_sim::{
    compare::{COLUMNS, Comparison, Contest, Policy, Ratios, Standing},
    scenario::{self, Scenario},
};

use crate::outcome::{self, Failure, Outcome, Output};

const EXAMPLES: &str = "\
Built-in scenarios:
  two-zones        160 replicas, one pool for each zone, and the first-choice zone a little short
  many-small       Hundreds of single-pod workloads that come and go
  follows-load     One service under an autoscaler, which needs fewer replicas on faster nodes
  zone-outage      One zone of three loses its Spot capacity, and recovers
  draining-pools   Depth and scores fall before nodes are reclaimed
  replay           A daily load cycle over the recordings in --traces
  replay-together  The same, with all of a zone's types following one recording

Examples:
  spotlevel simulate two-zones --report two-zones.html
  spotlevel simulate replay --traces recording.csv --policy spotlevel --policy karpenter-tuned
  spotlevel simulate zone-outage --print > mine.yaml && spotlevel simulate mine.yaml

The karpenter and cluster-autoscaler policies are our models of documented behaviour.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A built-in scenario, or a scenario file
    scenario: String,
    /// A policy to compare; repeat for more [default: all but spotlevel-weighted and karpenter-steered-no-rebalance]
    #[arg(long = "policy", value_name = "POLICY", value_delimiter = ',', value_parser = policy_parser())]
    policies: Vec<Policy>,
    /// A CSV recording, or a folder with one JSON recording for each zone
    #[arg(long, value_name = "FILE.csv|DIR")]
    traces: Option<PathBuf>,
    /// The first seed
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// How many seeds to play
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=1000))]
    seeds: u64,
    /// Play this much virtual time, in place of the scenario's own duration
    #[arg(long, value_name = "DURATION", value_parser = duration::at_least_a_second)]
    duration: Option<Duration>,
    /// Benchmark results, as for hardware.results; adds the policy spotlevel-unaware
    #[arg(long, value_name = "FILE")]
    hardware: Vec<PathBuf>,
    /// Also write a page with plots over time
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Print the scenario's file, to start one of your own from
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    output: Output,
}

fn policy_parser() -> impl TypedValueParser<Value = Policy> {
    PossibleValuesParser::new(Policy::ALL.iter().map(|policy| policy.as_str())).try_map(|name| name.parse())
}

pub fn run(args: Args) -> Outcome {
    let text = scenario::source(&args.scenario).map_err(Failure::BadInput)?;
    if args.print {
        return outcome::print_line(text.trim_end());
    }
    let mut scenario = Scenario::parse(&args.scenario, &text).map_err(Failure::BadInput)?;
    scenario.duration = args.duration.unwrap_or(scenario.duration);
    let policies = match args.policies.as_slice() {
        [] => Policy::usual(!args.hardware.is_empty()),
        named => named.iter().copied().unique().collect(),
    };
    let (performance, warnings) = bench::load_results(&args.hardware).map_err(Failure::BadInput)?;
    scenario.config.performance = performance;
    outcome::warn(&[scenario.config.warnings.clone(), warnings].concat());
    let sites = scenario.sites(args.traces.as_deref()).map_err(Failure::BadInput)?;
    let seeds = (0..args.seeds).map(|nth| args.seed.wrapping_add(nth)).collect_vec();

    let plotted = args.report.is_some();
    let contest = Contest { scenario: &scenario, sites: &sites, policies: &policies, seeds: &seeds, plotted };
    let progress = indicatif::ProgressBar::new(contest.runs() as u64);
    progress.tick();
    let comparison = contest.play(|| progress.inc(1));
    progress.finish_and_clear();
    let comparison = comparison.map_err(Failure::Runtime)?;

    args.output.print(&comparison, || tables(&comparison))?;
    args.report.map_or(Ok(()), |path| {
        std::fs::write(&path, comparison.html()).map_err(|error| {
            Failure::Runtime(format!("cannot write the report to {}: {error}", path.display()))
        })
    })
}

fn tables(comparison: &Comparison) -> String {
    let regions = comparison.regions.iter().map(|it| {
        format!(
            "{} in {}, {}\n{}",
            comparison.scenario,
            it.region,
            duration::format(it.duration),
            table(&it.policies)
        )
    });
    let overall =
        (comparison.regions.len() > 1).then(|| format!("All regions\n{}", table(&comparison.policies)));
    let ratios = (!comparison.ratios.is_empty()).then(|| ratio_table(&comparison.ratios));
    regions.chain(overall).chain(ratios).chain([comparison.footnotes().join("\n")]).join("\n\n")
}

fn ratio_table(ratios: &[Ratios]) -> String {
    let headings = Ratios::HEADINGS.map(stacked);
    let header = ["POLICY", "AS A MULTIPLE OF"].into_iter().chain(headings.iter().map(String::as_str));
    let row = |it: &Ratios| [it.policy.label(), it.against.label()].into_iter().chain(it.cells()).collect();
    outcome::table(&header.collect_vec(), ratios.iter().map(row))
}

fn table(standings: &[Standing]) -> String {
    let headings = COLUMNS.iter().map(|column| stacked(column.heading)).collect_vec();
    let header = ["POLICY"].into_iter().chain(headings.iter().map(String::as_str)).collect_vec();
    let rows = standings.iter().map(|standing| {
        let cells = standing.cells().map(|(mean, spread)| [mean].into_iter().chain(spread).join("±"));
        [standing.name.label()].into_iter().chain(cells).collect()
    });
    outcome::table(&header, rows)
}

/// On several lines, to keep the table narrow.
fn stacked(heading: &str) -> String {
    let words = heading.split(' ').map(str::to_uppercase);
    let lines = words.coalesce(|line, word| {
        if line.len() + word.len() < 9 { Ok(format!("{line} {word}")) } else { Err((line, word)) }
    });
    lines.collect_vec().join("\n")
}
