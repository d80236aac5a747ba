//! First-fit packing as Karpenter does it, which the model of cluster-autoscaler borrows.
//!
//! It knows requests, selectors, taints, zone spread and anti-affinity between hosts.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use rand::seq::IndexedRandom;
use spotlevel_core::{
    Random,
    model::{Namespace, Pod, Resources, Spread, ZoneName, labels},
};

use super::offerings::{Choice, PoolOfferings};

/// A node that exists, with its one choice, or a claim for a new one, with every choice that still fits.
#[derive(Clone, Default)]
pub struct Bin {
    pub choices: Vec<Arc<Choice>>,
    pub pods: Vec<Arc<Pod>>,
    pub requested: Resources,
}

impl Bin {
    pub fn add(&mut self, pod: Arc<Pod>) {
        self.requested += &pod.spec.requests;
        self.pods.push(pod);
    }

    fn zone(&self) -> Option<&ZoneName> {
        self.choices.iter().map(|choice| choice.zone()).all_equal_value().ok()
    }
}

/// One try at placing a pod. Each later one asks for less.
#[derive(Clone, Copy)]
pub struct Attempt {
    pub spot_only: bool,
    pub soft_spread: bool,
}

pub struct Packing<'a> {
    pub offerings: &'a PoolOfferings,
    pub attempts: &'a [Attempt],
    /// Whether a new node may be of this choice.
    pub usable: &'a dyn Fn(&Choice) -> bool,
    /// The packing gives up where it would open one more.
    pub most_claims: usize,
}

#[derive(Default)]
pub struct Packed {
    nodes: Vec<Bin>,
    pub claims: Vec<Bin>,
    pub unplaced: usize,
    pub gave_up: bool,
    /// The pods that each spread rule counts, by zone.
    counts: BTreeMap<(Namespace, Spread), BTreeMap<ZoneName, u32>>,
}

impl Packing<'_> {
    pub fn pack(&self, nodes: Vec<Bin>, mut pods: Vec<Arc<Pod>>, random: &mut Random) -> Packed {
        pods.sort_by_key(|pod| {
            (Reverse((pod.spec.requests.cpu_millis, pod.spec.requests.memory_bytes)), pod.created)
        });
        let mut packed = Packed { nodes, ..Packed::default() };
        for pod in pods {
            if !self
                .attempts
                .iter()
                .any(|attempt| packed.gave_up || self.place(&mut packed, &pod, *attempt, random))
            {
                packed.unplaced += 1;
            }
        }
        packed
    }

    fn place(&self, packed: &mut Packed, pod: &Arc<Pod>, attempt: Attempt, random: &mut Random) -> bool {
        let zones = self.open_zones(packed, pod, attempt);
        let usable = |it: &Choice| (it.is_spot() || !attempt.spot_only) && (self.usable)(it);
        let mut admit = |bin: &mut Bin| admit(bin, pod, zones.as_ref(), random).then(|| bin.zone().cloned());
        packed.claims.sort_by_key(|claim| claim.pods.len());
        let placed = packed.nodes.iter_mut().chain(&mut packed.claims).find_map(&mut admit).or_else(|| {
            if packed.claims.len() == self.most_claims {
                packed.gave_up = self.offerings.all().any(|it| {
                    usable(it)
                        && it.suits(&pod.spec)
                        && zones.as_ref().is_none_or(|open| open.contains_key(it.zone()))
                });
                return None;
            }
            self.offerings.sections.iter().find_map(|section| {
                let mut claim = Bin {
                    choices: section.iter().filter(|it| usable(it)).cloned().collect(),
                    ..Bin::default()
                };
                admit(&mut claim).inspect(|_| packed.claims.push(claim))
            })
        });
        for ((namespace, rule), counts) in &mut packed.counts {
            if let Some(Some(zone)) = &placed
                && is_counted(namespace, rule, pod)
            {
                counts.entry(zone.clone()).and_modify(|count| *count += 1);
            }
        }
        placed.is_some()
    }

    /// The zones that the pod's spread rule allows, each with its count. `None` if no rule binds it.
    fn open_zones(
        &self,
        packed: &mut Packed,
        pod: &Pod,
        attempt: Attempt,
    ) -> Option<BTreeMap<ZoneName, u32>> {
        let mut rules = pod.spec.spread.iter().filter(|rule| rule.topology_key == labels::ZONE);
        let rule = rules.find(|rule| rule.hard || attempt.soft_spread)?;
        let namespace = &pod.key.namespace;
        let counts = packed.counts.entry((namespace.clone(), rule.clone())).or_insert_with(|| {
            let mut counts: BTreeMap<_, _> =
                self.offerings.zones_for(&pod.spec).map(|zone| (zone.clone(), 0)).collect();
            for bin in packed.nodes.iter().chain(&packed.claims) {
                if let Some(count) = bin.zone().and_then(|zone| counts.get_mut(zone)) {
                    *count +=
                        bin.pods.iter().filter(|other| is_counted(namespace, rule, other)).count() as u32;
                }
            }
            counts
        });
        let least = counts.values().copied().min().unwrap_or(0);
        let open = counts.iter().filter(|(_, count)| **count < least + rule.max_skew);
        Some(open.map(|(zone, count)| (zone.clone(), *count)).collect())
    }
}

fn is_counted(namespace: &Namespace, rule: &Spread, pod: &Pod) -> bool {
    pod.key.namespace == *namespace && rule.selector.matches(&pod.labels)
}

/// Adds the pod if any choice is left then. Under a spread rule the bin is tied to its emptiest zone.
fn admit(
    bin: &mut Bin,
    pod: &Arc<Pod>,
    zones: Option<&BTreeMap<ZoneName, u32>>,
    random: &mut Random,
) -> bool {
    let mut requested = bin.requested.clone();
    requested += &pod.spec.requests;
    let has_twin = bin.pods.last().is_some_and(|other| Arc::ptr_eq(&other.spec, &pod.spec));
    let mut choices = (bin.choices.iter())
        .filter(|it| requested.fits_in(&it.room) && zones.is_none_or(|open| open.contains_key(it.zone())))
        .filter(|it| has_twin || it.suits(&pod.spec))
        .cloned()
        .collect_vec();
    if choices.is_empty() || bin.pods.iter().any(|other| shuns(pod, other) || shuns(other, pod)) {
        return false;
    }
    if let Some(counts) = zones {
        let emptiest = choices.iter().map(|it| it.zone()).unique().min_set_by_key(|zone| counts[*zone]);
        let zone = emptiest.choose(random).copied().cloned();
        choices.retain(|it| Some(it.zone()) == zone.as_ref());
    }
    bin.choices = choices;
    bin.add(pod.clone());
    true
}

fn shuns(pod: &Pod, other: &Pod) -> bool {
    pod.spec
        .anti_affinity
        .iter()
        .any(|it| it.topology_key == labels::HOSTNAME && it.selector.matches(&other.labels))
}

/// Spares a packing that must fail: for each size of pod, the nodes need CPU slots for all of at least that size.
pub fn might_hold<'a>(nodes: impl Iterator<Item = &'a Bin>, pods: &[Arc<Pod>]) -> bool {
    let spare =
        nodes.map(|bin| (bin.choices[0].room.cpu_millis - bin.requested.cpu_millis).max(0)).collect_vec();
    let sizes = pods.iter().map(|pod| pod.spec.requests.cpu_millis).filter(|size| *size > 0);
    sizes.clone().dedup().all(|size| {
        let asked: i64 = sizes.clone().map(|other| other / size).sum();
        asked <= spare.iter().map(|free| free / size).sum()
    })
}
