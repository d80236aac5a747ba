//! The benchmark suite. It uses nothing else in this crate, so that it can be cross-built without the AWS SDK.

mod host;
mod jitter;
mod kernels;
mod measure;
mod plan;
mod report;

pub use host::Host;
pub use kernels::{KERNELS, Kernel};
pub use plan::{Plan, VERSION};
pub use report::{Jitter, KernelResult, Percentiles, Report, Scored};

/// One for each kernel, and one for jitter.
pub const STEPS: usize = KERNELS.len() + 1;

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
