//! Which offering to benchmark next.

use std::collections::BTreeSet;

use spotlevel_config::Binary;
use spotlevel_core::model::{ImageFamily, InstanceType, Offering, TypeName, distance_from_compared_size};

use super::holds::Holds;
use crate::probe::{Context, Launcher, Measurements};

/// A family with no size this small is too dear to measure unasked.
const MOST_VCPUS: u32 = 16;

/// Unmeasured families go before stale ones, and those in use first. Then the cheapest, as planning tries them.
pub fn next(holds: &Holds, launcher: &Launcher, measurements: &Measurements) -> Option<Offering> {
    let (cx, now) = (launcher.cx, launcher.cx.now());
    let due = families_due(measurements, cx);
    let in_use: BTreeSet<_> = cx.activity.live_spot.keys().map(|it| it.instance_type.family()).collect();
    let zones: BTreeSet<_> = cx.scope.candidates.keys().map(|(zone, _)| zone).collect();
    // Any size will do, also one that no pool allows.
    let types = cx.market.catalogue.types.values().filter(|it| due.contains(it.name.family()));
    let types = types.filter(|it| is_worth_running(it) && holds.allow_type(it, now));
    let offerings = types.flat_map(|it| zones.iter().map(move |zone| (it, Offering::spot(zone, &it.name))));
    let ranked =
        offerings.filter(|(_, offering)| can_run(offering, holds, launcher)).map(|(it, offering)| {
            let order = (
                measurements.performance().has_measured(&it.name),
                !in_use.contains(it.name.family()),
                distance_from_compared_size(it.vcpus),
            );
            (order, cx.hourly_bound(&offering).0, offering)
        });
    ranked.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|(_, _, offering)| offering)
}

/// Those that the pools may use, and that neither the config nor a fresh result describes.
fn families_due<'a>(measurements: &Measurements, cx: &'a Context) -> BTreeSet<&'a str> {
    let refresh_after = cx.config.settings.probes.benchmark.refresh_after;
    let types = cx.scope.candidates.values().flatten();
    let mut families: BTreeSet<_> =
        types.filter(|name| !cx.config.performance.has_measured(name)).map(|name| name.family()).collect();
    families.retain(|family| !measurements.benchmarks().is_fresh(family, refresh_after, cx.now()));
    families
}

/// Whether a run on this very type would be used, and would say something new.
pub fn is_due(name: &TypeName, measurements: &Measurements, cx: &Context) -> bool {
    let (given, refresh_after) = (&cx.config.performance, cx.config.settings.probes.benchmark.refresh_after);
    cx.market.catalogue.types.get(name).is_some_and(|it| is_worth_running(it))
        && !given.is_imported()
        && !given.has_measured(name)
        && !measurements.benchmarks().is_fresh(name.family(), refresh_after, cx.now())
}

pub fn can_run(offering: &Offering, holds: &Holds, launcher: &Launcher) -> bool {
    let cx = launcher.cx;
    let Offering { zone, instance_type, .. } = offering;
    binary_for(instance_type, cx).is_some()
        && launcher.allows(instance_type)
        && cx.market.catalogue.offers(zone, instance_type)
        && launcher.network.reaches(zone, 1)
        && !cx.activity.excluded_zones.contains(zone)
        && holds.allow_offering(offering, cx.now())
}

/// The sizes that a probe may take, so that their prices are known though no pool allows them.
pub fn types_to_price(cx: &Context) -> impl Iterator<Item = &TypeName> {
    let families: BTreeSet<_> = cx.scope.candidates.values().flatten().map(TypeName::family).collect();
    let types = cx.market.catalogue.types.values().filter(|it| is_worth_running(it)).map(|it| &it.name);
    types.filter(move |name| families.contains(name.family()) && binary_for(name, cx).is_some())
}

pub fn binary_for<'a>(instance_type: &TypeName, cx: &'a Context) -> Option<&'a Binary> {
    let settings = &cx.config.settings.probes.benchmark;
    settings.binaries.get(&cx.arch_of(instance_type)?).filter(|_| settings.enabled)
}

/// A short run on a burstable type would measure only its burst.
fn is_worth_running(it: &InstanceType) -> bool {
    it.supports_spot
        && it.is_ordinary()
        && !it.burstable
        && it.vcpus <= MOST_VCPUS
        && ImageFamily::Al2023.boots_on(it)
}
