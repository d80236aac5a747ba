//! Working out the reason for each node.

use std::{cmp::Reverse, rc::Rc};

use super::{Round, options::LaunchOption, state::Launch};
use crate::plan::{PoolCause, PoolReason, TypeReason, ZoneCause, ZoneReason, index::TypeIndex};

impl Round<'_> {
    /// Why `chosen`, of all that suits the pod that the node is opened for.
    pub fn why_pool(&self, chosen: &LaunchOption, all: &[Rc<LaunchOption>], has_rules: bool) -> PoolReason {
        let target = &chosen.target;
        let preference_rank = |it: &LaunchOption| (Reverse(it.preference), it.discouraged);
        let priority = |it: &LaunchOption| Reverse(it.target.pool().priority);
        let rank = |it: &LaunchOption| (preference_rank(it), priority(it), it.special, !it.target.is_spot());
        // An option that could have launched was passed over only for the pod's own rules.
        let by_rules = |it: &LaunchOption| {
            has_rules && it.target.zone == target.zone && !self.launchable(it).is_clear() && !it.target.short
        };
        let rivals = || all.iter().filter(|it| it.target.pool != target.pool);
        let elsewhere = |it: &LaunchOption| it.target.supply.zone != target.supply.zone;
        let because = match rivals().min_by_key(|it| (rank(it), elsewhere(it))) {
            None => PoolCause::OnlyMatch,
            Some(_) if rivals().any(|it| rank(it) < rank(chosen) && by_rules(it)) => PoolCause::PodRules,
            Some(rival) if rank(rival) < rank(chosen) => PoolCause::Fallback,
            Some(rival) if preference_rank(rival) != preference_rank(chosen) => PoolCause::PodPreference,
            Some(rival) if priority(rival) != priority(chosen) => PoolCause::Priority,
            Some(rival) if target.is_spot() && !rival.target.is_spot() => PoolCause::SpotFirst,
            Some(rival) if elsewhere(rival) => PoolCause::ServesZone,
            Some(_) => PoolCause::Cheapest,
        };
        let mut better = all.iter().filter(|it| it.target.is_spot() && rank(it) < rank(chosen)).peekable();
        let spot_unavailable = !target.is_spot() && better.peek().is_some() && !better.any(|it| by_rules(it));
        PoolReason { name: target.pool().name.clone(), because, spot_unavailable, spot_costs_more: false }
    }

    pub fn why_zone(&self, chosen: &LaunchOption, all: &[Rc<LaunchOption>], has_rules: bool) -> ZoneReason {
        let (loads, target, zone) = (&self.model.loads, &chosen.target, chosen.target.zone);
        let as_good = |it: &LaunchOption| {
            it.preference >= chosen.preference && it.target.pool().priority >= target.pool().priority
        };
        let because = match loads.needier(zone) {
            _ if all.iter().all(|it| it.target.supply.zone == target.supply.zone) => ZoneCause::OnlyMatch,
            None => ZoneCause::BelowShare,
            Some(_) if has_rules => ZoneCause::PodRules,
            Some(other) if all.iter().any(|it| it.target.zone == other && as_good(it)) => {
                ZoneCause::InPlaceOf(loads.zone_name(other).clone())
            }
            Some(_) => ZoneCause::BestAllowed,
        };
        ZoneReason {
            name: target.supply.zone.clone(),
            because,
            zone_vcpus: loads.vcpus(zone),
            total_vcpus: loads.total(zone),
            share: loads.share(zone),
            weight: loads.weight(zone),
        }
    }

    pub(super) fn why_type(&self, launch: &Launch, fleet: &[TypeIndex]) -> TypeReason {
        let (snapshot, target) = (self.model.snapshot, &launch.option.target);
        let (pool_type, price, costs) =
            (&target.pool_types[launch.at], target.supply.prices[launch.at], target.costs(snapshot));
        let outlook =
            target.is_spot().then(|| snapshot.weights.offering(&target.supply.zone, &pool_type.info));
        let passed_over = launch.crowded.filter(|at| fleet.contains(at) && costs[*at] < costs[launch.at]);
        let quoted = snapshot.market.price(&target.supply.offering(&pool_type.info.name)).is_some();
        let mut offered = target.pool_types.none();
        offered.extend(fleet.iter().copied());
        TypeReason {
            short_of_min_values: target.pool_types.short_of_values(&offered).map(|(key, _)| key.to_owned()),
            name: pool_type.info.name.clone(),
            price,
            modelled_price: snapshot.market.modelled || !quoted,
            work_per_vcpu: pool_type.work.measured.then_some(pool_type.work.per_vcpu),
            work_per_dollar: f64::from(pool_type.info.vcpus) * pool_type.work.per_vcpu / price.0,
            speed_share: target.speed.share(),
            launch_chance: outlook.map(|it| it.launch_chance),
            reclaims_per_hour: outlook.map(|it| it.reclaim_rate),
            crowded: passed_over.map(|at| target.pool_types[at].info.name.clone()),
            roomy: launch.roomy,
            special: launch.option.special,
        }
    }
}
