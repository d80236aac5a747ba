//! A pool from a ranking: varied enough that no one shortage empties a zone.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use spotlevel_config::{
    FEWEST_SPOT_TYPES,
    profile::{base_family, oddness},
};
use spotlevel_core::model::{Arch, Catalogue, InstanceType, RegionName, TypeName, ZoneName};

use super::{
    Ranked,
    ranking::{in_steps, oddness_of_size},
};

const FEWEST_TYPES: usize = 8;
const USUAL_TYPES: usize = 12;
const FEWEST_FAMILIES: usize = 3;
const FEWEST_ZONES: usize = 2;
/// Variety is not worth a type that costs more than this many times the cheapest of its category.
const DEAR: f64 = 1.25;

#[derive(Clone, Debug)]
pub struct PoolChoice {
    pub region: RegionName,
    pub arch: Arch,
    pub zones: BTreeSet<ZoneName>,
    /// Those that sell too few of the wanted types to rely on.
    pub unusable_zones: BTreeSet<ZoneName>,
    /// Cheapest first.
    pub types: Vec<TypeName>,
    /// The mean of its types' expected costs.
    pub cost: f64,
}

/// A type, over the usable zones that sell it.
struct Candidate<'a> {
    info: &'a InstanceType,
    family: String,
    zones: BTreeSet<&'a ZoneName>,
    cost: f64,
}

impl PoolChoice {
    /// The error says why these offerings make no good pool.
    pub fn new(ranked: &[Ranked], catalogue: &Catalogue, arch: Arch) -> Result<Self, String> {
        let region = &catalogue.region;
        let here =
            ranked.iter().filter(|it| it.region == *region && it.instance_type.arch == arch).collect_vec();
        let sold = here.iter().counts_by(|it| &it.zone);
        let (zones, unusable_zones): (BTreeSet<_>, BTreeSet<_>) = (catalogue.zones.values())
            .filter(|zone| !zone.local)
            .map(|zone| zone.name.clone())
            .partition(|zone| sold.get(zone).is_some_and(|types| *types >= FEWEST_SPOT_TYPES));
        let in_region = candidates(here.iter().copied()).len();
        if in_region < FEWEST_TYPES {
            return Err(format!(
                "{region} sells {in_region} such {arch} types, and a pool needs {FEWEST_TYPES}"
            ));
        }
        if zones.len() < FEWEST_ZONES {
            return Err(format!(
                "fewer than {FEWEST_ZONES} zones of {region} sell {FEWEST_SPOT_TYPES} such {arch} types"
            ));
        }
        let mut chosen = choose(candidates(here.into_iter().filter(|it| zones.contains(&it.zone))), &zones);
        let families = chosen.iter().map(|it| &it.family).unique().count();
        if chosen.len() < FEWEST_TYPES || families < FEWEST_FAMILIES {
            return Err(format!(
                "the usable zones of {region} sell {} such {arch} types in {families} families, and a pool needs \
                 {FEWEST_TYPES} in {FEWEST_FAMILIES}",
                chosen.len()
            ));
        }
        chosen.sort_by_key(|it| (in_steps(it.cost), it.info.vcpus));
        let cost = chosen.iter().map(|it| it.cost).sum::<f64>() / chosen.len() as f64;
        let types = chosen.iter().map(|it| it.info.name.clone()).collect();
        Ok(Self { region: region.clone(), arch, zones, unusable_zones, types, cost })
    }
}

fn candidates<'a>(offerings: impl Iterator<Item = &'a Ranked>) -> Vec<Candidate<'a>> {
    let mut by_type: BTreeMap<&TypeName, Vec<&Ranked>> = BTreeMap::new();
    offerings.for_each(|it| by_type.entry(&it.instance_type.name).or_default().push(it));
    let candidate = |(name, offerings): (&TypeName, Vec<&'a Ranked>)| Candidate {
        info: &offerings[0].instance_type,
        family: base_family(name),
        zones: offerings.iter().map(|it| &it.zone).collect(),
        cost: offerings.iter().map(|it| it.cost()).sum::<f64>() / offerings.len() as f64,
    };
    by_type.into_iter().map(candidate).collect()
}

/// Takes the cheapest of the types that add most variety, and then more for any zone that has too few.
fn choose<'a>(mut left: Vec<Candidate<'a>>, zones: &BTreeSet<ZoneName>) -> Vec<Candidate<'a>> {
    let by_category = left.iter().map(|it| (it.info.name.category(), it.cost));
    let cheapest = by_category.into_grouping_map().reduce(|least, _, cost| least.min(cost));
    let mut chosen: Vec<Candidate> = Vec::new();
    loop {
        let count = |is_alike: &dyn Fn(&Candidate) -> bool| chosen.iter().filter(|it| is_alike(it)).count();
        let thin = zones.iter().find(|zone| count(&|it| it.zones.contains(zone)) < FEWEST_SPOT_TYPES);
        let needs_family = chosen.iter().map(|it| &it.family).unique().count() < FEWEST_FAMILIES;
        let order = |it: &Candidate| {
            let of_family = count(&|other| other.family == it.family);
            let (_, _, is_off_main_lines, _) = oddness(it.info);
            let category = it.info.name.category();
            // The c, m and r categories suit pods of different shapes. The others are only a last resort.
            let spread = (!is_off_main_lines).then(|| {
                let of_size =
                    count(&|other| other.info.vcpus.checked_ilog2() == it.info.vcpus.checked_ilog2());
                (count(&|other| other.info.name.category() == category), of_family, of_size)
            });
            (
                needs_family && of_family > 0,
                is_off_main_lines,
                !matches!(category, "c" | "m" | "r"),
                !is_off_main_lines && it.cost > DEAR * cheapest[category],
                oddness_of_size(it.info.vcpus),
                spread,
                of_family,
                in_steps(it.cost),
                it.info.vcpus,
            )
        };
        let is_useful =
            |it: &Candidate| chosen.len() < USUAL_TYPES || thin.is_some_and(|zone| it.zones.contains(zone));
        let next = left.iter().enumerate().filter(|(_, it)| is_useful(it)).min_by_key(|(_, it)| order(it));
        let Some((position, _)) = next else { return chosen };
        chosen.push(left.remove(position));
    }
}
