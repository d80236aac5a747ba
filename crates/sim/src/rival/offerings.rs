//! Every node that the pools allow.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::Itertools;
use spotlevel_core::model::{
    CapacityType, Catalogue, ClusterState, InstanceType, Labels, Market, Offering, Operator, PodSpec, Pool,
    Requirement, Resources, UsdPerHour, ZoneName,
    labels::{self, Origin},
};

/// One offering of one pool.
#[derive(Debug)]
pub struct Choice {
    pub pool: Arc<Pool>,
    pub offering: Offering,
    pub instance_type: Arc<InstanceType>,
    pub labels: Labels,
    pub capacity: Resources,
    /// What is left for pods after the DaemonSets.
    pub room: Resources,
    /// At the start.
    pub price: UsdPerHour,
}

impl Choice {
    pub fn suits(&self, spec: &PodSpec) -> bool {
        spec.node_selector.matches(&self.labels)
            && (spec.node_affinity.is_empty() || spec.node_affinity.iter().any(|it| it.matches(&self.labels)))
            && !self.pool.taints.iter().any(|taint| taint.repels(&spec.tolerations))
    }

    pub fn is_spot(&self) -> bool {
        self.offering.capacity_type == CapacityType::Spot
    }

    pub fn zone(&self) -> &ZoneName {
        &self.offering.zone
    }
}

/// A section of choices for each pool, in the order in which Karpenter tries pools: by weight, then by name, both falling.
pub struct PoolOfferings {
    pub sections: Vec<Vec<Arc<Choice>>>,
    by_zone: BTreeMap<ZoneName, Vec<Arc<Choice>>>,
}

impl PoolOfferings {
    /// With `merged`, pools that differ only in their zones count as one.
    pub fn new(
        pools: &[Arc<Pool>],
        market: &Market,
        zones: &[ZoneName],
        cluster: &ClusterState,
        merged: bool,
    ) -> Self {
        let mut sections: Vec<(&Pool, Vec<Arc<Choice>>)> = Vec::new();
        for pool in pools.iter().sorted_by_key(|pool| Reverse((pool.priority, &pool.name))) {
            let choices = choices_of(pool, market, zones, cluster);
            match sections.iter_mut().find(|(first, _)| merged && alike(first, pool)) {
                Some((_, section)) => section.extend(choices),
                None => sections.push((pool, choices)),
            }
        }
        let sections = sections.into_iter().map(|(_, choices)| choices).collect_vec();
        let mut by_zone: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for choice in sections.iter().flatten() {
            by_zone.entry(choice.zone().clone()).or_default().push(choice.clone());
        }
        Self { sections, by_zone }
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Choice>> {
        self.sections.iter().flatten()
    }

    /// Those in which some pool has a node for such a pod, whether or not it can be launched now.
    pub fn zones_for(&self, spec: &PodSpec) -> impl Iterator<Item = &ZoneName> {
        self.by_zone
            .iter()
            .filter(|(_, choices)| choices.iter().any(|it| it.suits(spec)))
            .map(|(zone, _)| zone)
    }
}

/// The pools as `spotlevel diagnose` would have them: those that differ only in their zones become one.
pub fn steerable_pools(
    pools: &[Arc<Pool>],
    catalogue: &Catalogue,
    with_subnet: &BTreeSet<ZoneName>,
) -> Vec<Arc<Pool>> {
    let is_first =
        |(at, pool): &(usize, &Arc<Pool>)| !pools[..*at].iter().any(|earlier| alike(earlier, pool));
    let merged = pools.iter().enumerate().filter(is_first).map(|(_, first)| {
        let members = || pools.iter().filter(|pool| alike(first, pool));
        let zones = members().flat_map(|pool| pool.zones(catalogue)).map(|zone| &zone.name);
        let mut pool = Pool::clone(first);
        pool.requirements.retain(|it| labels::origin(&it.key) != Origin::Zone);
        pool.requirements
            .push(Requirement::one_of(labels::ZONE, zones.filter(|it| with_subnet.contains(*it))));
        pool.limits = (first.limits.keys())
            .filter_map(|name| {
                Some((name.clone(), members().map(|it| it.limits.get(name).copied()).sum::<Option<i64>>()?))
            })
            .collect();
        Arc::new(pool)
    });
    merged.collect()
}

fn alike(one: &Pool, other: &Pool) -> bool {
    let beside_zones = |pool: &Pool| {
        pool.requirements
            .iter()
            .filter(|it| labels::origin(&it.key) != Origin::Zone)
            .cloned()
            .sorted()
            .collect_vec()
    };
    one.priority == other.priority && one.taints == other.taints && beside_zones(one) == beside_zones(other)
}

fn choices_of(
    pool: &Arc<Pool>,
    market: &Market,
    zones: &[ZoneName],
    cluster: &ClusterState,
) -> Vec<Arc<Choice>> {
    let catalogue = &market.catalogue;
    let class = pool.class.clone().unwrap_or_default();
    let custom: Labels = (pool.requirements_on(Origin::Custom))
        .filter_map(|it| match &it.operator {
            Operator::In(values) => Some((it.key.clone(), values.first()?.clone())),
            _ => None,
        })
        .collect();
    let zones =
        pool.zones(catalogue).map(|zone| &zone.name).filter(|zone| zones.contains(zone)).collect_vec();
    itertools::iproduct!(pool.types(catalogue), zones, pool.capacity_types())
        .filter(|(it, zone, _)| catalogue.offers(zone, &it.name))
        .filter_map(|(it, zone, capacity_type)| {
            let offering = Offering { zone: zone.clone(), instance_type: it.name.clone(), capacity_type };
            let mut choice = Choice {
                pool: pool.clone(),
                instance_type: it.clone(),
                labels: custom.clone().into_iter().chain(pool.node_labels(catalogue, &offering)).collect(),
                capacity: class.capacity(it),
                room: class.allocatable(it),
                price: market.price(&offering)?,
                offering,
            };
            for daemon_set in cluster.daemon_sets.values() {
                if choice.suits(&daemon_set.spec) {
                    choice.room -= &daemon_set.spec.requests;
                }
            }
            Some(Arc::new(choice))
        })
        .collect()
}
