//! The decision on one claim.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{
    Narrowing, Outcome, Steering, Verdict,
    options::{ClaimOptions, ZoneOption},
};
use crate::{
    model::{CapacityType, NodeClaim, Operator, ZoneName, labels},
    plan::{BalanceMode, ZoneCause, ZoneReason, moves::Imbalance, zone_need::ZoneNeed},
};

const RESERVED: &str = "reserved";
const RESERVATION_ID: &str = "karpenter.k8s.aws/capacity-reservation-id";
/// A fleet with one type has nothing to fall back on.
const LEAST_TYPES_LEFT: usize = 2;
/// Less than the provisioner pays, since Karpenter's fleets already pass over offerings that are nearly empty.
const MOST_PAID_FOR_SAFETY: f64 = 1.15;

impl Steering {
    /// Counts nothing. The caller passes the verdict's load to [`Self::count`] unless the request is a dry run.
    pub fn decide(&self, claim: &NodeClaim) -> Verdict {
        if is_for_a_reservation(claim) {
            return Outcome::Reserved.into();
        }
        let Some(pool) = self.pools.get(&claim.pool) else { return Outcome::Unknown.into() };
        let excluded = pool.excluded_zones_of(claim);
        let Some(options) = pool.for_claim(claim) else {
            return if excluded.is_empty() { Outcome::Unknown } else { Outcome::Excluded }.into();
        };
        let load = options.certain_load().filter(|_| excluded.is_empty());
        let unchanged = |outcome| Verdict { outcome, narrowing: None, load: load.clone() };
        let zones = options.zones().count();
        let least_zones = least_values(claim, labels::ZONE).max(least_values(claim, labels::ZONE_ID));
        match () {
            () if !pool.is_selected => unchanged(Outcome::NotSelected),
            () if pool.is_paused => unchanged(Outcome::Paused),
            () if zones == 1 && excluded.is_empty() => unchanged(Outcome::OneZone),
            () if zones < least_zones || zones == least_zones && excluded.is_empty() => {
                unchanged(Outcome::MinValues)
            }
            () => match self.pin(claim, &options, least_zones) {
                Ok(verdict) => verdict,
                Err(outcome) if excluded.is_empty() => unchanged(outcome),
                Err(_) => keep_out_of(&excluded, &options),
            },
        }
    }

    fn pin(&self, claim: &NodeClaim, options: &ClaimOptions<'_>, zones: usize) -> Result<Verdict, Outcome> {
        let imbalance = Imbalance::find(&self.balances, options.pool.group(), options.arch);
        let mut usable = self.usable(options);
        if usable.len() < zones {
            return Err(Outcome::NoCapacity);
        }
        usable.retain(|option| option.meets_min_values(&option.types, claim));
        let need = |option: &ZoneOption<'_>| ZoneNeed {
            deficit: -imbalance.fullness(option.zone()),
            waits: false,
            weight: self.weights.group(option.zone(), options.arch, options.pool.group()).weight,
        };
        let price = |option: &ZoneOption<'_>| option.cheapest(options.arch).map_or(0.0, |(_, price)| price.0);
        usable.sort_by(|one, other| {
            need(one).order(need(other)).then_with(|| price(one).total_cmp(&price(other)))
        });
        let chosen = usable.get(..zones).ok_or(Outcome::MinValues)?;
        let best = chosen[0];

        let mut narrowing = Narrowing {
            values: vec![(labels::ZONE, chosen.iter().map(|option| option.zone().to_string()).collect())],
            reason: self.why_zone(options, best.zone(), &imbalance).to_string(),
        };
        if zones > 1 {
            let others = chosen[1..].iter().map(|option| option.zone()).join(", ");
            narrowing.reason += &format!("; {others} must stay too, for minValues");
        }
        self.narrow_capacity_types(claim, options, best, &mut narrowing)?;
        if zones == 1 {
            self.drop_types_at_risk(claim, options, best, &mut narrowing);
        }
        Ok(Verdict { outcome: Outcome::Steered, narrowing: Some(narrowing), load: options.load_in(best) })
    }

    /// At most one option for each zone. Only `strict` mode takes on-demand where the claim allows Spot.
    fn usable<'o>(&self, options: &'o ClaimOptions<'o>) -> Vec<&'o ZoneOption<'o>> {
        let first = options.first_capacity_type();
        let usable = options.all.iter().filter(|option| {
            (option.capacity_type() == first || self.mode == BalanceMode::Strict)
                && self.delivers(options.pool, option.zone(), options.arch, option.capacity_type())
                && option.cheapest(options.arch).is_some()
        });
        let spot_first =
            usable.sorted_by_key(|it| (it.zone().clone(), it.capacity_type() != CapacityType::Spot));
        spot_first.dedup_by(|one, other| one.zone() == other.zone()).collect()
    }

    /// A claim that is tied to one zone would fall back on on-demand there, although another zone has Spot.
    fn narrow_capacity_types(
        &self,
        claim: &NodeClaim,
        options: &ClaimOptions<'_>,
        chosen: &ZoneOption<'_>,
        narrowing: &mut Narrowing,
    ) -> Result<(), Outcome> {
        let (kept, why) = match (chosen.capacity_type(), self.mode) {
            (CapacityType::Spot, BalanceMode::Strict) => return Ok(()),
            (CapacityType::Spot, _) => {
                (CapacityType::Spot, "Spot only, since other zones may have it if this has none")
            }
            // The claim allows Spot and none is known, but EC2 may know better.
            (CapacityType::OnDemand, BalanceMode::BestEffort | BalanceMode::Weighted)
                if options.capacity_types.contains(&CapacityType::Spot) =>
            {
                return Err(Outcome::NoCapacity);
            }
            (CapacityType::OnDemand, _) => (CapacityType::OnDemand, "on-demand, since the zone has no Spot"),
        };
        if options.capacity_types == [kept] {
            return Ok(());
        }
        let mut values = BTreeSet::from([kept.to_string()]);
        let named = claim.requirements_on(labels::CAPACITY_TYPE).next().is_some();
        values.extend((named && claim.allows(labels::CAPACITY_TYPE, RESERVED)).then(|| RESERVED.to_owned()));
        if least_values(claim, labels::CAPACITY_TYPE) > 1 {
            return Err(Outcome::MinValues);
        }
        narrowing.values.push((labels::CAPACITY_TYPE, values));
        narrowing.reason += &format!("; {why}");
        Ok(())
    }

    fn drop_types_at_risk(
        &self,
        claim: &NodeClaim,
        options: &ClaimOptions<'_>,
        chosen: &ZoneOption<'_>,
        narrowing: &mut Narrowing,
    ) {
        let listed = claim.requirements_on(labels::INSTANCE_TYPE).find_map(|it| match &it.operator {
            Operator::In(names) => Some(names),
            _ => None,
        });
        let Some(listed) = listed.filter(|_| chosen.capacity_type() == CapacityType::Spot) else { return };
        let pool_types = &chosen.supply.pool_types;
        let outlooks = self.weights.zone(chosen.zone(), options.arch).types.iter();
        let at_risk = outlooks.filter(|(_, outlook)| outlook.at_risk.is_some());
        let at_risk = at_risk.filter_map(|(name, _)| Some((name.as_str(), pool_types.position(name)?)));
        let at_risk = at_risk.filter(|(_, at)| chosen.types.contains(*at)).collect_vec();
        if at_risk.is_empty() {
            return;
        }
        let mut safe = chosen.types.clone();
        at_risk.iter().for_each(|(_, at)| safe.remove(at.0));
        let prices = chosen.cheapest_of(&safe, options.arch).zip(chosen.cheapest(options.arch));
        let is_worth_it = prices.is_some_and(|((_, safe), (_, any))| safe.0 <= MOST_PAID_FOR_SAFETY * any.0);
        let leaves_enough = safe.count_ones(..) >= LEAST_TYPES_LEFT && chosen.meets_min_values(&safe, claim);
        if is_worth_it && leaves_enough {
            let left = listed.iter().filter(|name| {
                at_risk.iter().all(|(risky, _)| risky != name) && claim.allows(labels::INSTANCE_TYPE, name)
            });
            narrowing.values.push((labels::INSTANCE_TYPE, left.cloned().collect()));
            let names = at_risk.iter().map(|(name, _)| name).join(", ");
            narrowing.reason += &format!("; without {names}, which may soon be reclaimed");
        }
    }

    fn why_zone(&self, options: &ClaimOptions<'_>, zone: &ZoneName, imbalance: &Imbalance) -> ZoneReason {
        let (group, arch) = (options.pool.group(), options.arch);
        let needier = imbalance.excess.keys().filter(|it| imbalance.fullness(it) < imbalance.fullness(zone));
        let because = match needier.min_by(|a, b| imbalance.fullness(a).total_cmp(&imbalance.fullness(b))) {
            None => ZoneCause::BelowShare,
            Some(other) if options.zones().contains(other) => ZoneCause::InPlaceOf(other.clone()),
            Some(_) => ZoneCause::BestAllowed,
        };
        let balance = self.balances.iter().find(|it| it.group == *group && it.arch == arch);
        let load = balance.and_then(|it| it.zones.get(zone)).cloned().unwrap_or_default();
        ZoneReason {
            name: zone.clone(),
            because,
            zone_vcpus: load.other_vcpus,
            total_vcpus: imbalance.total as u32,
            share: load.share,
            weight: self.weights.group(zone, arch, group).weight,
        }
    }
}

/// For a claim that cannot be tied to one zone. EC2 chooses among the rest.
fn keep_out_of(excluded: &[&ZoneName], options: &ClaimOptions<'_>) -> Verdict {
    let narrowing = Narrowing {
        values: vec![(labels::ZONE, options.zones().map(ToString::to_string).collect())],
        reason: format!("any zone but {}, which is excluded", excluded.iter().join(" or ")),
    };
    Verdict { outcome: Outcome::Steered, narrowing: Some(narrowing), load: options.certain_load() }
}

fn least_values(claim: &NodeClaim, key: &str) -> usize {
    claim.min_values.get(key).copied().unwrap_or(1).max(1)
}

/// Karpenter narrows a claim to the reservations that it has set aside for it.
fn is_for_a_reservation(claim: &NodeClaim) -> bool {
    let only_reserved = CapacityType::ALL.iter().all(|it| !claim.allows(labels::CAPACITY_TYPE, it.as_str()));
    only_reserved || claim.requirements_on(RESERVATION_ID).any(|it| !it.allows(None))
}
