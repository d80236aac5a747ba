//! Pools that are valid, and unlikely to do what their author hopes.

use itertools::Itertools;
use spotlevel_core::{
    launch,
    model::{
        CapacityType, Catalogue, Pool,
        labels::{self, Origin},
    },
};

use super::{Finding, Reach};

/// With fewer, one shortage or one wave of reclaims takes most of a zone.
pub const FEWEST_SPOT_TYPES: usize = 5;

pub fn of_pool(pool: &Pool, reach: &Reach, catalogue: &Catalogue) -> impl Iterator<Item = Finding> {
    let unlaunchable =
        launch::refusal(pool).map(|why| Finding::general(format!("cannot be provisioned yet: {why}")));
    [unlaunchable, no_architecture(pool, reach), no_capacity_type(pool), few_spot_types(reach, catalogue)]
        .into_iter()
        .flatten()
}

fn no_architecture(pool: &Pool, reach: &Reach) -> Option<Finding> {
    (reach.architectures.len() > 1 && pool.requirements.iter().all(|it| it.key != labels::ARCH)).then(|| {
        Finding::general(format!(
            "names no architecture, so a pod whose image is for amd64 alone may land on arm64; require {}",
            labels::ARCH
        ))
    })
}

fn no_capacity_type(pool: &Pool) -> Option<Finding> {
    pool.requirements_on(Origin::CapacityType).next().is_none().then(|| {
        Finding::general(format!(
            "names no capacity type, so it is on-demand only; require {}",
            labels::CAPACITY_TYPE
        ))
    })
}

/// Subnets named by ID may keep a pool to fewer zones than it seems to have.
pub fn unplaced_subnets(pool: &Pool) -> Option<Finding> {
    let ids: Vec<&str> =
        pool.class.as_ref()?.subnets.iter().map(|term| term.id.as_deref()).collect::<Option<_>>()?;
    (!ids.is_empty() && pool.subnet_zones.is_none() && pool.requirements_on(Origin::Zone).next().is_none())
        .then(|| {
            Finding::general(format!(
                "is kept to the zones of {}, which only `check --live` can show",
                ids.join(", ")
            ))
        })
}

fn few_spot_types(reach: &Reach, catalogue: &Catalogue) -> Option<Finding> {
    if !reach.capacity_types.contains(&CapacityType::Spot) {
        return None;
    }
    let counts = reach.zones.iter().cartesian_product(&reach.architectures).map(|(zone, arch)| {
        let types = reach.instance_types.iter().filter_map(|name| catalogue.types.get(name));
        (
            types
                .filter(|it| it.arch == *arch && it.supports_spot && catalogue.offers(zone, &it.name))
                .take(FEWEST_SPOT_TYPES)
                .count(),
            zone,
            arch,
        )
    });
    let (count, zone, arch) = counts.min().filter(|(count, ..)| *count < FEWEST_SPOT_TYPES)?;
    Some(Finding::general(format!(
        "has too few types for Spot ({count} for {arch} in {zone}), so one shortage can empty the zone; allow \
         {FEWEST_SPOT_TYPES} or more"
    )))
}

/// A pool that goes first and lacks some of a like pool's zones takes every pod into its own.
pub fn priority_defeats_balance(first: &Reach, all: &[Reach]) -> Option<Finding> {
    let alike = |other: &&Reach| {
        other.balance_group == first.balance_group
            && !other.architectures.is_disjoint(&first.architectures)
            && other.capacity_types.first() == first.capacity_types.first()
    };
    let peers = || all.iter().filter(alike).filter(|other| other.priority >= first.priority);
    let starved = |zone| peers().all(|peer| !peer.zones.contains(zone));
    let later = all.iter().filter(alike).find(|other| other.zones.iter().any(starved))?;
    Some(Finding::general(format!(
        "has weight {} and `{}` has {}. A weight is a priority, not a share, so {} will fill while {} waits; give \
         per-zone pools the same weight",
        first.priority,
        later.name,
        later.priority,
        first.zones.iter().join(", "),
        later.zones.iter().filter(|zone| starved(zone)).join(", "),
    )))
}
