//! Where a launch probe teaches most.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_config::profile::{across_families, oddness};
use spotlevel_core::{
    estimate::TYPES_FOR_SHORTAGE,
    model::{Arch, InstanceType, Offering, ZoneName, duration},
    named_enum,
};

use super::{Prober, launch::LaunchProbe};

/// A zone where nodes run, or an architecture that the cluster does not use, is probed this many times less often.
const QUIET_FACTOR: u32 = 3;
/// Probes rotate among this many of a zone's likeliest types, besides those that real launches use.
const SHORTLIST: usize = 8;
/// How much more a result is worth for a type that real launches use.
const IN_USE_FACTOR: f64 = 2.0;

named_enum! {
    pub enum Motive {
        Trouble = "launches or nodes here have just failed",
        Unknown = "nothing is known of this zone",
        Wanted = "the next launch will want this zone",
        Stale = "what is known of this zone is getting old",
        Depth = "nodes run on this offering, and its depth is unknown",
        Asked = "asked for on the command line",
    }
}

impl Prober {
    /// The most pressing first, in case the budget runs out.
    pub(super) fn choose_probes(&mut self, recheck: Duration, now: Timestamp) -> Vec<LaunchProbe> {
        let instances = self.config.settings.probes.launch.instances;
        let open = self.scope.candidates.keys().filter(|(zone, arch)| {
            !self.activity.excluded_zones.contains(zone)
                && self.network.reaches(zone, instances)
                && !self.is_probing(zone, *arch)
        });
        let open = open.map(|(zone, arch)| (zone.clone(), *arch, self.motive(zone, *arch, recheck, now)));
        let due = open.filter(|(_, _, motive)| motive.is_some() || instances > 1).collect_vec();
        if !due.is_empty() {
            self.refresh_forecast();
        }
        let probes = due.into_iter().flat_map(|(zone, arch, motive)| {
            let presence = motive.and_then(|motive| self.presence_probe(&zone, arch, motive, recheck, now));
            presence.into_iter().chain(self.depth_probe(&zone, arch, now))
        });
        probes.sorted_by_key(|probe| probe.motive).collect()
    }

    fn live_offerings(&self, arch: Arch) -> impl Iterator<Item = (&Offering, u32)> {
        let live = self.activity.live_spot.iter().map(|(offering, nodes)| (offering, *nodes));
        live.filter(move |(offering, nodes)| {
            *nodes > 0 && self.arch_of(&offering.instance_type) == Some(arch)
        })
    }

    fn motive(&self, zone: &ZoneName, arch: Arch, recheck: Duration, now: Timestamp) -> Option<Motive> {
        let known = self.learned.evidence.knowledge(zone, arch);
        let last_probe = self.launches.last_probed.get(&(zone.clone(), arch)).copied();
        // Rounds are `recheck` apart, and a result comes a little after its round.
        let is_older = |moment: Option<Timestamp>, age: Duration| {
            moment.is_none_or(|moment| duration::between(moment, now) + recheck / 2 >= age)
        };
        if known.in_doubt {
            return is_older(last_probe, recheck).then_some(Motive::Trouble);
        }
        let wanted = self.activity.wanted.contains(&(zone.clone(), arch));
        let has_nodes = self.live_offerings(arch).any(|(offering, _)| offering.zone == *zone);
        let is_unused =
            !wanted && !self.activity.live_spot.is_empty() && self.live_offerings(arch).next().is_none();
        let interval = self.config.settings.probes.launch.interval;
        let due_after = if has_nodes || is_unused { interval * QUIET_FACTOR } else { interval };
        is_older(known.last_result.max(last_probe), due_after).then_some(match known.last_result {
            None => Motive::Unknown,
            Some(_) if wanted => Motive::Wanted,
            Some(_) => Motive::Stale,
        })
    }

    /// Goes down a list of types until one launches. Failures are free, so one round can show a shortage.
    fn presence_probe(
        &self,
        zone: &ZoneName,
        arch: Arch,
        motive: Motive,
        recheck: Duration,
        now: Timestamp,
    ) -> Option<LaunchProbe> {
        let interval = self.config.settings.probes.launch.interval;
        let worth = |it: &InstanceType| {
            let offering = Offering::spot(zone, &it.name);
            let outlook = self.forecast.latest.offering(zone, it);
            let age = outlook.last_evidence.map_or(Duration::MAX, |at| duration::between(at, now));
            let is_down = self.learned.evidence.is_down(&offering, arch);
            let is_live = self.activity.live_spot.get(&offering).is_some_and(|nodes| *nodes > 0);
            let just_shown =
                if is_down || motive == Motive::Trouble { age < recheck / 2 } else { age < interval / 2 };
            let use_factor = if self.counters.was_provisioned(&offering) { IN_USE_FACTOR } else { 1.0 };
            (!just_shown && (is_down || !is_live))
                .then(|| outlook.uncertainty * use_factor / self.probe_cost(&offering).0.sqrt())
        };
        let ranked = self.shortlist(zone, arch).into_iter().filter_map(|it| Some((worth(it)?, it)));
        let ranked = ranked.sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, it)| it);
        let types = across_families(ranked, TYPES_FOR_SHORTAGE + 1).into_iter().map(|it| it.name.clone());
        self.launch_probe(zone, arch, types.collect(), motive)
    }

    /// A running node shows that its offering exists, but not whether it is about to run dry.
    fn depth_probe(&self, zone: &ZoneName, arch: Arch, now: Timestamp) -> Option<LaunchProbe> {
        let settings = &self.config.settings.probes.launch;
        if settings.instances == 1 {
            return None;
        }
        let outlooks = &self.forecast.latest.zone(zone, arch).types;
        let at_stake = self.live_offerings(arch).filter_map(|(offering, nodes)| {
            let last = outlooks.get(&offering.instance_type).and_then(|it| it.last_evidence);
            let age = last.map_or(Duration::MAX, |at| duration::between(at, now));
            let is_due = offering.zone == *zone && age >= settings.interval && self.can_probe(offering);
            is_due.then_some((age.saturating_mul(nodes), offering))
        });
        let (_, offering) = at_stake.max()?;
        self.launch_probe(zone, arch, vec![offering.instance_type.clone()], Motive::Depth)
    }

    pub(super) fn can_probe(&self, offering: &Offering) -> bool {
        self.may_spend(&offering.instance_type) && !self.launches.unsupported.contains(offering)
    }

    /// The types that the next real launch here is likeliest to ask for.
    fn shortlist(&self, zone: &ZoneName, arch: Arch) -> Vec<&InstanceType> {
        let names = self.scope.candidates.get(&(zone.clone(), arch)).into_iter().flatten();
        let types = names.filter_map(|name| self.market.catalogue.types.get(name)).map(AsRef::as_ref);
        let (used, unused): (Vec<&InstanceType>, Vec<_>) = types
            .filter(|it: &&InstanceType| self.can_probe(&Offering::spot(zone, &it.name)))
            .partition(|it| self.counters.was_provisioned(&Offering::spot(zone, &it.name)));
        let nano_usd_per_vcpu = |it: &InstanceType| {
            (self.probe_cost(&Offering::spot(zone, &it.name)).0 * 1e9 / f64::from(it.vcpus.max(1))) as u64
        };
        let likeliest =
            unused.into_iter().sorted_by_cached_key(|it| (oddness(it), nano_usd_per_vcpu(it), it.vcpus));
        used.into_iter().chain(across_families(likeliest, SHORTLIST)).collect()
    }
}
