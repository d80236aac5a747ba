//! Why a pod has been left without a place.

use itertools::Itertools;

use super::{
    Round, mismatch,
    route::{Candidate, NoRoute, Standing},
    shop::Choice,
};
use crate::{
    model::{FailureReason, Resources, labels},
    plan::{
        Exclusion, WaitReason,
        demand::{Class, Queue},
        index::TypeIndex,
        topology::{Rule, Test},
    },
};

/// From the hindrance that says least about a pod's prospects to the one that says most.
const TELLING: [WaitReason; 6] = [
    WaitReason::ZoneExcluded,
    WaitReason::PoolBlocked,
    WaitReason::PoolLimit,
    WaitReason::Addresses,
    WaitReason::Quota,
    WaitReason::NoCapacity,
];

impl<'a> Round<'a> {
    pub(super) fn why_waiting(&mut self, queue: &Queue<'a>) -> (WaitReason, String) {
        let class = &queue.class;
        if let Some(obstacle) = &class.obstacle {
            return obstacle.clone();
        }
        let choices = self.shop.choices(&mut self.world, &class.need);
        if choices.is_empty() {
            return mismatch::explain(&self.world, &class.need);
        }
        if self.most_to_launch_for(queue) == 0 {
            let message = "its pod affinity needs a node with certain pods, and none of those has room; \
                           start those pods, or make room beside them";
            return (WaitReason::Topology, message.to_owned());
        }
        let (mut allowed, mut broken) = (Vec::new(), Vec::new());
        for candidate in self.candidates(&choices) {
            let site = candidate.choice.site(&mut self.world);
            match self.world.topology.broken(&class.rules, site) {
                Some(rule) => broken.push((candidate.standing, rule)),
                None => allowed.push(candidate),
            }
        }
        let barring = broken.iter().find(|(standing, _)| *standing == Standing::Usable || allowed.is_empty());
        match (self.route(&allowed), barring) {
            (Err(NoRoute::WaitsFor(cell)), _) => {
                allowed.retain(|it| it.choice.slot.cell == cell);
                let (zone, (_, cause)) = (self.world.levels.zone_name(cell), self.main_hindrance(&allowed));
                let message = format!(
                    "strict balance needs the next node in {zone}, but {cause}; \
                     to go on without it, allow on-demand, exclude the zone or use best-effort balance"
                );
                (WaitReason::StrictBalance, message)
            }
            (Err(NoRoute::NothingUsable), None) => self.main_hindrance(&allowed),
            (Err(NoRoute::NothingUsable), Some((_, rule))) => {
                (WaitReason::Topology, self.barred_by(class, rule, &allowed))
            }
            (Ok(_), _) => {
                let message = "no node that could be launched would satisfy all of its spread, affinity and \
                               host port rules; relax one of them";
                (WaitReason::Topology, message.to_owned())
            }
        }
    }

    fn barred_by(&self, class: &Class, rule: &Rule, allowed: &[Candidate]) -> String {
        let kind = self.world.demand.registry.describe(rule);
        let key = rule.key.map_or(labels::HOSTNAME, |key| self.world.topology.key_name(key));
        if !allowed.is_empty() {
            let zones = allowed.iter().map(|it| &it.choice.slot.shelf.zone).sorted().dedup().join(", ");
            let (_, cause) = self.main_hindrance(allowed);
            return format!("{kind} by {key} leaves it only nodes in {zones}, but {cause}");
        }
        if matches!(rule.test, Test::Near { .. }) && self.world.topology.is_first(&class.rules) {
            return format!("no running pod matches its {kind} by {key}; start one, or relax the rule");
        }
        format!(
            "{kind} by {key} rules out every node that the pools can launch; \
             give the pools more values of that label, or relax the rule"
        )
    }

    fn main_hindrance(&self, candidates: &[Candidate]) -> (WaitReason, String) {
        let all = candidates.iter().map(|it| (self.hindrance(&it.choice), &it.choice.slot.shelf.zone));
        let main = all.max_set_by_key(|((reason, _), _)| TELLING.iter().position(|it| it == reason));
        let reason = main.first().map_or(WaitReason::NoCapacity, |((reason, _), _)| *reason);
        if reason == WaitReason::NoCapacity {
            let kinds = main.iter().map(|((_, kind), _)| kind).sorted().dedup().join(" or ");
            let zones = main.iter().map(|(_, zone)| zone).sorted().dedup().join(", ");
            let message = format!(
                "EC2 has no {kinds} capacity for it in {zones}; launches resume after a cool-down, \
                 and more types or capacity types in the pool would help"
            );
            return (reason, message);
        }
        (reason, main.into_iter().map(|((_, cause), _)| cause).sorted().dedup().take(3).join("; "))
    }

    /// For a lack of capacity, the text is only the capacity type.
    fn hindrance(&self, choice: &Choice) -> (WaitReason, String) {
        let (snapshot, slot) = (self.world.snapshot, &choice.slot);
        let (pool, zone, kind) = (&slot.menu.pool, &slot.shelf.zone, slot.shelf.capacity_type);
        if let Some(exclusion) = snapshot.blocks.zones.get(zone) {
            let by = match exclusion {
                Exclusion::Config => {
                    "in the config; take it out of provisioner.excludeZones to use it".to_owned()
                }
                Exclusion::Operator => format!("by an operator; `spotlevel resume --zone {zone}` lifts that"),
                Exclusion::ZonalShift => "by a zonal shift, until that ends".to_owned(),
            };
            return (WaitReason::ZoneExcluded, format!("{zone} is excluded {by}"));
        }
        if let Some(cause) = snapshot.blocks.pools.get(&pool.name) {
            return (WaitReason::PoolBlocked, format!("pool {} cannot launch: {cause}", pool.name));
        }
        let usage = &self.world.usage[slot.pool];
        let broken = |at: TypeIndex| usage.broken_limit(pool, &slot.menu[at].capacity, &Resources::default());
        let first = choice.types.iter().find(|at| broken(*at).is_none());
        let Some(first) = first.filter(|_| usage.nodes_left(pool) > 0) else {
            let limit = choice.types.iter().next().and_then(broken).unwrap_or("nodes");
            return (
                WaitReason::PoolLimit,
                format!("pool {} has reached its limit on {limit}; raise it", pool.name),
            );
        };
        let name = &slot.menu[first].it.name;
        let failure = (self.addresses_for_pods(slot) < 1)
            .then_some(FailureReason::Addresses)
            .or(snapshot.blocks.quotas.contains(&(name.quota_class(), kind)).then_some(FailureReason::Quota))
            .or_else(|| slot.lane_failure(snapshot))
            .or_else(|| snapshot.blocks.offerings.get(&slot.shelf.offering(name)).copied());
        match failure.unwrap_or(FailureReason::Capacity) {
            FailureReason::Capacity | FailureReason::Unsupported => {
                (WaitReason::NoCapacity, kind.to_string())
            }
            FailureReason::Addresses => (
                WaitReason::Addresses,
                format!("the subnets in {zone} have too few free addresses; add a subnet or free some"),
            ),
            FailureReason::Quota => (
                WaitReason::Quota,
                format!("the account's {kind} vCPU quota is used up; ask for more in Service Quotas"),
            ),
            other => (
                WaitReason::PoolBlocked,
                format!(
                    "launches for pool {} fail ({other}) and will be retried; the log has EC2's answer",
                    pool.name
                ),
            ),
        }
    }
}
