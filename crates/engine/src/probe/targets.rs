//! Where a launch probe teaches most.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_config::profile::{across_families, oddness};
use spotlevel_core::{
    estimate::TYPES_FOR_SHORTAGE,
    model::{Arch, InstanceType, Offering, RiskCause, ZoneName, duration},
};

use super::{
    Context, LaunchProbe, Launcher, Measurements, PaidProbe,
    launch::{LaunchProbes, round_interval},
    paid::{DEPTH_INSTANCES, ProbeReason},
};

/// A zone where nodes run, or an architecture that the cluster does not use, is probed this many times less often.
const QUIET_FACTOR: u32 = 3;
/// Probes rotate among this many of a zone's likeliest types, besides those that real launches use.
const SHORTLIST: usize = 8;
/// How much more a result is worth for a type that real launches use.
const IN_USE_FACTOR: f64 = 2.0;
/// Depth probes cost at most this part of what the nodes that they watch do.
const DEPTH_PART_OF_NODES: f64 = 0.035;
/// The rest of the daily budget is left for the other probes.
const DEPTH_PART_OF_BUDGET: f64 = 0.8;
const DAY: Duration = Duration::from_secs(24 * 3600);

/// A zone that is due a probe. One with no reason is due only a depth probe.
type DueZone = (ZoneName, Arch, Option<ProbeReason>);

/// What launch probes are chosen from.
pub struct Targets<'a> {
    pub cx: &'a Context,
    pub launcher: Launcher<'a>,
    pub launches: &'a LaunchProbes,
    pub measurements: &'a Measurements,
}

impl Targets<'_> {
    /// Leaves out the zones of probes that are `waiting` or in progress.
    pub fn due<'a>(&self, waiting: impl Iterator<Item = &'a PaidProbe>) -> Vec<DueZone> {
        let settings = &self.cx.config.settings.probes.launch;
        if !settings.enabled || !self.launcher.allows_any() {
            return Vec::new();
        }
        let mut probing = self.launches.in_progress().to_vec();
        probing.extend(waiting.filter_map(|it| match it {
            PaidProbe::Launch(probe) => Some((probe.zone.clone(), probe.arch)),
            PaidProbe::Benchmark(_) => None,
        }));
        let open = self.cx.scope.candidates.keys().filter(|place @ (zone, _)| {
            !self.cx.activity.excluded_zones.contains(zone)
                && self.launcher.network.reaches(zone, settings.instances)
                && !probing.contains(place)
        });
        let (recheck, now) = (round_interval(self.cx), self.cx.now());
        let open = open.map(|(zone, arch)| (zone.clone(), *arch, self.reason(zone, *arch, recheck, now)));
        let has_nodes = |zone: &ZoneName, arch| self.live_offerings(arch).any(|(it, _)| it.zone == *zone);
        open.filter(|(zone, arch, reason)| reason.is_some() || has_nodes(zone, *arch)).collect()
    }

    /// The most pressing first, in case the budget runs out.
    pub fn choose(&self, due: Vec<DueZone>) -> Vec<LaunchProbe> {
        let (recheck, now) = (round_interval(self.cx), self.cx.now());
        let probes = due.into_iter().flat_map(|(zone, arch, reason)| {
            let depth = self.depth_probe(&zone, arch, now);
            // A depth probe shows as much of the zone, and a failure brings the other kind anyway.
            let reason = reason.filter(|reason| depth.is_none() || *reason == ProbeReason::Trouble);
            reason
                .and_then(|reason| self.presence_probe(&zone, arch, reason, recheck, now))
                .into_iter()
                .chain(depth)
        });
        probes.sorted_by_key(|probe| probe.reason).collect()
    }

    /// One probe for each zone and profile; or for each type, where the user listed the types.
    pub fn survey(&self) -> Vec<LaunchProbe> {
        let instances = self.cx.config.settings.probes.launch.instances;
        let mut probes = Vec::new();
        for ((zone, arch), candidates) in &self.cx.scope.candidates {
            let profiles = self.cx.scope.profiles.iter().filter(|profile| profile.arch == *arch);
            for profile in profiles
                .filter(|_| self.cx.gate.admits(zone) && self.launcher.network.reaches(zone, instances))
            {
                let names = profile.types.intersection(candidates);
                let names = names.filter(|name| self.can_probe(&Offering::spot(zone, name)));
                let types =
                    names.filter_map(|name| self.cx.market.catalogue.types.get(name)).map(AsRef::as_ref);
                let types = types.sorted_by_key(|it: &&InstanceType| (oddness(it), it.vcpus));
                let lists: Vec<Vec<_>> = if self.cx.config.profiles.is_empty() {
                    vec![across_families(types, TYPES_FOR_SHORTAGE + 1)]
                } else {
                    types.map(|it| vec![it]).collect()
                };
                for list in lists {
                    let names = list.into_iter().map(|it| it.name.clone()).collect();
                    probes.extend(LaunchProbe::new(zone, *arch, names, ProbeReason::Asked, self.cx));
                }
            }
        }
        probes
    }

    fn live_offerings(&self, arch: Arch) -> impl Iterator<Item = (&Offering, u32)> {
        let live = self.cx.activity.live_spot.iter().map(|(offering, nodes)| (offering, *nodes));
        live.filter(move |(offering, nodes)| {
            *nodes > 0 && self.cx.arch_of(&offering.instance_type) == Some(arch)
        })
    }

    fn reason(&self, zone: &ZoneName, arch: Arch, recheck: Duration, now: Timestamp) -> Option<ProbeReason> {
        let known = self.measurements.estimator().knowledge(zone, arch);
        let last_probe = self.launches.last_probed(zone, arch);
        // Rounds are `recheck` apart, and a result comes a little after its round.
        let is_older = |moment: Option<Timestamp>, age: Duration| {
            moment.is_none_or(|moment| duration::between(moment, now) + recheck / 2 >= age)
        };
        if known.in_doubt {
            return is_older(last_probe, recheck).then_some(ProbeReason::Trouble);
        }
        let wanted = self.cx.activity.wanted.contains(&(zone.clone(), arch));
        let has_nodes = self.live_offerings(arch).any(|(offering, _)| offering.zone == *zone);
        let is_unused =
            !wanted && !self.cx.activity.live_spot.is_empty() && self.live_offerings(arch).next().is_none();
        let interval = self.cx.config.settings.probes.launch.interval;
        let due_after = if has_nodes || is_unused { interval * QUIET_FACTOR } else { interval };
        is_older(known.last_result.max(last_probe), due_after).then_some(match known.last_result {
            None => ProbeReason::Unknown,
            Some(_) if wanted => ProbeReason::Wanted,
            Some(_) => ProbeReason::Stale,
        })
    }

    /// Goes down a list of types until one launches. Failures are free, so one round can show a shortage.
    fn presence_probe(
        &self,
        zone: &ZoneName,
        arch: Arch,
        reason: ProbeReason,
        recheck: Duration,
        now: Timestamp,
    ) -> Option<LaunchProbe> {
        let interval = self.cx.config.settings.probes.launch.interval;
        let worth = |it: &InstanceType| {
            let offering = Offering::spot(zone, &it.name);
            let outlook = self.measurements.forecasts().latest().offering(zone, it);
            let age = outlook.last_evidence.map_or(Duration::MAX, |at| duration::between(at, now));
            let is_down = self.measurements.estimator().is_down(&offering, arch);
            let is_live = self.cx.activity.live_spot.get(&offering).is_some_and(|nodes| *nodes > 0);
            let just_shown = if is_down || reason == ProbeReason::Trouble {
                age < recheck / 2
            } else {
                age < interval / 2
            };
            let use_factor =
                if self.measurements.counters().was_provisioned(&offering) { IN_USE_FACTOR } else { 1.0 };
            (!just_shown && (is_down || !is_live))
                .then(|| outlook.uncertainty * use_factor / self.cx.probe_cost(&offering).0.sqrt())
        };
        let ranked = self.shortlist(zone, arch).into_iter().filter_map(|it| Some((worth(it)?, it)));
        let ranked = ranked.sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, it)| it);
        let types = across_families(ranked, TYPES_FOR_SHORTAGE + 1).into_iter().map(|it| it.name.clone());
        LaunchProbe::new(zone, arch, types.collect(), reason, self.cx)
    }

    /// A running node shows that its offering exists, but not whether it is about to run dry.
    fn depth_probe(&self, zone: &ZoneName, arch: Arch, now: Timestamp) -> Option<LaunchProbe> {
        let (outlooks, stretch) =
            (&self.measurements.forecasts().latest().zone(zone, arch).types, self.depth_stretch());
        let at_stake =
            self.live_offerings(arch).filter(|(it, _)| it.zone == *zone).filter_map(|(offering, nodes)| {
                let outlook = outlooks.get(&offering.instance_type).copied().unwrap_or_default();
                let age = outlook.last_evidence.map_or(Duration::MAX / 2, |at| duration::between(at, now));
                // A probe can overrule a score, but not a reclaim or an earlier probe.
                let is_due = match outlook.at_risk.map(|risk| risk.cause) {
                    Some(RiskCause::Reclaim | RiskCause::Depth) => false,
                    _ => {
                        (age + round_interval(self.cx) / 2).div_duration_f64(self.depth_interval(nodes))
                            >= stretch
                    }
                };
                (is_due && self.can_probe(offering)).then_some((age.saturating_mul(nodes), offering))
            });
        let (_, offering) = at_stake.max()?;
        LaunchProbe::new(zone, arch, vec![offering.instance_type.clone()], ProbeReason::Depth, self.cx)
    }

    /// An instance of a probe is billed for a minute, so an offering with few nodes is probed less often.
    fn depth_interval(&self, nodes: u32) -> Duration {
        let minutes = f64::from(DEPTH_INSTANCES) / (DEPTH_PART_OF_NODES * f64::from(nodes.max(1)));
        self.cx.config.settings.probes.launch.interval.max(Duration::from_secs_f64(60.0 * minutes))
    }

    /// How many times longer the intervals must be for the budget to last the day.
    fn depth_stretch(&self) -> f64 {
        let watched = self.cx.activity.live_spot.iter().filter(|(_, nodes)| **nodes > 0);
        let daily = watched
            .map(|(it, nodes)| self.cx.probe_cost(it).0 * DAY.div_duration_f64(self.depth_interval(*nodes)));
        let daily = daily.sum::<f64>() * f64::from(ProbeReason::Depth.instances(self.cx));
        (daily / (DEPTH_PART_OF_BUDGET * self.cx.config.settings.probes.launch.daily_budget_usd.0)).max(1.0)
    }

    fn can_probe(&self, offering: &Offering) -> bool {
        self.launches.can_probe(offering, &self.launcher)
    }

    /// The types that the next real launch here is likeliest to ask for.
    fn shortlist(&self, zone: &ZoneName, arch: Arch) -> Vec<&InstanceType> {
        let names = self.cx.scope.candidates.get(&(zone.clone(), arch)).into_iter().flatten();
        let types = names.filter_map(|name| self.cx.market.catalogue.types.get(name)).map(AsRef::as_ref);
        let (used, unused): (Vec<&InstanceType>, Vec<_>) = types
            .filter(|it: &&InstanceType| self.can_probe(&Offering::spot(zone, &it.name)))
            .partition(|it| self.measurements.counters().was_provisioned(&Offering::spot(zone, &it.name)));
        let nano_usd_per_vcpu = |it: &InstanceType| {
            (self.cx.probe_cost(&Offering::spot(zone, &it.name)).0 * 1e9 / f64::from(it.vcpus.max(1))) as u64
        };
        let likeliest =
            unused.into_iter().sorted_by_cached_key(|it| (oddness(it), nano_usd_per_vcpu(it), it.vcpus));
        used.into_iter().chain(across_families(likeliest, SHORTLIST)).collect()
    }
}
