//! Fills in the [`CapacityReport`].

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use jiff::Timestamp;
use spotlevel_core::model::{
    Arch, CapacityType, Offering, TypeName, TypeSubset, UsdPerHour, WorkMix, ZoneName,
};

use super::{
    AtRiskRow, CapacityReport, Context, Forecast, HardwareRow, Measurements, OfferingRow, ProbeKind,
    ProfileRow, WeightRow, budget::Spending, counters::LaunchCounts, launch::LaunchProbes,
    problems::Problems, score::ScoreProbes, sweep::Sweeper,
};

/// What a report is made from.
pub struct Reporter<'a> {
    pub cx: &'a Context,
    pub measurements: &'a Measurements,
    pub scores: &'a ScoreProbes,
    pub launches: &'a LaunchProbes,
    pub sweeper: &'a Sweeper,
    pub last_success: &'a BTreeMap<ProbeKind, Timestamp>,
    pub problems: &'a Problems,
}

impl Reporter<'_> {
    /// The spending is not known unless the state `was_read`.
    pub fn report(&self, spending: Spending, was_read: bool) -> CapacityReport {
        let (now, settings) = (self.cx.now(), &self.cx.config.settings);
        let daily_budget = settings.probes.costs_money().then_some(settings.probes.launch.daily_budget_usd);
        let (counted, omitted) = self.measurements.counters().oldest(settings.metrics.max_offerings);
        let in_use = counted.iter().map(|(offering, _)| *offering).chain(self.cx.activity.live_spot.keys());
        let types: BTreeSet<_> = in_use
            .map(|offering| &offering.instance_type)
            .chain(self.measurements.benchmarks().types())
            .collect();
        CapacityReport {
            zones: self.profile_rows(self.cx.scope.candidates.keys(), now),
            weights: self.weight_rows(),
            other_zones: BTreeMap::new(),
            offerings: counted
                .iter()
                .filter_map(|(offering, counts)| self.offering_row(offering, counts))
                .collect(),
            offerings_omitted: omitted as u64,
            at_risk: self.at_risk_rows(),
            recent_probes: self.launches.recent(),
            spent_today: was_read.then_some(spending.spent),
            spend_estimated: spending.is_estimate || self.sweeper.has_unchecked_charge(),
            overdue_probes: self.sweeper.overdue(),
            daily_budget,
            budget_exhausted: daily_budget.is_some() && spending.is_exhausted,
            last_success: self.last_success.clone(),
            launch_latency: self.launches.latency(),
            hardware: types
                .into_iter()
                .take(settings.metrics.max_offerings)
                .filter_map(|name| self.hardware_row(name))
                .collect(),
            problems: self.cx.scope.problems.iter().chain(self.problems.messages()).cloned().collect(),
        }
    }

    pub fn profile_rows<'p>(
        &self,
        places: impl Iterator<Item = &'p (ZoneName, Arch)>,
        now: Timestamp,
    ) -> Vec<ProfileRow> {
        let catalogue = &self.cx.market.catalogue;
        let mut rows = Vec::new();
        for (zone, arch) in places {
            let Some(zone) = catalogue.zones.get(zone) else { continue };
            for profile in self.cx.scope.profiles.iter().filter(|profile| profile.arch == *arch) {
                let (score, score_state) = self.scores.of(&profile.name, &zone.id, now);
                let per_vcpu = profile.types.iter().filter_map(|name| {
                    let price = self.cx.market.price(&Offering::spot(&zone.name, name))?;
                    Some(price.0 / f64::from(catalogue.types.get(name)?.vcpus.max(1)))
                });
                rows.push(ProfileRow {
                    zone: zone.name.clone(),
                    zone_id: zone.id.clone(),
                    arch: *arch,
                    profile: profile.name.clone(),
                    score,
                    score_state,
                    weight: self
                        .measurements
                        .forecasts()
                        .latest()
                        .zone(&zone.name, *arch)
                        .of(&TypeSubset::Profile(profile.name.clone()))
                        .weight,
                    price_per_vcpu: per_vcpu.reduce(f64::min).map(UsdPerHour),
                });
            }
        }
        rows
    }

    fn weight_rows(&self) -> Vec<WeightRow> {
        let rows = self.cx.scope.candidates.keys().filter_map(|place @ (zone, arch)| {
            let (outlook, interruptions) = (
                self.measurements.forecasts().latest().zone(zone, *arch),
                self.measurements.counters().interruptions(place),
            );
            let groups = outlook.subsets.iter().filter_map(|(subset, it)| match subset {
                TypeSubset::Group(group) => Some((group.clone(), it.weight)),
                TypeSubset::Profile(_) => None,
            });
            Some(WeightRow {
                zone: zone.clone(),
                zone_id: self.cx.market.catalogue.zones.get(zone)?.id.clone(),
                arch: *arch,
                weight: outlook.weight,
                grounds: outlook.grounds,
                short: outlook.short,
                short_since: outlook.short_since,
                groups: groups.collect(),
                history: self.measurements.forecasts().history(place),
                reclaims: interruptions.reclaims,
                rebalance_advisories: interruptions.advisories,
            })
        });
        rows.collect()
    }

    fn at_risk_rows(&self) -> Vec<AtRiskRow> {
        let mut rows = Vec::new();
        for ((zone, arch), outlook) in &self.measurements.forecasts().latest().zones {
            rows.extend(outlook.types.iter().filter_map(|(name, it)| {
                let risk = it.at_risk?;
                let nodes = self.cx.activity.live_spot.get(&Offering::spot(zone, name)).copied().unwrap_or(0);
                Some(AtRiskRow { zone: zone.clone(), arch: *arch, instance_type: name.clone(), nodes, risk })
            }));
        }
        rows.sort_by_key(|row| Reverse(row.nodes));
        rows.truncate(self.cx.config.settings.metrics.max_offerings);
        rows
    }

    fn offering_row(&self, offering: &Offering, counts: &LaunchCounts) -> Option<OfferingRow> {
        let instance_type = self.cx.market.catalogue.types.get(&offering.instance_type)?;
        let outlook = self.measurements.forecasts().latest().offering(&offering.zone, instance_type);
        Some(OfferingRow {
            offering: offering.clone(),
            arch: instance_type.arch,
            price: self.cx.market.price(offering),
            forecast: (offering.capacity_type == CapacityType::Spot).then_some(Forecast {
                launch_chance: outlook.launch_chance,
                uncertainty: outlook.uncertainty,
                reclaims_per_node_hour: outlook.reclaim_rate,
                evidence: outlook.evidence,
                last_evidence: outlook.last_evidence,
            }),
            attempts: counts.attempts.clone(),
            failures: counts.failures.clone(),
        })
    }

    pub fn hardware_row(&self, name: &TypeName) -> Option<HardwareRow> {
        let instance_type = self.cx.market.catalogue.types.get(name)?;
        let rate = self.measurements.performance().of(instance_type, &WorkMix::default());
        let prices = self.cx.market.spot.values().filter_map(|prices| prices.get(name)).map(|price| price.0);
        let cheapest = prices.filter(|price| *price > 0.0).reduce(f64::min);
        Some(HardwareRow {
            instance_type: name.clone(),
            arch: instance_type.arch,
            work_per_vcpu: rate.per_vcpu,
            measured: rate.measured,
            work_per_usd: cheapest.map(|price| rate.per_vcpu * f64::from(instance_type.vcpus) / price),
        })
    }
}
