//! The launch probe: launch, and end at once.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use jiff::Timestamp;
use rand::SeedableRng;
use spotlevel_core::{
    Random,
    estimate::SHORT_FOR,
    model::{Arch, Evidence, FailureReason, LaunchSource, Offering, Usd, ZoneName, duration},
};

use super::{
    Context, Effect, Effects, InstanceChange, LaunchProbe, Launcher, PaidProbe, ProbeKind, ProbeRecord,
    ProblemKind, Task,
    context::LEAST_BILLED,
    doubt::{Doubt, LISTING_LAG},
    instances,
    sweep::LAUNCH_PROBE_LIFE,
};
use crate::{
    clock::backoff,
    cloud::{CloudResult, FleetReply, FleetRequest, Purpose},
    latency::{Latency, LatencyRecorder},
    state::Reservation,
};

const POWER_OFF: &str = include_str!("../../scripts/power-off.sh");
const RECENT_PROBES: usize = 50;
/// How soon to look again while probes are held.
const WHILE_HELD: Duration = Duration::from_secs(10);
const LONGEST_HOLD: Duration = Duration::from_secs(3600);
const PROBLEM: ProblemKind = ProblemKind::Task(Task::Launch);

type ZoneArch = (ZoneName, Arch);

pub enum Reply {
    Launched(Box<Attempt>),
    /// The brakes came on while it waited for its turn.
    Withheld(ZoneArch, Reservation),
    Ended(ZoneArch, CloudResult<()>),
}

pub struct Attempt {
    probe: LaunchProbe,
    reservation: Reservation,
    offering: Offering,
    request: FleetRequest,
    began: Timestamp,
    outcome: CloudResult<FleetReply>,
}

impl Attempt {
    pub fn evidence(&self) -> Vec<Evidence> {
        self.request.evidence(&self.outcome, LaunchSource::Probe)
    }
}

#[derive(Default)]
pub struct LaunchProbes {
    /// An entry for each probe, from its launch until its instances have ended.
    in_progress: Vec<ZoneArch>,
    last_probed: BTreeMap<ZoneArch, Timestamp>,
    /// Refused as not offered, since the catalogue was last read.
    unsupported: BTreeSet<Offering>,
    /// Failures in a row that another type or zone would not cure.
    faults: u32,
    recent: VecDeque<ProbeRecord>,
    latency: LatencyRecorder,
}

/// The time between rounds: short enough that a zone stays short for as long as its probes fail.
pub fn round_interval(cx: &Context) -> Duration {
    cx.config.settings.probes.launch.interval.min(SHORT_FOR / 3)
}

pub fn schedule_round(launcher: &Launcher) -> Effects<Reply> {
    let cx = launcher.cx;
    if !cx.config.settings.probes.launch.enabled {
        return vec![Effect::ClearProblem(PROBLEM)];
    }
    let wait = if launcher.allows_any() { round_interval(cx) } else { round_interval(cx).min(WHILE_HELD) };
    vec![Effect::RunAt(Task::Launch, cx.now() + wait)]
}

impl LaunchProbes {
    pub fn in_progress(&self) -> &[ZoneArch] {
        &self.in_progress
    }

    pub fn last_probed(&self, zone: &ZoneName, arch: Arch) -> Option<Timestamp> {
        self.last_probed.get(&(zone.clone(), arch)).copied()
    }

    pub fn recent(&self) -> Vec<ProbeRecord> {
        self.recent.iter().cloned().collect()
    }

    pub fn latency(&self) -> Latency {
        self.latency.summary()
    }

    pub fn can_probe(&self, offering: &Offering, launcher: &Launcher) -> bool {
        launcher.allows(&offering.instance_type) && !self.unsupported.contains(offering)
    }

    pub fn forget_unsupported(&mut self) {
        self.unsupported.clear();
    }

    /// Tries the probe's next type, or refunds it.
    pub fn launch(
        &mut self,
        mut probe: LaunchProbe,
        reservation: Reservation,
        launcher: &Launcher,
        random: &mut Random,
    ) -> Effects<Reply> {
        let cx = launcher.cx;
        let offering = probe.types.pop_front().map(|name| Offering::spot(&probe.zone, &name));
        let offering = offering.filter(|it| {
            cx.config.settings.probes.launch.enabled
                && self.can_probe(it, launcher)
                && launcher.network.reaches(&it.zone, probe.instances)
        });
        let Some(offering) = offering else { return vec![Effect::Settle(reservation, Usd(0.0))] };
        let (count, script) = (probe.instances, POWER_OFF.to_owned());
        let Some(request) =
            launcher.request(&offering, count, Purpose::Probe, LAUNCH_PROBE_LIFE, script, random)
        else {
            let message = format!("probes have no {} image; check probes.launch.images", probe.arch);
            return vec![Effect::SetProblem(PROBLEM, message), Effect::Settle(reservation, Usd(0.0))];
        };
        let (cloud, clock, gate, began) = (cx.cloud.clone(), cx.clock, cx.gate.clone(), cx.now());
        self.in_progress.push((probe.zone.clone(), probe.arch));
        self.last_probed.insert((probe.zone.clone(), probe.arch), began);
        let launch = async move {
            let Some(outcome) = instances::launch(cloud.as_ref(), clock, &gate, &request).await else {
                return Reply::Withheld((probe.zone, probe.arch), reservation);
            };
            Reply::Launched(Box::new(Attempt { probe, reservation, offering, request, began, outcome }))
        };
        vec![Effect::Start(None, Box::pin(launch))]
    }

    /// The attempt's evidence must have been observed first, since it can hold launches.
    pub fn launched(&mut self, attempt: Attempt, launcher: &Launcher, random: &mut Random) -> Effects<Reply> {
        let Attempt { probe, reservation, offering, request, began, outcome } = attempt;
        let (cx, now) = (launcher.cx, launcher.cx.now());
        let (ids, error): (Vec<_>, _) = match outcome {
            Ok(FleetReply { launched, refused }) => {
                self.latency.record(duration::between(began, now));
                (
                    launched.into_iter().map(|(id, _)| id).collect(),
                    refused.into_iter().next().map(|it| it.error),
                )
            }
            Err(error) => (Vec::new(), Some(error)),
        };
        let launched = ids.len() as u32;
        let failure = error.as_ref().map(|error| error.reason);
        tracing::debug!(%offering, launched, ?failure, "probed, as {}", probe.reason);
        self.recent.truncate(RECENT_PROBES - 1);
        self.recent.push_front(ProbeRecord {
            at: now,
            offering: offering.clone(),
            asked: probe.instances,
            launched,
            failure,
            reason: probe.reason.to_string(),
        });
        let mut effects = Effects::new();
        match error.as_ref().filter(|_| launched == 0).map(|error| (error.reason, error)) {
            None | Some((FailureReason::Capacity, _)) => {
                self.faults = 0;
                effects.extend([Effect::ClearProblem(PROBLEM), Effect::Succeeded(ProbeKind::Launch)]);
            }
            Some((FailureReason::Unsupported, _)) => _ = self.unsupported.insert(offering.clone()),
            Some((FailureReason::Addresses, _)) => effects.push(Effect::SubnetFull(request.subnet)),
            Some((reason, error)) => {
                effects
                    .push(Effect::SetProblem(PROBLEM, format!("launch probes fail: {}", error.with_fix())));
                // Throttling and quotas set their holds when they are observed, as they do for real launches.
                // The probes of one round all meet the same fault, which counts once.
                if !matches!(reason, FailureReason::Throttled | FailureReason::Quota) && launcher.allows_any()
                {
                    self.faults += 1;
                    let wait = backoff(round_interval(cx), LONGEST_HOLD, self.faults, random);
                    effects.push(Effect::HoldLaunches(now + wait));
                }
            }
        }

        let place = (probe.zone.clone(), probe.arch);
        if launched > 0 {
            effects.push(Effect::Settle(reservation, Usd(cx.probe_cost(&offering).0 * f64::from(launched))));
            let ending = instances::end(cx.cloud.clone(), cx.clock, Random::from_rng(random), ids);
            effects.push(Effect::Start(None, Box::pin(async move { Reply::Ended(place, ending.await) })));
            // One that is still there by then costs more than was charged.
            effects.push(Effect::RunBy(Task::Sweep, now + LEAST_BILLED));
            return effects;
        }
        self.finish(&place);
        if error.as_ref().is_some_and(instances::is_in_doubt) {
            let charge = reservation.amount();
            let doubt = Doubt::new(
                offering.clone(),
                began + LAUNCH_PROBE_LIFE,
                cx.probe_cost(&offering),
                charge,
                now,
            );
            effects
                .extend([Effect::Settle(reservation, charge), Effect::Track(InstanceChange::InDoubt(doubt))]);
            effects.push(Effect::RunBy(Task::Sweep, now + LAUNCH_PROBE_LIFE.max(LISTING_LAG)));
        } else {
            effects.push(Effect::Launch(PaidProbe::Launch(probe), reservation));
        }
        effects
    }

    pub fn withheld(&mut self, place: &ZoneArch, reservation: Reservation) -> Effects<Reply> {
        self.finish(place);
        self.last_probed.remove(place);
        vec![Effect::Settle(reservation, Usd(0.0))]
    }

    pub fn ended(&mut self, place: &ZoneArch, outcome: CloudResult<()>, now: Timestamp) -> Effects<Reply> {
        self.finish(place);
        let Err(error) = outcome else { return Vec::new() };
        let message = format!("a probe would not end: {}", error.with_fix());
        let problem = Effect::SetProblem(ProblemKind::Task(Task::Sweep), message);
        vec![problem, Effect::Track(InstanceChange::WouldNotEnd), Effect::RunBy(Task::Sweep, now)]
    }

    fn finish(&mut self, place: &ZoneArch) {
        if let Some(index) = self.in_progress.iter().position(|it| it == place) {
            self.in_progress.swap_remove(index);
        }
    }
}
