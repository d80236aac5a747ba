//! Which offering to benchmark next.

use std::collections::BTreeSet;

use jiff::Timestamp;
use spotlevel_core::model::{InstanceType, Offering, TypeName, distance_from_compared_size};

use super::Prober;

/// A family with no size this small is too dear to measure unasked.
const MOST_VCPUS: u32 = 16;

impl Prober {
    /// Unmeasured families go before stale ones, and those in use first. Then the cheapest, as planning tries them.
    pub(super) fn next_benchmark(&self, now: Timestamp) -> Option<Offering> {
        let due = self.families_due(now);
        let in_use: BTreeSet<_> =
            self.activity.live_spot.keys().map(|it| it.instance_type.family()).collect();
        let zones: BTreeSet<_> = self.scope.candidates.keys().map(|(zone, _)| zone).collect();
        // Any size will do, also one that no pool allows.
        let types = self.market.catalogue.types.values().filter(|it| due.contains(it.name.family()));
        let types = types.filter(|it| is_worth_running(it) && self.benchmarks.holds.allow_type(it, now));
        let offerings =
            types.flat_map(|it| zones.iter().map(move |zone| (it, Offering::spot(zone, &it.name))));
        let ranked =
            offerings.filter(|(_, offering)| self.can_benchmark(offering, now)).map(|(it, offering)| {
                let order = (
                    self.performance.has_measured(&it.name),
                    !in_use.contains(it.name.family()),
                    distance_from_compared_size(it.vcpus),
                );
                (order, self.hourly_bound(&offering).0, offering)
            });
        ranked.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|(_, _, offering)| offering)
    }

    /// The sizes that a probe may take, so that their prices are known though no pool allows them.
    pub(in crate::probe) fn benchmark_types(&self) -> impl Iterator<Item = &TypeName> {
        let families: BTreeSet<_> = self.scope.candidates.values().flatten().map(TypeName::family).collect();
        let types = self.market.catalogue.types.values().filter(|it| is_worth_running(it)).map(|it| &it.name);
        types.filter(move |name| families.contains(name.family()) && self.binary_for(name).is_some())
    }

    /// Those that the pools may use, and that neither the config nor a fresh result describes.
    fn families_due(&self, now: Timestamp) -> BTreeSet<&str> {
        let refresh_after = self.config.settings.probes.benchmark.refresh_after;
        let types = self.scope.candidates.values().flatten();
        let mut families: BTreeSet<_> = types
            .filter(|name| !self.config.performance.has_measured(name))
            .map(|name| name.family())
            .collect();
        families.retain(|family| !self.learned.benchmarks.is_fresh(family, refresh_after, now));
        families
    }

    pub(super) fn can_benchmark(&self, offering: &Offering, now: Timestamp) -> bool {
        let Offering { zone, instance_type, .. } = offering;
        self.binary_for(instance_type).is_some()
            && self.may_spend(instance_type)
            && self.market.catalogue.offers(zone, instance_type)
            && self.network.reaches(zone, 1)
            && !self.activity.excluded_zones.contains(zone)
            && self.benchmarks.holds.allow_offering(offering, now)
    }
}

/// A short run on a burstable type would measure only its burst.
fn is_worth_running(it: &InstanceType) -> bool {
    it.supports_spot && it.is_ordinary() && !it.burstable && it.vcpus <= MOST_VCPUS
}
