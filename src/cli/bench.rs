//! `spotlevel bench`.

use std::{num::NonZeroUsize, path::PathBuf};

use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use spotlevel_bench::{
    self as bench, Summary,
    suite::{self, Host, KernelResult, Percentiles, Plan, Report},
};
use spotlevel_core::model::TypeName;

use crate::outcome::{self, Failure, Outcome, Output};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  spotlevel bench --quick
  spotlevel bench -o json --instance-type c7g.xlarge > c7g.json    (for hardware.results)")]
pub struct Args {
    /// Take about 5 seconds, not 30
    #[arg(long)]
    quick: bool,
    /// Load this many threads [default: all that this process may use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
    /// The EC2 type to record in the result [default: the one that the firmware names]
    #[arg(long, value_name = "TYPE", value_parser = instance_type)]
    instance_type: Option<TypeName>,
    /// Print only what planning needs, as JSON on one line
    #[arg(long, conflicts_with = "format")]
    summary: bool,
    /// Also write that line to a file
    #[arg(long, value_name = "FILE")]
    summary_file: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

fn instance_type(text: &str) -> Result<TypeName, &'static str> {
    bench::type_name(text).ok_or("write it like c7g.xlarge")
}

pub fn run(args: Args) -> Outcome {
    let mut host = Host::describe();
    if let (Some(name), Ok(arch)) = (&args.instance_type, host.arch.parse())
        && let Some(mismatch) = bench::arch_mismatch(name, arch)
    {
        outcome::warn(&[format!("{mismatch}, so hardware.results will leave this result out")]);
    }
    host.instance_type = args.instance_type.map(|name| name.to_string()).or(host.instance_type);
    let threads = args.threads.and_then(|threads| NonZeroUsize::new(threads.into()));
    let plan = Plan::new(threads.unwrap_or_else(Host::usable_threads), args.quick);

    // Drawn only between kernels, so that it takes no time from them.
    let style = ProgressStyle::with_template("{bar:32} {pos}/{len} {msg}").expect("the template is valid");
    let progress = ProgressBar::new(suite::STEPS as u64).with_style(style);
    let report = suite::run(host, plan, |step| {
        progress.set_message(step.to_owned());
        progress.inc(1);
    });
    progress.finish_and_clear();

    let report = report.map_err(Failure::Runtime)?;
    let line = serde_json::to_string(&Summary::from(&report))
        .map_err(|error| Failure::Runtime(error.to_string()))?;
    if let Some(path) = &args.summary_file {
        std::fs::write(path, &line)
            .map_err(|error| Failure::Runtime(format!("cannot write {}: {error}", path.display())))?;
    }
    if args.summary {
        outcome::print_line(&line)?;
    } else {
        args.output.print(&report, || render(&report))?;
    }
    outcome::warn(&report.warnings);
    Ok(())
}

fn render(report: &Report) -> String {
    let all = format!("{} THREADS", report.threads);
    let kernels = outcome::table(
        &["KERNEL", "UNIT", "1 THREAD", "SPREAD", &all, "SPREAD", "SCORE"],
        report.kernels.iter().filter_map(kernel_row),
    );
    let jitter = &report.jitter_micros;
    let jitter = outcome::table(
        &["JITTER (us)", "P50", "P99", "P99.9", "MAX"],
        [jitter_row("1 thread", jitter.single_thread), jitter_row(&all.to_lowercase(), jitter.all_threads)],
    );
    format!(
        "{}\n\n{kernels}\n\n{jitter}\n\nScore {:.2} per vCPU, and {:.2} on one thread (suite {}, reference 1.00){}",
        describe(&report.host),
        report.score,
        report.single_thread_score,
        report.suite,
        if report.noisy { ": noisy" } else { "" },
    )
}

fn describe(host: &Host) -> String {
    let facts = [
        host.instance_type.clone(),
        Some(host.arch.to_owned()),
        Some(format!("{} vCPUs", host.vcpus)),
        host.cores.map(|cores| format!("{cores} cores")),
        host.cpu_limit.map(|limit| format!("limited to {limit:.2} vCPUs")),
        Some(format!("{:.1} GiB", host.memory_mib as f64 / 1024.0)),
    ];
    let facts = facts.iter().flatten().join(", ");
    format!("{}\n{facts}\nExtensions: {}", host.cpu, host.vector_extensions.join(" "))
}

fn kernel_row(kernel: &KernelResult) -> Option<Vec<String>> {
    let scored = kernel.scored.as_ref()?;
    let percent = |spread: f64| format!("{:.1}%", spread * 100.0);
    Some(vec![
        kernel.name.to_owned(),
        kernel.unit.to_owned(),
        format!("{:.2}", kernel.single_thread),
        percent(scored.single_thread_spread),
        format!("{:.2}", kernel.all_threads),
        percent(scored.all_threads_spread),
        format!("{:.2}", scored.score),
    ])
}

fn jitter_row(name: &str, Percentiles { p50, p99, p999, max }: Percentiles) -> Vec<String> {
    [name.to_owned()].into_iter().chain([p50, p99, p999, max].map(|micros| format!("{micros:.0}"))).collect()
}
