//! The benchmark probe: launch one instance at a time, read its result from its console, and end it.

mod choice;
mod console;
mod holds;

use std::{sync::Arc, time::Duration};

pub use choice::{is_due, types_to_price};
pub use console::{ScriptFailure, read_console};
use holds::Holds;
use jiff::Timestamp;
use rand::{RngExt, SeedableRng};
use spotlevel_bench::Summary;
use spotlevel_core::{
    Random,
    model::{Arch, FailureReason, InstanceId, LaunchSource, Offering, Usd, duration},
};

use super::{
    Context, Effect, Effects, InstanceChange, Launcher, Measurements, Observation, PaidProbe, ProbeKind,
    ProblemKind, Task, context::LEAST_BILLED, doubt::Doubt, instances, sweep::BENCHMARK_LIFE,
};
use crate::{
    cloud::{Cloud, CloudResult, EndCause, FleetReply, FleetRequest, InstanceFilter, Purpose},
    state::Reservation,
};

const POLL_EVERY: Duration = Duration::from_secs(20);
const CHOOSE_EVERY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct BenchmarkProbes {
    holds: Holds,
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

pub enum Reply {
    Launched(Run, Box<FleetRequest>, CloudResult<FleetReply>),
    /// The brakes came on while it waited for its turn.
    Withheld(Run),
    Polled(CloudResult<Poll>),
    Ended(Run, InstanceId, CloudResult<()>),
}

pub enum Poll {
    /// EC2 took it back, so whatever it measured was disturbed.
    Reclaimed,
    Console(String),
}

impl BenchmarkProbes {
    pub fn clear_holds(&mut self) {
        self.holds = Holds::default();
    }

    /// Polls the probe that is running, or else chooses the next, unless one `is_waiting` for its charge to be saved.
    pub fn round(&self, is_waiting: bool, launcher: &Launcher, measured: &Measurements) -> Effects<Reply> {
        let cx = launcher.cx;
        if let Some((_, instance)) = &self.running {
            let poll = poll(cx.cloud.clone(), instance.clone());
            return vec![Effect::begin(Task::Benchmark, async move { Reply::Polled(poll.await) })];
        }
        // Beside a table, the suite's results would go unused.
        if !cx.config.settings.probes.benchmark.enabled || cx.config.performance.is_imported() {
            let problems = Arch::ALL.iter().copied().map(ProblemKind::Benchmark);
            return problems.map(Effect::ClearProblem).collect();
        }
        let mut effects = vec![Effect::RunAt(Task::Benchmark, cx.now() + CHOOSE_EVERY)];
        if !is_waiting && let Some(offering) = choice::next(&self.holds, launcher, measured) {
            effects.push(Effect::Reserve(cx.cost(&offering, BENCHMARK_LIFE), PaidProbe::Benchmark(offering)));
        }
        effects
    }

    /// Refunds the probe if it may no longer run, as things can change while its charge is saved.
    pub fn launch(
        &mut self,
        offering: Offering,
        reservation: Reservation,
        launcher: &Launcher,
        random: &mut Random,
    ) -> Effects<Reply> {
        let (cx, nonce) = (launcher.cx, format!("{:016x}", random.random::<u64>()));
        let can_run = choice::can_run(&offering, &self.holds, launcher);
        let binary = choice::binary_for(&offering.instance_type, cx).filter(|_| can_run);
        let Some((binary, arch)) = binary.zip(cx.arch_of(&offering.instance_type)) else {
            return vec![Effect::Settle(reservation, Usd(0.0))];
        };
        let user_data = console::user_data(binary, &nonce);
        let request = launcher.request(&offering, 1, Purpose::Benchmark, BENCHMARK_LIFE, user_data, random);
        let run = Run { offering, arch, nonce, began: cx.now(), reservation };
        let Some(mut request) = request else {
            let cause = format!("there is no {arch} image; check probes.launch.images");
            return vec![self.failed(&run, &cause, cx, random), Effect::Settle(run.reservation, Usd(0.0))];
        };
        request.template.public_ip = Some(cx.config.settings.probes.benchmark.public_ip);
        vec![Effect::begin(Task::Benchmark, launch(run, request, cx))]
    }

    pub fn handle(&mut self, reply: Reply, cx: &Context, random: &mut Random) -> Effects<Reply> {
        let mut effects =
            vec![Effect::Pause(Task::Benchmark), Effect::RunAt(Task::Benchmark, cx.now() + POLL_EVERY)];
        match reply {
            Reply::Launched(run, request, outcome) => {
                let evidence = request.evidence(&outcome, LaunchSource::Probe);
                effects.extend(evidence.into_iter().map(|it| Effect::Observe(it.into())));
                effects.push(Effect::RunBy(Task::Sweep, run.began + BENCHMARK_LIFE));
                effects.extend(self.launched(run, outcome, cx, random));
            }
            Reply::Polled(poll) => effects.extend(self.polled(poll, cx, random)),
            Reply::Withheld(run) => effects.push(Effect::Settle(run.reservation, Usd(0.0))),
            Reply::Ended(run, instance, Ok(())) => {
                let age = duration::between(run.began, cx.now()).clamp(LEAST_BILLED, BENCHMARK_LIFE);
                effects.push(Effect::Settle(run.reservation, cx.cost(&run.offering, age)));
                effects.push(Effect::Track(InstanceChange::Ended(instance)));
            }
            Reply::Ended(run, instance, Err(error)) => {
                let charge = run.reservation.amount();
                effects.push(Effect::Settle(run.reservation, charge));
                tracing::warn!(%instance, "a benchmark probe is left to power itself off: {}", error.with_fix());
            }
        }
        effects
    }

    fn launched(
        &mut self,
        run: Run,
        outcome: CloudResult<FleetReply>,
        cx: &Context,
        random: &mut Random,
    ) -> Effects<Reply> {
        use FailureReason::{Auth, Config, Server, Unknown};
        let error = match outcome {
            Ok(FleetReply { mut launched, mut refused }) => match launched.pop() {
                Some((instance, _)) => {
                    tracing::info!(%instance, "benchmarking {}", run.offering);
                    self.running = Some((run, instance.clone()));
                    return vec![Effect::Track(InstanceChange::Running(instance))];
                }
                None => refused.pop().map(|refusal| refusal.error),
            },
            Err(error) => Some(error),
        };
        let in_doubt = error.as_ref().is_some_and(instances::is_in_doubt);
        let charge = if in_doubt { run.reservation.amount() } else { Usd(0.0) };
        let doubt = Doubt::new(run.offering.clone(), run.began + BENCHMARK_LIFE, charge, charge, cx.now());
        let mut effects = Vec::from_iter(in_doubt.then_some(Effect::Track(InstanceChange::InDoubt(doubt))));
        match error.filter(|error| matches!(error.reason, Auth | Config | Server | Unknown)) {
            Some(error) => effects.push(self.failed(&run, &error.with_fix(), cx, random)),
            None => self.holds.unavailable(&run.offering, cx.now()),
        }
        effects.push(Effect::Settle(run.reservation, charge));
        effects
    }

    fn polled(&mut self, poll: CloudResult<Poll>, cx: &Context, random: &mut Random) -> Effects<Reply> {
        let mut effects = Effects::new();
        let Some((run, instance)) = self.running.take() else { return effects };
        let age = duration::between(run.began, cx.now());
        let answer = match &poll {
            Ok(Poll::Console(output)) => read_console(output, &run.nonce),
            _ => None,
        };
        match (answer, poll) {
            (Some(Ok(result)), _) => effects = self.measured(&run, result, cx, random),
            (Some(Err(failure)), _) => effects.push(self.failed(&run, &failure.to_string(), cx, random)),
            (None, Ok(Poll::Reclaimed)) => self.holds.unavailable(&run.offering, cx.now()),
            _ if !cx.config.settings.probes.benchmark.enabled => {}
            _ if age < BENCHMARK_LIFE => {
                self.running = Some((run, instance));
                return effects;
            }
            (None, Err(error)) => effects.push(self.failed(&run, &error.with_fix(), cx, random)),
            (None, Ok(Poll::Console(_))) => {
                let cause = format!("no whole result appeared; read the console output of {instance}");
                effects.push(self.failed(&run, &cause, cx, random));
            }
        }
        let ending =
            instances::end(cx.cloud.clone(), cx.clock, Random::from_rng(random), vec![instance.clone()]);
        effects
            .push(Effect::begin(Task::Benchmark, async move { Reply::Ended(run, instance, ending.await) }));
        effects
    }

    /// The type is the one that was launched, whatever the instance says of itself.
    fn measured(&mut self, run: &Run, result: Summary, cx: &Context, random: &mut Random) -> Effects<Reply> {
        let instance_type = &run.offering.instance_type;
        if let Err(unusable) = result.scores() {
            return vec![self.failed(run, &format!("its result is left out: {unusable}"), cx, random)];
        }
        tracing::info!(noisy = result.noisy, "benchmarked {instance_type}");
        self.holds.worked(run.arch);
        vec![
            Effect::Observe(Observation::Benchmark(instance_type.clone(), Box::new(result.without_extras()))),
            Effect::ClearProblem(ProblemKind::Benchmark(run.arch)),
            Effect::Succeeded(ProbeKind::Benchmark),
        ]
    }

    fn failed(&mut self, run: &Run, cause: &str, cx: &Context, random: &mut Random) -> Effect<Reply> {
        self.holds.faulted(&run.offering, run.arch, cx.now(), random);
        let message = format!("the benchmark of {} failed: {cause}", run.offering);
        Effect::SetProblem(ProblemKind::Benchmark(run.arch), message)
    }
}

/// The nonce makes each template unique, so it is deleted at once. If that fails, the sweep does it.
fn launch(run: Run, request: FleetRequest, cx: &Context) -> impl Future<Output = Reply> + use<> {
    let (cloud, clock, gate) = (cx.cloud.clone(), cx.clock, cx.gate.clone());
    async move {
        let Some(outcome) = instances::launch(cloud.as_ref(), clock, &gate, &request).await else {
            return Reply::Withheld(run);
        };
        if let Err(error) = cloud.delete_template(&request.template_name()).await {
            tracing::debug!("a benchmark's launch template stays for now: {error}");
        }
        Reply::Launched(run, Box::new(request), outcome)
    }
}

/// An instance that powered off is still read, since older types post their console only then.
async fn poll(cloud: Arc<dyn Cloud>, instance: InstanceId) -> CloudResult<Poll> {
    let listed = cloud.instances(&InstanceFilter::Ids(vec![instance.clone()])).await?;
    if listed
        .iter()
        .any(|it| matches!(it.state.end_cause(), Some(EndCause::Reclaimed | EndCause::NoCapacity)))
    {
        return Ok(Poll::Reclaimed);
    }
    cloud.console_output(&instance).await.map(Poll::Console)
}
