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
    model::{Arch, FailureReason, LaunchSource, Offering, TypeName, Usd, ZoneName, duration},
};

use super::{
    Concern, Event, ProbeKind, ProbeRecord, Prober, Task, instances, spend::Purchase, sweep::LISTING_LAG,
    targets::Motive,
};
use crate::{
    clock::backoff,
    cloud::{CloudError, CloudResult, FleetReply, FleetRequest, Purpose},
    latency::LatencyRecorder,
    state::Reservation,
};

/// After this, any sweep may end a probe.
pub const LIFETIME: Duration = Duration::from_secs(30);
/// EC2's minimum, however soon the instance ends.
const BILLED_HOURS: f64 = 1.0 / 60.0;
const POWER_OFF: &str = include_str!("../../scripts/power-off.sh");
const RECENT_PROBES: usize = 50;
/// How soon to look again while probes are giving way.
const WHILE_GIVING_WAY: Duration = Duration::from_secs(10);
const LONGEST_HOLD: Duration = Duration::from_secs(3600);

/// One paid launch at most: each type is tried only if those before it had no capacity.
pub struct LaunchProbe {
    pub zone: ZoneName,
    pub arch: Arch,
    types: VecDeque<TypeName>,
    instances: u32,
    pub motive: Motive,
    /// If its dearest type launches.
    pub cost: Usd,
}

pub struct Attempt {
    probe: LaunchProbe,
    reservation: Reservation,
    offering: Offering,
    request: FleetRequest,
    began: Timestamp,
    outcome: CloudResult<FleetReply>,
}

#[derive(Default)]
pub struct Launches {
    /// An entry for each probe, from its launch until its instances have ended.
    flying: Vec<(ZoneName, Arch)>,
    pub last_probed: BTreeMap<(ZoneName, Arch), Timestamp>,
    /// Refused as not offered, since the catalogue was last read.
    pub unsupported: BTreeSet<Offering>,
    /// Failures in a row that another type or zone would not cure.
    faults: u32,
    pub recent: VecDeque<ProbeRecord>,
    pub latency: LatencyRecorder,
}

impl Launches {
    pub fn in_flight(&self) -> usize {
        self.flying.len()
    }

    fn land(&mut self, place: &(ZoneName, Arch)) {
        if let Some(index) = self.flying.iter().position(|it| it == place) {
            self.flying.swap_remove(index);
        }
    }
}

impl Prober {
    pub(super) fn launch_round(&mut self) {
        let (settings, now) = (&self.config.settings.probes.launch, self.clock.now());
        if !settings.enabled {
            return self.problems.clear(Concern::Task(Task::Launch));
        }
        // Often enough that a zone stays short for as long as its probes fail.
        let recheck = settings.interval.min(SHORT_FOR / 3);
        if !self.may_spend_at_all() {
            return self.agenda.at(Task::Launch, now + recheck.min(WHILE_GIVING_WAY));
        }
        self.agenda.at(Task::Launch, now + recheck);
        for probe in self.choose_probes(recheck, now) {
            self.reserve(probe.cost, Purchase::Launch(probe));
        }
    }

    pub(super) fn is_probing(&self, zone: &ZoneName, arch: Arch) -> bool {
        let is_here = |purchase: &Purchase| matches!(purchase, Purchase::Launch(it) if it.zone == *zone && it.arch == arch);
        self.launches.flying.contains(&(zone.clone(), arch)) || self.spending.waiting().any(is_here)
    }

    /// Of one instance.
    pub(super) fn probe_cost(&self, offering: &Offering) -> Usd {
        Usd(self.hourly_bound(offering).0 * BILLED_HOURS)
    }

    /// `None` if there is no type to try.
    pub(super) fn launch_probe(
        &self,
        zone: &ZoneName,
        arch: Arch,
        types: Vec<TypeName>,
        motive: Motive,
    ) -> Option<LaunchProbe> {
        let instances = self.config.settings.probes.launch.instances;
        let dearest =
            types.iter().map(|name| self.probe_cost(&Offering::spot(zone, name)).0).reduce(f64::max)?;
        let cost = Usd(dearest * f64::from(instances));
        Some(LaunchProbe { zone: zone.clone(), arch, types: types.into(), instances, motive, cost })
    }

    pub(super) fn try_next_type(&mut self, mut probe: LaunchProbe, reservation: Reservation) {
        let offering = probe.types.pop_front().map(|name| Offering::spot(&probe.zone, &name));
        let offering = offering.filter(|it| {
            self.config.settings.probes.launch.enabled
                && self.can_probe(it)
                && self.network.reaches(&it.zone, probe.instances)
        });
        let Some(offering) = offering else { return self.settle(reservation, Usd(0.0)) };
        let Some(request) =
            self.probe_request(&offering, probe.instances, Purpose::Probe, LIFETIME, POWER_OFF.to_owned())
        else {
            let message = format!("probes have no {} image; check probes.launch.images", probe.arch);
            self.problems.set(Concern::Task(Task::Launch), message);
            return self.settle(reservation, Usd(0.0));
        };
        let (cloud, clock, began) = (self.cloud.clone(), self.clock, self.clock.now());
        self.launches.flying.push((probe.zone.clone(), probe.arch));
        self.launches.last_probed.insert((probe.zone.clone(), probe.arch), began);
        self.jobs.start(async move {
            let outcome = instances::launch(cloud, clock, &request).await;
            Event::Launched(Box::new(Attempt { probe, reservation, offering, request, began, outcome }))
        });
    }

    pub(super) fn launched(&mut self, attempt: Attempt) {
        let Attempt { probe, reservation, offering, request, began, outcome } = attempt;
        let now = self.clock.now();
        for evidence in request.evidence(&outcome, LaunchSource::Probe) {
            self.observe(evidence);
        }
        let (ids, error): (Vec<_>, _) = match outcome {
            Ok(FleetReply { launched, refused }) => {
                self.launches.latency.record(duration::between(began, now));
                (
                    launched.into_iter().map(|(id, _)| id).collect(),
                    refused.into_iter().next().map(|it| it.error),
                )
            }
            Err(error) => (Vec::new(), Some(error)),
        };
        let launched = ids.len() as u32;
        let failure = error.as_ref().map(|error| error.reason);
        tracing::debug!(%offering, launched, ?failure, "probed, as {}", probe.motive);
        self.launches.recent.truncate(RECENT_PROBES - 1);
        self.launches.recent.push_front(ProbeRecord {
            at: now,
            offering: offering.clone(),
            asked: probe.instances,
            launched,
            failure,
            reason: probe.motive.to_string(),
        });
        self.react_to(error.as_ref().filter(|_| launched == 0), &offering, &request);

        let place = (probe.zone.clone(), probe.arch);
        if launched > 0 {
            let cost = self.probe_cost(&offering).0 * f64::from(launched);
            self.settle(reservation, Usd(cost));
            let ending =
                instances::end(self.cloud.clone(), self.clock, Random::from_rng(&mut self.random), ids);
            return self.jobs.start(async move { Event::Ended(place, ending.await) });
        }
        self.launches.land(&place);
        if error.as_ref().is_some_and(instances::is_in_doubt) {
            let charge = reservation.amount();
            self.settle(reservation, charge);
            self.sweeper.in_doubt = true;
            self.agenda.no_later_than(Task::Sweep, now + LIFETIME.max(LISTING_LAG));
        } else {
            self.try_next_type(probe, reservation);
        }
    }

    /// Throttling and quotas are handled in `observe`, as they are for real launches.
    fn react_to(&mut self, error: Option<&CloudError>, offering: &Offering, request: &FleetRequest) {
        let Some(error) = error.filter(|error| error.reason != FailureReason::Capacity) else {
            self.launches.faults = 0;
            self.problems.clear(Concern::Task(Task::Launch));
            return self.succeeded(ProbeKind::Launch);
        };
        match error.reason {
            FailureReason::Unsupported => drop(self.launches.unsupported.insert(offering.clone())),
            FailureReason::Addresses => self.network.mark_full(&request.subnet),
            reason => {
                self.problems
                    .set(Concern::Task(Task::Launch), format!("launch probes fail: {}", error.with_fix()));
                if !matches!(reason, FailureReason::Throttled | FailureReason::Quota) {
                    self.hold_after_fault();
                }
            }
        }
    }

    fn hold_after_fault(&mut self) {
        // The probes of one round all meet the same fault, which counts once.
        if self.may_spend_at_all() {
            self.launches.faults += 1;
            let first = self.config.settings.probes.launch.interval.min(SHORT_FOR / 3);
            let wait = backoff(first, LONGEST_HOLD, self.launches.faults, &mut self.random);
            self.spending.hold(self.clock.now() + wait);
        }
    }

    pub(super) fn ended(&mut self, place: &(ZoneName, Arch), outcome: CloudResult<()>) {
        self.launches.land(place);
        if let Err(error) = outcome {
            self.problems
                .set(Concern::Task(Task::Sweep), format!("a probe would not end: {}", error.with_fix()));
            self.sweeper.is_clear = false;
            self.agenda.no_later_than(Task::Sweep, self.clock.now());
        }
    }
}
