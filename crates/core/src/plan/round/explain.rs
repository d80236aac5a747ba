//! Working out the reason for each node.

use std::{cmp::Reverse, rc::Rc};

use super::{Round, shop::Choice, state::Launch};
use crate::plan::{PoolCause, PoolReason, TypeReason, ZoneCause, ZoneReason, index::TypeIndex};

impl Round<'_> {
    /// Why `chosen`, of all that suits the pod that the node is opened for.
    pub(super) fn why(&self, chosen: &Choice, all: &[Rc<Choice>], tied: bool) -> (PoolReason, ZoneReason) {
        (self.why_pool(chosen, all, tied), self.why_zone(chosen, all, tied))
    }

    fn why_pool(&self, chosen: &Choice, all: &[Rc<Choice>], tied: bool) -> PoolReason {
        let slot = &chosen.slot;
        let liking = |it: &Choice| (Reverse(it.preference), it.discouraged);
        let priority = |it: &Choice| Reverse(it.slot.menu.pool.priority);
        let rank = |it: &Choice| (liking(it), priority(it), it.special, !it.slot.is_spot());
        // A choice that could have launched was passed over only for the pod's own rules.
        let by_rules =
            |it: &Choice| tied && it.slot.cell == slot.cell && !self.buyable(it).is_clear() && !it.slot.short;
        let rivals = || all.iter().filter(|it| it.slot.pool != slot.pool);
        let because = match rivals().min_by_key(|it| (rank(it), it.slot.shelf.zone != slot.shelf.zone)) {
            None => PoolCause::OnlyMatch,
            Some(_) if rivals().any(|it| rank(it) < rank(chosen) && by_rules(it)) => PoolCause::PodRules,
            Some(rival) if rank(rival) < rank(chosen) => PoolCause::Fallback,
            Some(rival) if liking(rival) != liking(chosen) => PoolCause::PodPreference,
            Some(rival) if priority(rival) != priority(chosen) => PoolCause::Priority,
            Some(rival) if slot.is_spot() && !rival.slot.is_spot() => PoolCause::SpotFirst,
            Some(rival) if rival.slot.shelf.zone != slot.shelf.zone => PoolCause::ServesZone,
            Some(_) => PoolCause::Cheapest,
        };
        let mut better_spot = all.iter().filter(|it| it.slot.is_spot() && rank(it) < rank(chosen)).peekable();
        let spot_unavailable =
            !slot.is_spot() && better_spot.peek().is_some() && !better_spot.any(|it| by_rules(it));
        PoolReason { name: slot.menu.pool.name.clone(), because, spot_unavailable }
    }

    fn why_zone(&self, chosen: &Choice, all: &[Rc<Choice>], tied: bool) -> ZoneReason {
        let (levels, slot, cell) = (&self.world.levels, &chosen.slot, chosen.slot.cell);
        let as_good = |it: &Choice| {
            it.preference >= chosen.preference && it.slot.menu.pool.priority >= slot.menu.pool.priority
        };
        let because = match levels.needier(cell) {
            _ if all.iter().all(|it| it.slot.shelf.zone == slot.shelf.zone) => ZoneCause::OnlyMatch,
            None => ZoneCause::BelowShare,
            Some(_) if tied => ZoneCause::PodRules,
            Some(other) if all.iter().any(|it| it.slot.cell == other && as_good(it)) => {
                ZoneCause::InPlaceOf(levels.zone_name(other).clone())
            }
            Some(_) => ZoneCause::BestAllowed,
        };
        ZoneReason {
            name: slot.shelf.zone.clone(),
            because,
            zone_vcpus: levels.vcpus(cell),
            total_vcpus: levels.total(cell),
            share: levels.share(cell),
            weight: levels.weight(cell),
        }
    }

    pub(super) fn why_type(&self, launch: &Launch, fleet: &[TypeIndex]) -> TypeReason {
        let (snapshot, slot) = (self.world.snapshot, &launch.choice.slot);
        let (listed, price, costs) =
            (&slot.menu[launch.at], slot.shelf.prices[launch.at], slot.costs(snapshot));
        let outlook = slot.is_spot().then(|| snapshot.weights.offering(&slot.shelf.zone, &listed.it));
        let passed_over = launch.crowded.filter(|at| fleet.contains(at) && costs[*at] < costs[launch.at]);
        let quoted = snapshot.market.price(&slot.shelf.offering(&listed.it.name)).is_some();
        TypeReason {
            name: listed.it.name.clone(),
            price,
            modelled_price: snapshot.market.modelled || !quoted,
            work_per_vcpu: listed.work.measured.then_some(listed.work.per_vcpu),
            work_per_dollar: f64::from(listed.it.vcpus) * listed.work.per_vcpu / price.0,
            launch_chance: outlook.map(|it| it.launch_chance),
            reclaims_per_hour: outlook.map(|it| it.reclaim_rate),
            crowded: passed_over.map(|at| slot.menu[at].it.name.clone()),
            roomy: launch.roomy,
            special: launch.choice.special,
        }
    }
}
