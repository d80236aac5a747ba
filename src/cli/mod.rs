//! The command line: one file for each command.

mod ask;
mod bench;
mod brake_text;
mod brakes;
mod catalogue;
mod check;
mod cluster_options;
mod demo;
mod diagnose;
mod exclude_zone;
mod explain;
mod files;
mod from_cluster;
mod leftovers;
mod logging;
mod pause;
mod plan;
mod preflight;
mod probe;
mod probe_brakes;
mod recommend;
mod remembered;
mod resume;
mod retire;
mod run;
mod runtime;
mod simulate;
mod status;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::{outcome, stderr};

/// Measures EC2 Spot capacity per zone, and keeps a Kubernetes cluster level across zones
#[derive(Debug, Parser)]
#[command(
    version,
    after_help = "Start with `spotlevel demo`, then `spotlevel diagnose` on your own cluster."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Args,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Watch the daemon level a simulated cluster; needs no account
    Demo(demo::Args),
    /// Find out why a cluster's zones are uneven, and how to fix it; changes nothing
    Diagnose(diagnose::Args),
    /// Ask which zones can deliver Spot capacity right now
    Probe(probe::Args),
    /// Rank the types and zones to buy, or write a pool of them
    Recommend(recommend::Args),
    /// Run the daemon; with no config it only observes
    Run(run::Args),
    /// Validate files, and print each pool's zones and types
    Check(check::Args),
    /// Show the nodes that would be launched for some workloads, and why
    Plan(plan::Args),
    /// Compare provisioning policies in virtual time
    Simulate(simulate::Args),
    /// Benchmark this machine
    Bench(bench::Args),
    /// Show what a running daemon knows
    Status(status::Args),
    /// Ask a running daemon why a pod is waiting, or why a node is there
    Explain(explain::Args),
    /// Stop the daemon from removing nodes, or from doing anything
    Pause(pause::Args),
    /// Release the brakes
    Resume(resume::Args),
    /// Keep new nodes out of a zone
    ExcludeZone(exclude_zone::Args),
    /// Drain and remove spotlevel's nodes, and all that it created
    Retire(retire::Args),
    /// Write a new snapshot of the embedded catalogue from an EC2 endpoint
    #[command(hide = true)]
    Catalogue(catalogue::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.logging.install(matches!(cli.command, Command::Run(_)));
    // The AWS SDK and kube can each bring a provider, and rustls will not choose between them.
    let _already_installed = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let outcome = match cli.command {
        Command::Demo(args) => demo::run(args),
        Command::Diagnose(args) => diagnose::run(args),
        Command::Probe(args) => probe::run(args),
        Command::Recommend(args) => recommend::run(args),
        Command::Run(args) => run::run(args),
        Command::Check(args) => check::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Simulate(args) => simulate::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Status(args) => status::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Pause(args) => pause::run(args),
        Command::Resume(args) => resume::run(args),
        Command::ExcludeZone(args) => exclude_zone::run(args),
        Command::Retire(args) => retire::run(args),
        Command::Catalogue(args) => catalogue::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "spotlevel", &mut script);
            outcome::print_line(String::from_utf8_lossy(&script).trim_end())
        }
    };
    outcome.map_or_else(
        |failure| {
            stderr::say(&format!("error: {failure}"));
            failure.exit_code()
        },
        |()| ExitCode::SUCCESS,
    )
}
