//! Why a pod has been left without a place.

use itertools::Itertools;

use super::{
    Round, mismatch,
    options::LaunchOption,
    target::Availability,
    zone_choice::{NoZone, RatedOption},
};
use crate::{
    model::{FailureReason, Resources, labels},
    plan::{
        Exclusion, WaitReason,
        demand::{PodGroup, Queue},
        index::TypeIndex,
        topology::{Rule, Test},
    },
};

/// From the hindrance that says least about a pod's prospects to the one that says most.
const BY_RELEVANCE: [WaitReason; 6] = [
    WaitReason::ZoneExcluded,
    WaitReason::PoolBlocked,
    WaitReason::PoolLimit,
    WaitReason::Addresses,
    WaitReason::Quota,
    WaitReason::NoCapacity,
];

impl<'a> Round<'a> {
    pub(super) fn why_waiting(&mut self, queue: &Queue<'a>) -> (WaitReason, String) {
        let group = &queue.group;
        if let Some(obstacle) = &group.obstacle {
            return obstacle.clone();
        }
        let options = self.options.suiting(&mut self.model, &group.needs);
        if options.is_empty() {
            return mismatch::explain(&self.model, &group.needs);
        }
        if self.most_to_launch_for(queue) == 0 {
            let message = "its pod affinity needs a node with certain pods, and none of those has room; \
                           start those pods, or make room beside them";
            return (WaitReason::Topology, message.to_owned());
        }
        let (mut allowed, mut broken) = (Vec::new(), Vec::new());
        for rated in self.rate(&options) {
            let location = rated.option.location(&mut self.model);
            match self.model.topology.broken(&group.rules, &location) {
                Some(rule) => broken.push((rated.availability, rule)),
                None => allowed.push(rated),
            }
        }
        let barring = broken.iter().find(|it| it.0 == Availability::Usable || allowed.is_empty());
        match (self.choose_zones(&allowed), barring) {
            (Err(NoZone::WaitsFor(zone)), _) => {
                allowed.retain(|it| it.option.target.zone == zone);
                let (zone, (_, cause)) = (self.model.loads.zone_name(zone), self.main_hindrance(&allowed));
                let message = format!(
                    "strict balance needs the next node in {zone}, but {cause}; \
                     to go on without it, allow on-demand, exclude the zone or use best-effort balance"
                );
                (WaitReason::StrictBalance, message)
            }
            (Err(NoZone::NothingUsable), None) => self.main_hindrance(&allowed),
            (Err(NoZone::NothingUsable), Some((_, rule))) => {
                (WaitReason::Topology, self.barred_by(group, rule, &allowed))
            }
            (Ok(_), _) => {
                let message = "no node that could be launched would satisfy all of its spread, affinity and \
                               host port rules; relax one of them";
                (WaitReason::Topology, message.to_owned())
            }
        }
    }

    fn barred_by(&self, group: &PodGroup, rule: &Rule, allowed: &[RatedOption]) -> String {
        let kind = self.model.demand.registry.describe(rule);
        let key = rule.key.map_or(labels::HOSTNAME, |key| self.model.topology.key_name(key));
        if !allowed.is_empty() {
            let zones = allowed.iter().map(|it| &it.option.target.supply.zone).sorted().dedup().join(", ");
            let (_, cause) = self.main_hindrance(allowed);
            return format!("{kind} by {key} leaves it only nodes in {zones}, but {cause}");
        }
        if matches!(rule.test, Test::Near { .. }) && self.model.topology.is_first(&group.rules) {
            return format!("no running pod matches its {kind} by {key}; start one, or relax the rule");
        }
        format!(
            "{kind} by {key} rules out every node that the pools can launch; \
             give the pools more values of that label, or relax the rule"
        )
    }

    fn main_hindrance(&self, rated: &[RatedOption]) -> (WaitReason, String) {
        let all = rated.iter().map(|it| (self.hindrance(&it.option), &it.option.target.supply.zone));
        let main = all.max_set_by_key(|((reason, _), _)| BY_RELEVANCE.iter().position(|it| it == reason));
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
    fn hindrance(&self, option: &LaunchOption) -> (WaitReason, String) {
        let (snapshot, target) = (self.model.snapshot, &option.target);
        let (pool, zone, kind) = (target.pool(), &target.supply.zone, target.supply.capacity_type);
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
        let usage = &self.model.usage[target.pool];
        let broken =
            |at: TypeIndex| usage.broken_limit(pool, &target.pool_types[at].capacity, &Resources::default());
        let mut within_limits = option.types.clone();
        target.narrow_to_limits(&self.model, &mut within_limits, &Resources::default());
        let Some(first) = within_limits.iter().next().filter(|_| usage.nodes_left(pool) > 0) else {
            let limit = option.types.iter().next().and_then(broken).unwrap_or("nodes");
            let message = format!("pool {} has reached its limit on {limit}; raise it", pool.name);
            return (WaitReason::PoolLimit, message);
        };
        let name = &target.pool_types[first].info.name;
        let failure = target
            .lacks_addresses(&self.model, option.addressed_pods)
            .then_some(FailureReason::Addresses)
            .or(snapshot.blocks.quotas.contains(&(name.quota_class(), kind)).then_some(FailureReason::Quota))
            .or_else(|| target.offering_group_failure(snapshot))
            .or_else(|| snapshot.blocks.offerings.get(&target.supply.offering(name)).copied());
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
