//! The benchmark suite. It uses nothing else in this crate, so that it can be cross-built without the AWS SDK.

mod host;
mod jitter;
mod kernels;
mod measure;
mod report;

use std::{num::NonZeroUsize, time::Duration};

pub use host::Host;
pub use kernels::{KERNELS, Kernel};
pub use report::{Jitter, KernelResult, Percentiles, Report, Scored};

/// Scores compare only within one version. Raise it when a kernel, its reference, or the speed of a library
/// that it uses changes. Unoptimised code is a suite of its own.
pub const VERSION: &str = if cfg!(debug_assertions) { "1-debug" } else { "1" };

/// One for each kernel, and one for jitter.
pub const STEPS: usize = KERNELS.len() + 1;

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub threads: NonZeroUsize,
    /// Samples on one thread, and again on all.
    pub repeats: usize,
    pub sample: Duration,
    pub warm_up: Duration,
}

impl Plan {
    pub fn new(threads: NonZeroUsize, quick: bool) -> Self {
        let (repeats, sample_ms, warm_up_ms) = if quick { (7, 35, 70) } else { (15, 110, 330) };
        let (sample, warm_up) = (Duration::from_millis(sample_ms), Duration::from_millis(warm_up_ms));
        Self { threads, repeats, sample, warm_up }
    }
}

/// Calls `starting` with the name of each step.
pub fn run(host: Host, plan: Plan, mut starting: impl FnMut(&str)) -> Result<Report, String> {
    let needed_mib = plan.threads.get() as u64 * kernels::MEMORY_MIB;
    let free_mib = host::free_memory_mib();
    if needed_mib > free_mib {
        return Err(format!(
            "{} threads need {needed_mib} MiB of memory, and {free_mib} MiB are free\n  \
             fix: free some, or pass fewer --threads",
            plan.threads
        ));
    }
    let mut measured = Vec::new();
    for kernel in &KERNELS {
        starting(kernel.name);
        measured.push((kernel, measure::throughput(kernel, plan)?));
    }
    starting(jitter::NAME);
    Ok(Report::new(host, plan, &measured, jitter::measure(plan)?))
}
