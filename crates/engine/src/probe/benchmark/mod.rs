//! The benchmark probe: launch one instance at a time, read its result from its console, and end it.

mod choice;
mod console;
mod holds;

use std::{sync::Arc, time::Duration};

pub use console::{ScriptFailure, read_console};
pub use holds::Holds;
use jiff::Timestamp;
use rand::{RngExt, SeedableRng};
use spotlevel_bench::Summary;
use spotlevel_config::Binary;
use spotlevel_core::{
    Random,
    model::{Arch, FailureReason, InstanceId, LaunchSource, Offering, TypeName, Usd, duration},
};

use super::{Concern, Event, ProbeKind, Prober, Task, instances, spend::Purchase};
use crate::{
    clock::Clock,
    cloud::{
        Cloud, CloudError, CloudResult, EndCause, FleetReply, FleetRequest, InstanceFilter, InstanceState,
        Purpose,
    },
    state::Reservation,
};

/// Charged in advance. A probe that works takes a quarter of it.
const LIFETIME: Duration = Duration::from_mins(10);
const LEAST_BILLED: Duration = Duration::from_mins(1);
const LOOK_EVERY: Duration = Duration::from_secs(20);
const CHOOSE_EVERY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Benchmarks {
    pub holds: Holds,
    running: Option<(Run, InstanceId)>,
}

/// A probe that has been paid for.
pub struct Run {
    offering: Offering,
    arch: Arch,
    nonce: String,
    began: Timestamp,
    reservation: Reservation,
}

/// A finished job.
pub enum Progress {
    Launched(Run, Box<FleetRequest>, CloudResult<FleetReply>),
    Looked(CloudResult<Sight>),
    Ended(InstanceId, CloudResult<()>),
}

pub enum Sight {
    /// EC2 took it back, so whatever it measured was disturbed.
    Lost,
    Console(String),
}

impl Prober {
    pub(super) fn benchmark_round(&mut self) {
        let now = self.clock.now();
        if let Some((_, instance)) = &self.benchmarks.running {
            let look = look(self.cloud.clone(), instance.clone());
            return self.begin_benchmark_job(async move { Progress::Looked(look.await) });
        }
        // Beside a table, the suite's results would go unused.
        if !self.config.settings.probes.benchmark.enabled || self.config.performance.is_imported() {
            return Arch::ALL.iter().for_each(|arch| self.problems.clear(Concern::Benchmark(*arch)));
        }
        self.agenda.at(Task::Benchmark, now + CHOOSE_EVERY);
        if !self.spending.waiting().any(|purchase| matches!(purchase, Purchase::Benchmark(_)))
            && let Some(offering) = self.next_benchmark(now)
        {
            self.reserve(self.benchmark_cost(&offering, LIFETIME), Purchase::Benchmark(offering));
        }
    }

    pub(super) fn launch_benchmark(&mut self, offering: Offering, reservation: Reservation) {
        let nonce = format!("{:016x}", self.random.random::<u64>());
        let Some((request, arch)) = self.benchmark_request(&offering, &nonce) else {
            return self.settle(reservation, Usd(0.0));
        };
        let run = Run { offering, arch, nonce, began: self.clock.now(), reservation };
        let launch = launch(self.cloud.clone(), self.clock, request);
        self.begin_benchmark_job(async move {
            let (request, outcome) = launch.await;
            Progress::Launched(run, Box::new(request), outcome)
        });
    }

    /// `None` if it may no longer run, as things can change while its charge is saved.
    fn benchmark_request(&mut self, offering: &Offering, nonce: &str) -> Option<(FleetRequest, Arch)> {
        let binary = self.binary_for(&offering.instance_type);
        let user_data =
            console::user_data(binary.filter(|_| self.can_benchmark(offering, self.clock.now()))?, nonce);
        let arch = self.arch_of(&offering.instance_type)?;
        let Some(mut request) = self.probe_request(offering, 1, Purpose::Benchmark, LIFETIME, user_data)
        else {
            self.benchmark_failed(
                offering,
                arch,
                &format!("there is no {arch} image; check probes.launch.images"),
            );
            return None;
        };
        request.template.public_ip = Some(self.config.settings.probes.benchmark.public_ip);
        Some((request, arch))
    }

    fn begin_benchmark_job(&mut self, job: impl Future<Output = Progress> + Send + 'static) {
        self.begin(Task::Benchmark, async move { Event::Benchmark(Box::new(job.await)) });
    }

    pub(super) fn benchmark_progressed(&mut self, progress: Progress) {
        self.agenda.pause(Task::Benchmark);
        self.agenda.at(Task::Benchmark, self.clock.now() + LOOK_EVERY);
        match progress {
            Progress::Launched(run, request, outcome) => self.benchmark_launched(run, &request, outcome),
            Progress::Looked(sight) => self.benchmark_seen(sight),
            Progress::Ended(instance, Ok(())) => drop(self.sweeper.outstanding.remove(&instance)),
            Progress::Ended(instance, Err(error)) => {
                tracing::warn!(%instance, "a benchmark probe is left to power itself off: {}", error.with_fix());
            }
        }
    }

    fn benchmark_launched(&mut self, run: Run, request: &FleetRequest, outcome: CloudResult<FleetReply>) {
        for evidence in request.evidence(&outcome, LaunchSource::Probe) {
            self.observe(evidence);
        }
        self.agenda.no_later_than(Task::Sweep, run.began + LIFETIME);
        match outcome {
            Ok(FleetReply { mut launched, mut refused }) => match launched.pop() {
                Some((instance, _)) => {
                    tracing::info!(%instance, "benchmarking {}", run.offering);
                    self.sweeper.outstanding.insert(instance.clone());
                    self.benchmarks.running = Some((run, instance));
                }
                None => self.benchmark_refused(run, refused.pop().map(|refusal| refusal.error)),
            },
            Err(error) => self.benchmark_refused(run, Some(error)),
        }
    }

    fn benchmark_refused(&mut self, run: Run, error: Option<CloudError>) {
        use FailureReason::{Auth, Config, Server, Unknown};
        let in_doubt = error.as_ref().is_some_and(instances::is_in_doubt);
        self.sweeper.in_doubt |= in_doubt;
        let charge = if in_doubt { run.reservation.amount() } else { Usd(0.0) };
        self.settle(run.reservation, charge);
        match error.filter(|error| matches!(error.reason, Auth | Config | Server | Unknown)) {
            Some(error) => self.benchmark_failed(&run.offering, run.arch, &error.with_fix()),
            None => self.benchmarks.holds.unavailable(&run.offering, self.clock.now()),
        }
    }

    fn benchmark_seen(&mut self, sight: CloudResult<Sight>) {
        let Some((run, instance)) = self.benchmarks.running.take() else { return };
        let now = self.clock.now();
        let age = duration::between(run.began, now);
        let answer = match &sight {
            Ok(Sight::Console(output)) => read_console(output, &run.nonce),
            _ => None,
        };
        match (answer, sight) {
            (Some(Ok(result)), _) => self.learn(&run, result),
            (Some(Err(failure)), _) => self.benchmark_failed(&run.offering, run.arch, &failure.to_string()),
            (None, Ok(Sight::Lost)) => self.benchmarks.holds.unavailable(&run.offering, now),
            _ if !self.config.settings.probes.benchmark.enabled => {}
            _ if age < LIFETIME => return self.benchmarks.running = Some((run, instance)),
            (None, Err(error)) => self.benchmark_failed(&run.offering, run.arch, &error.with_fix()),
            (None, Ok(Sight::Console(_))) => {
                let cause = format!("no whole result appeared; read the console output of {instance}");
                self.benchmark_failed(&run.offering, run.arch, &cause);
            }
        }
        let cost = self.benchmark_cost(&run.offering, age.clamp(LEAST_BILLED, LIFETIME));
        self.settle(run.reservation, cost);
        let random = Random::from_rng(&mut self.random);
        let ending = instances::end(self.cloud.clone(), self.clock, random, vec![instance.clone()]);
        self.begin_benchmark_job(async move { Progress::Ended(instance, ending.await) });
    }

    /// The type is the one that was launched, whatever the instance says of itself.
    fn learn(&mut self, run: &Run, result: Summary) {
        let instance_type = &run.offering.instance_type;
        if let Err(unusable) = result.measurement(instance_type) {
            return self.benchmark_failed(
                &run.offering,
                run.arch,
                &format!("its result is left out: {unusable}"),
            );
        }
        tracing::info!(noisy = result.noisy, "benchmarked {instance_type}");
        self.learned.benchmarks.record(instance_type.clone(), result.without_extras(), self.clock.now());
        self.benchmarks.holds.worked(run.arch);
        self.problems.clear(Concern::Benchmark(run.arch));
        self.succeeded(ProbeKind::Benchmark);
        self.refresh_performance();
        self.agenda.no_later_than(Task::State, self.clock.now());
    }

    fn benchmark_failed(&mut self, offering: &Offering, arch: Arch, cause: &str) {
        self.benchmarks.holds.faulted(offering, arch, self.clock.now(), &mut self.random);
        self.problems.set(Concern::Benchmark(arch), format!("the benchmark of {offering} failed: {cause}"));
    }

    fn binary_for(&self, instance_type: &TypeName) -> Option<&Binary> {
        let settings = &self.config.settings.probes.benchmark;
        settings.binaries.get(&self.arch_of(instance_type)?).filter(|_| settings.enabled)
    }

    fn benchmark_cost(&self, offering: &Offering, time: Duration) -> Usd {
        Usd(self.hourly_bound(offering).0 * time.as_secs_f64() / 3600.0)
    }
}

/// The nonce makes each template unique, so it is deleted at once. If that fails, the sweep does it.
async fn launch(
    cloud: Arc<dyn Cloud>,
    clock: Clock,
    request: FleetRequest,
) -> (FleetRequest, CloudResult<FleetReply>) {
    let outcome = instances::launch(cloud.clone(), clock, &request).await;
    if let Err(error) = cloud.delete_template(&request.template.name()).await {
        tracing::debug!("a benchmark's launch template stays for now: {error}");
    }
    (request, outcome)
}

/// An instance that powered off is still read, since older types post their console only then.
async fn look(cloud: Arc<dyn Cloud>, instance: InstanceId) -> CloudResult<Sight> {
    let listed = cloud.instances(&InstanceFilter::Ids(vec![instance.clone()])).await?;
    if listed
        .iter()
        .any(|it| matches!(it.state, InstanceState::Ended(EndCause::Reclaimed | EndCause::NoCapacity)))
    {
        return Ok(Sight::Lost);
    }
    cloud.console_output(&instance).await.map(Sight::Console)
}
