//! Timing a kernel on one thread and on all.

use std::{
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use rustix::time::{ClockId, clock_gettime};

use super::{Kernel, Plan, kernels::Pass};

/// What the threads did in one stretch of time.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// In the kernel's unit.
    pub rate: f64,
    /// The part of that time for which they had a CPU.
    pub cpu_share: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Samples {
    pub single_thread: Vec<Sample>,
    pub all_threads: Vec<Sample>,
}

/// A thread with its own copy of the kernel's data. It works until each deadline that it is sent.
struct Worker {
    deadlines: mpsc::Sender<(Instant, Duration)>,
    samples: mpsc::Receiver<Result<Sample, String>>,
}

pub fn throughput(kernel: &Kernel, plan: Plan) -> Result<Samples, String> {
    thread::scope(|scope| {
        let mut workers = Vec::new();
        for _ in 0..plan.threads.get() {
            let (deadlines, inbox) = mpsc::channel();
            let (outbox, samples) = mpsc::channel();
            let work = move || {
                // Built here, so that the data lies in this thread's NUMA node.
                let mut pass = (kernel.prepare)();
                inbox
                    .iter()
                    .try_for_each(|(start, length)| outbox.send(repeat(kernel, &mut pass, start, length)))
            };
            let started = thread::Builder::new().spawn_scoped(scope, work);
            started.map_err(|error| format!("cannot start a thread: {error}"))?;
            workers.push(Worker { deadlines, samples });
        }
        // The first only waits for the data to be built.
        sample(&workers, Duration::ZERO)?;
        sample(&workers, plan.warm_up)?;
        let mut samples = Samples::default();
        // Alternating spreads each series over twice the time, so a short disturbance hits fewer of its samples.
        for _ in 0..plan.repeats {
            samples.single_thread.push(sample(&workers[..1], plan.sample)?);
            samples.all_threads.push(sample(&workers, plan.sample)?);
        }
        Ok(samples)
    })
}

fn sample(workers: &[Worker], length: Duration) -> Result<Sample, String> {
    const STOPPED: &str = "a benchmark thread stopped";
    let start = Instant::now();
    for worker in workers {
        worker.deadlines.send((start, length)).map_err(|_| STOPPED)?;
    }
    let mut total = Sample { rate: 0.0, cpu_share: 0.0 };
    for worker in workers {
        let sample = worker.samples.recv().map_err(|_| STOPPED)??;
        total.rate += sample.rate;
        total.cpu_share += sample.cpu_share / workers.len() as f64;
    }
    Ok(total)
}

/// All threads are timed from one `start`, so that threads that take turns on a CPU do not add up to more than it did.
fn repeat(kernel: &Kernel, pass: &mut Pass, start: Instant, length: Duration) -> Result<Sample, String> {
    let cpu_before = cpu_seconds();
    let mut passes = 0.0;
    loop {
        let result = pass();
        if result != kernel.result {
            return Err(format!(
                "the {} kernel computed {result:#018x}, not {:#018x}: this machine or this build is faulty",
                kernel.name, kernel.result
            ));
        }
        passes += 1.0;
        let elapsed = start.elapsed();
        if elapsed >= length {
            let seconds = elapsed.as_secs_f64();
            let cpu_share = (cpu_seconds() - cpu_before) / seconds;
            return Ok(Sample { rate: passes * kernel.work_per_pass / seconds, cpu_share });
        }
    }
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;

    use super::{super::KERNELS, *};

    #[test]
    fn a_wrong_result_ends_the_run_and_names_the_kernel() {
        let faulty = Kernel { prepare: || Box::new(|| 7), ..KERNELS[0] };
        let error = throughput(&faulty, Plan::new(NonZeroUsize::new(3).unwrap(), true)).unwrap_err();
        assert!(error.contains("the integer kernel computed 0x0000000000000007"), "{error}");
    }
}
