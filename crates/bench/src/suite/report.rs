//! From samples to a score, and whether to trust it.

use serde::Serialize;

pub use super::jitter::{Jitter, Percentiles};
use super::{
    Host, Kernel, Plan, VERSION, jitter,
    measure::{Sample, Samples},
};

/// A steady neighbour slows every sample alike, and shows only as CPU time that the threads did not get.
const LEAST_CPU_SHARE: f64 = 0.95;
/// For the mean of the kernels' spreads. Above it, runs cannot be expected to agree within 5%.
const WIDEST_SPREAD: f64 = 0.03;

/// What `bench -o json` prints.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub suite: &'static str,
    pub host: Host,
    pub threads: usize,
    pub kernels: Vec<KernelResult>,
    pub jitter_micros: Jitter,
    /// Work per thread with all of them busy, where the reference does 1.
    pub score: f64,
    pub single_thread_score: f64,
    pub noisy: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KernelResult {
    pub name: &'static str,
    pub unit: &'static str,
    /// The median sample.
    pub single_thread: f64,
    pub all_threads: f64,
    /// Absent for jitter, which is not work.
    #[serde(flatten)]
    pub scored: Option<Scored>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scored {
    pub score: f64,
    /// The interquartile range over the median.
    pub single_thread_spread: f64,
    pub all_threads_spread: f64,
    /// What every pass computed, which is the same on every machine.
    pub checked_result: String,
}

impl Report {
    pub(super) fn new(host: Host, plan: Plan, measured: &[(&Kernel, Samples)], jitter: Jitter) -> Self {
        let threads = plan.threads.get();
        let mean = |of: &dyn Fn(&Kernel, &Samples) -> f64| {
            measured.iter().map(|(kernel, samples)| of(kernel, samples)).sum::<f64>() / measured.len() as f64
        };
        let score = mean(&|kernel, it| kernel.score(median(&it.all_threads), threads).ln()).exp();
        let single_thread_score = mean(&|kernel, it| kernel.score(median(&it.single_thread), 1).ln()).exp();
        let mut warnings = noise(
            mean(&|_, it| quantile(&it.all_threads, |sample| sample.cpu_share, 0.5)),
            mean(&|_, it| spread(&it.all_threads)),
        );
        let noisy = !warnings.is_empty();
        if threads != host.vcpus {
            warnings.push(format!(
                "this run used {threads} threads on {} vCPUs, so its score does not describe the whole machine",
                host.vcpus
            ));
        }
        if cfg!(debug_assertions) {
            warnings.push("this is a debug build, so its figures mean nothing; build with --release".into());
        }
        let work = measured.iter().map(|(kernel, samples)| KernelResult::of_work(kernel, samples, threads));
        let kernels = work.chain([KernelResult::of_jitter(jitter)]).collect();
        let suite = VERSION;
        Self {
            suite,
            host,
            threads,
            kernels,
            jitter_micros: jitter,
            score,
            single_thread_score,
            noisy,
            warnings,
        }
    }
}

impl KernelResult {
    fn of_work(kernel: &Kernel, samples: &Samples, threads: usize) -> Self {
        let all_threads = median(&samples.all_threads);
        Self {
            name: kernel.name,
            unit: kernel.unit,
            single_thread: median(&samples.single_thread),
            all_threads,
            scored: Some(Scored {
                score: kernel.score(all_threads, threads),
                single_thread_spread: spread(&samples.single_thread),
                all_threads_spread: spread(&samples.all_threads),
                checked_result: format!("{:016x}", kernel.result),
            }),
        }
    }

    fn of_jitter(Jitter { single_thread, all_threads }: Jitter) -> Self {
        let (single_thread, all_threads) = (single_thread.p99, all_threads.p99);
        Self { name: jitter::NAME, unit: "us at p99", single_thread, all_threads, scored: None }
    }
}

fn noise(cpu_share: f64, spread: f64) -> Vec<String> {
    let crowded = (cpu_share < LEAST_CPU_SHARE).then(|| {
        format!(
            "noisy run: the threads had a CPU for only {:.0}% of the time; stop other work, or lift the CPU limit",
            cpu_share * 100.0
        )
    });
    let unsteady = (spread > WIDEST_SPREAD).then(|| {
        format!(
            "noisy run: repeats spread by {:.1}% on average; run it again on a quiet machine",
            spread * 100.0
        )
    });
    crowded.into_iter().chain(unsteady).collect()
}

fn quantile(samples: &[Sample], of: impl Fn(&Sample) -> f64, quantile: f64) -> f64 {
    let mut values: Vec<f64> = samples.iter().map(of).collect();
    values.sort_by(f64::total_cmp);
    let rank = quantile * (values.len() - 1) as f64;
    let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
    below + (above - below) * rank.fract()
}

fn median(samples: &[Sample]) -> f64 {
    quantile(samples, |sample| sample.rate, 0.5)
}

fn spread(samples: &[Sample]) -> f64 {
    let rate = |at| quantile(samples, |sample| sample.rate, at);
    (rate(0.75) - rate(0.25)) / rate(0.5)
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;

    use super::{super::KERNELS, *};

    /// Two threads ran each of the first kernels at these multiples of its reference.
    fn report(multiples: &[&[f64]], cpu_share: f64) -> Report {
        let samples = |kernel: &Kernel, multiples: &[f64], threads: f64| {
            multiples.iter().map(|it| Sample { rate: it * kernel.reference * threads, cpu_share }).collect()
        };
        let measured = KERNELS.iter().zip(multiples).map(|(kernel, it)| {
            (
                kernel,
                Samples { single_thread: samples(kernel, it, 1.5), all_threads: samples(kernel, it, 2.0) },
            )
        });
        let plan = Plan::new(NonZeroUsize::new(2).unwrap(), true);
        Report::new(
            Host { vcpus: 2, ..Host::default() },
            plan,
            &measured.collect::<Vec<_>>(),
            Jitter::default(),
        )
    }

    #[test]
    fn the_score_is_a_geometric_mean_for_each_thread() {
        let report = report(&[&[8.0; 5], &[0.5; 5]], 1.0);
        assert!((report.score - 2.0).abs() < 1e-9 && (report.single_thread_score - 3.0).abs() < 1e-9);
        assert!(!report.noisy);
    }

    #[test]
    fn one_disturbed_sample_moves_nothing() {
        let report = report(&[&[1.0, 1.0, 0.2, 1.0, 1.0]], 1.0);
        assert!((report.score - 1.0).abs() < 1e-9 && !report.noisy);
    }

    #[test]
    fn repeats_that_disagree_are_noise() {
        let report = report(&[&[0.9, 0.95, 1.0, 1.05, 1.1]], 1.0);
        assert!(report.noisy && report.warnings[0].contains("spread by 10.0%"), "{:?}", report.warnings);
    }

    #[test]
    fn a_steady_neighbour_is_noise_though_the_repeats_agree() {
        let report = report(&[&[0.66; 5]], 0.66);
        assert!(report.noisy && report.warnings[0].contains("only 66%"), "{:?}", report.warnings);
    }
}
