//! What a failure forbids, and for how long. Every cool-down ends, so whatever recovers is found again.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use spotlevel_core::{
    model::{
        Arch, CapacityType, FailureReason, Offering, PoolName, QuotaClass, SubnetId, TypeName, ZoneName,
    },
    plan::{Blocks, OfferingGroup},
};

use crate::{
    cloud::{CloudResult, FleetReply, FleetRequest},
    provision::Context,
};

const SHORT: Duration = Duration::from_secs(3 * 60);
/// For what changes only when AWS changes what it sells.
const LONG: Duration = Duration::from_secs(3600);
/// Two empty fleets that tried this many types between them show a dry zone, not a dry type.
const DRY_LANE_TYPES: usize = 6;
const JOIN_FAILURES_BEFORE_BACKOFF: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_secs(5 * 60);

struct Timed<Key, Why>(BTreeMap<Key, (Why, Timestamp)>);

impl<Key, Why> Default for Timed<Key, Why> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Key: Ord + Clone, Why: Clone> Timed<Key, Why> {
    fn set(&mut self, key: Key, why: Why, until: Timestamp) {
        self.0.insert(key, (why, until));
    }

    fn at(&mut self, now: Timestamp) -> impl Iterator<Item = (Key, Why)> {
        self.0.retain(|_, (_, until)| now < *until);
        self.0.iter().map(|(key, (why, _))| (key.clone(), why.clone()))
    }
}

#[derive(Default)]
pub struct Cooldowns {
    offerings: Timed<Offering, FailureReason>,
    offering_groups: Timed<OfferingGroup, FailureReason>,
    subnets: Timed<SubnetId, ()>,
    quotas: Timed<(QuotaClass, CapacityType), ()>,
    pools: Timed<PoolName, String>,
    /// The empty fleets since each offering group last delivered, and the types that they tried.
    empty_fleets: BTreeMap<OfferingGroup, (u32, BTreeSet<TypeName>)>,
    join_failures: BTreeMap<PoolName, JoinFailures>,
}

/// Since one of a pool's nodes last joined.
#[derive(Default)]
struct JoinFailures {
    nodes: u32,
    backoffs: u32,
    offering_groups: BTreeSet<OfferingGroup>,
}

impl Cooldowns {
    pub fn add_to(&mut self, blocks: &mut Blocks, now: Timestamp) {
        blocks.offerings.extend(self.offerings.at(now));
        blocks.offering_groups.extend(self.offering_groups.at(now));
        blocks.subnets.extend(self.subnets.at(now).map(|(subnet, ())| subnet));
        blocks.quotas.extend(self.quotas.at(now).map(|(quota, ())| quota));
        blocks.pools.extend(self.pools.at(now));
    }

    pub fn backoff_of(&self, pool: &PoolName, now: Timestamp) -> Option<&String> {
        self.pools.0.get(pool).filter(|(_, until)| now < *until).map(|(cause, _)| cause)
    }

    pub fn spot_quotas_hit(&self, now: Timestamp) -> BTreeSet<QuotaClass> {
        let hit = self
            .quotas
            .0
            .iter()
            .filter(|((_, kind), (_, until))| *kind == CapacityType::Spot && now < *until);
        hit.map(|((class, _), _)| *class).collect()
    }

    pub fn block_offering(&mut self, offering: &Offering, now: Timestamp) {
        self.offerings.set(offering.clone(), FailureReason::Capacity, now + SHORT);
    }

    /// A probe got Spot in this zone at `at`, so the shortages that were seen there before are over.
    /// Says whether that lifted anything.
    pub fn note_good_probe(&mut self, probed: &Offering, at: Timestamp, cx: &Context<'_>) -> bool {
        let arch_of =
            |offering: &Offering| cx.market.catalogue.types.get(&offering.instance_type).map(|it| it.arch);
        let Some(arch) = arch_of(probed) else { return false };
        let before = self.offerings.0.len() + self.offering_groups.0.len();
        self.offerings.0.retain(|offering, (why, until)| {
            let alike = offering.zone == probed.zone && offering.capacity_type == probed.capacity_type;
            !(alike
                && *why == FailureReason::Capacity
                && *until < at + SHORT
                && arch_of(offering) == Some(arch))
        });
        self.lift_dry_zone(&probed.zone, arch, probed.capacity_type, at);
        self.offerings.0.len() + self.offering_groups.0.len() < before
    }

    fn lift_dry_zone(&mut self, zone: &ZoneName, arch: Arch, capacity_type: CapacityType, at: Timestamp) {
        self.offering_groups.0.retain(|group, (why, until)| {
            let alike = (&group.zone, group.arch, group.capacity_type) == (zone, arch, capacity_type);
            let lifted = alike && *why == FailureReason::Capacity && *until < at + SHORT;
            if lifted {
                self.empty_fleets.remove(group);
            }
            !lifted
        });
    }

    pub fn block_pool(&mut self, pool: &PoolName, cause: String, now: Timestamp) {
        self.pools.set(pool.clone(), cause, now + SHORT);
    }

    pub fn note_join(&mut self, pool: &PoolName) {
        self.join_failures.remove(pool);
    }

    /// Gives the reason if this failure starts a back-off.
    pub fn note_join_failure(
        &mut self,
        offering_group: OfferingGroup,
        cause: &str,
        now: Timestamp,
    ) -> Option<String> {
        let pool = offering_group.pool.clone();
        let backing_off = self.backoff_of(&pool, now).is_some();
        let record = self.join_failures.entry(pool.clone()).or_default();
        record.nodes += 1;
        record.offering_groups.extend(
            CapacityType::ALL
                .iter()
                .map(|kind| OfferingGroup { capacity_type: *kind, ..offering_group.clone() }),
        );
        let mut started = None;
        if record.nodes >= JOIN_FAILURES_BEFORE_BACKOFF && !backing_off {
            let until = now + FIRST_BACKOFF.saturating_mul(1 << record.backoffs.min(4)).min(LONG);
            record.backoffs += 1;
            let reason = format!(
                "{} nodes in a row failed, so it waits until {until:.0}; the last: {cause}",
                record.nodes
            );
            self.pools.set(pool.clone(), started.insert(reason).clone(), until);
        }
        // The fault may be one subnet's or one image's, so the next attempt goes elsewhere if it can.
        let resumes = self.pools.0.get(&pool).map_or(now, |(_, until)| now.max(*until));
        for offering_group in &record.offering_groups {
            self.offering_groups.set(offering_group.clone(), FailureReason::Config, resumes + SHORT);
        }
        started
    }

    pub fn learn(&mut self, request: &FleetRequest, outcome: &CloudResult<FleetReply>, cx: &Context<'_>) {
        let arch =
            request.types.first().and_then(|name| cx.market.catalogue.types.get(name)).map(|it| it.arch);
        let Some((pool, arch)) = request.ownership.pool.clone().zip(arch) else { return };
        let offering_group =
            OfferingGroup { pool, zone: request.zone.clone(), arch, capacity_type: request.capacity_type };
        let (launched, mut failures): (_, Vec<_>) = match outcome {
            Ok(reply) => {
                let refusals = reply.refused.iter().map(|it| (it.instance_type.as_ref(), it.error.reason));
                (reply.launched.len(), refusals.collect())
            }
            Err(error) => (0, vec![(None, error.reason)]),
        };
        if launched > 0 {
            self.empty_fleets.remove(&offering_group);
            self.lift_dry_zone(&request.zone, arch, request.capacity_type, cx.now);
        } else if failures.is_empty() {
            failures.push((None, FailureReason::Unknown));
        }
        let mut refused = BTreeSet::new();
        for (named, reason) in failures {
            let types = named.map_or(request.types.as_slice(), std::slice::from_ref);
            match reason {
                FailureReason::Capacity | FailureReason::Unsupported => {
                    let wait = if reason == FailureReason::Capacity { SHORT } else { LONG };
                    types
                        .iter()
                        .for_each(|name| self.offerings.set(request.offering(name), reason, cx.now + wait));
                    refused.extend(types.iter().cloned());
                }
                FailureReason::Quota => {
                    for name in types {
                        self.quotas.set((name.quota_class(), request.capacity_type), (), cx.now + SHORT);
                    }
                }
                FailureReason::Addresses => self.subnets.set(request.subnet.clone(), (), cx.now + SHORT),
                FailureReason::Throttled => {}
                FailureReason::Server if outcome.is_err() => {
                    self.block_capacity_type(request.capacity_type, cx)
                }
                _ if named.is_some() && launched > 0 => {
                    types
                        .iter()
                        .for_each(|name| self.offerings.set(request.offering(name), reason, cx.now + SHORT));
                }
                _ => self.offering_groups.set(offering_group.clone(), reason, cx.now + SHORT),
            }
        }
        if launched == 0 && !refused.is_empty() {
            self.note_empty_fleet(offering_group, refused, cx.now);
        }
    }

    fn note_empty_fleet(
        &mut self,
        offering_group: OfferingGroup,
        refused: BTreeSet<TypeName>,
        now: Timestamp,
    ) {
        let (fleets, types) = self.empty_fleets.entry(offering_group.clone()).or_default();
        *fleets += 1;
        types.extend(refused);
        if *fleets >= 2 && types.len() >= DRY_LANE_TYPES {
            self.offering_groups.set(offering_group, FailureReason::Capacity, now + SHORT);
        }
    }

    /// A failing API is no zone's fault, and trying each in turn would put the fallback off for minutes.
    fn block_capacity_type(&mut self, capacity_type: CapacityType, cx: &Context<'_>) {
        let zones = cx.market.catalogue.zones.keys();
        for (pool, zone, arch) in itertools::iproduct!(&cx.config.pools, zones, Arch::ALL) {
            // With nothing to fall back on, waiting would only slow the recovery.
            let has_fallback = capacity_type == CapacityType::Spot
                && cx.pools().any(|pool| pool.capacity_types().contains(&CapacityType::OnDemand));
            let offering_group =
                OfferingGroup { pool: pool.name.clone(), zone: zone.clone(), arch: *arch, capacity_type };
            self.offering_groups.set(
                offering_group,
                FailureReason::Server,
                cx.now + if has_fallback { SHORT } else { SHORT / 6 },
            );
        }
    }
}
