//! Fills in the [`CapacityReport`].

use std::collections::BTreeSet;

use jiff::Timestamp;
use spotlevel_core::model::{CapacityType, Offering, TypeName, UsdPerHour, WorkMix};

use super::{
    CapacityReport, Forecast, HardwareRow, OfferingRow, Prober, ProfileRow, WeightRow, counters::LaunchCounts,
};

impl Prober {
    pub fn report(&mut self) -> CapacityReport {
        self.refresh_forecast();
        let (now, settings) = (self.clock.now(), &self.config.settings);
        let budget = settings.probes.launch.daily_budget_usd;
        let spent_today = self.learned.spend.spent(budget, now);
        let daily_budget = settings.probes.costs_money().then_some(budget);
        let (counted, omitted) = self.counters.oldest(settings.metrics.max_offerings);
        let in_use = counted.iter().map(|(offering, _)| *offering).chain(self.activity.live_spot.keys());
        let types: BTreeSet<_> =
            in_use.map(|offering| &offering.instance_type).chain(self.learned.benchmarks.types()).collect();
        CapacityReport {
            zones: self.profile_rows(now),
            weights: self.weight_rows(),
            offerings: counted
                .iter()
                .filter_map(|(offering, counts)| self.offering_row(offering, counts))
                .collect(),
            offerings_omitted: omitted as u64,
            recent_probes: self.launches.recent.iter().cloned().collect(),
            spent_today,
            daily_budget,
            budget_exhausted: daily_budget.is_some_and(|budget| {
                spent_today >= budget || spent_today.0 + self.spending.unaffordable.0 > budget.0
            }),
            last_success: self.last_success.clone(),
            launch_latency: self.launches.latency.summary(),
            hardware: types
                .into_iter()
                .take(settings.metrics.max_offerings)
                .filter_map(|name| self.hardware_row(name))
                .collect(),
            problems: self.scope.problems.iter().chain(self.problems.messages()).cloned().collect(),
        }
    }

    fn profile_rows(&self, now: Timestamp) -> Vec<ProfileRow> {
        let catalogue = &self.market.catalogue;
        let mut rows = Vec::new();
        for (zone, arch) in self.scope.candidates.keys() {
            let Some(zone) = catalogue.zones.get(zone) else { continue };
            for profile in self.scope.profiles.iter().filter(|profile| profile.arch == *arch) {
                let (score, score_state) = self.scores.of(&profile.name, &zone.id, now);
                let per_vcpu = profile.types.iter().filter_map(|name| {
                    let price = self.market.price(&Offering::spot(&zone.name, name))?;
                    Some(price.0 / f64::from(catalogue.types.get(name)?.vcpus.max(1)))
                });
                rows.push(ProfileRow {
                    zone: zone.name.clone(),
                    zone_id: zone.id.clone(),
                    arch: *arch,
                    profile: profile.name.clone(),
                    score,
                    score_state,
                    weight: self.forecast.latest.zone(&zone.name, *arch).weight,
                    price_per_vcpu: per_vcpu.reduce(f64::min).map(UsdPerHour),
                });
            }
        }
        rows
    }

    fn weight_rows(&self) -> Vec<WeightRow> {
        let rows = self.scope.candidates.keys().filter_map(|place @ (zone, arch)| {
            let (outlook, interruptions) =
                (self.forecast.latest.zone(zone, *arch), self.counters.interruptions(place));
            Some(WeightRow {
                zone: zone.clone(),
                zone_id: self.market.catalogue.zones.get(zone)?.id.clone(),
                arch: *arch,
                weight: outlook.weight,
                short: outlook.short,
                history: self.forecast.history.get(place).map(|it| it.clone().into()).unwrap_or_default(),
                reclaims: interruptions.reclaims,
                rebalance_advisories: interruptions.advisories,
            })
        });
        rows.collect()
    }

    fn offering_row(&self, offering: &Offering, counts: &LaunchCounts) -> Option<OfferingRow> {
        let instance_type = self.market.catalogue.types.get(&offering.instance_type)?;
        let outlook = self.forecast.latest.offering(&offering.zone, instance_type);
        Some(OfferingRow {
            offering: offering.clone(),
            arch: instance_type.arch,
            price: self.market.price(offering),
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

    pub(super) fn hardware_row(&self, name: &TypeName) -> Option<HardwareRow> {
        let instance_type = self.market.catalogue.types.get(name)?;
        let rate = self.performance.of(instance_type, &WorkMix::default());
        let prices = self.market.spot.values().filter_map(|prices| prices.get(name)).map(|price| price.0);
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
