//! Choosing the next node's type by trying the likeliest ones on the pods that are left.

use std::rc::Rc;

use itertools::Itertools;

use super::{
    Round,
    batch::Batch,
    fill::{Filling, PackItem, fill},
    options::LaunchOption,
    target::LaunchTarget,
};
use crate::{
    model::{Resources, UsdPerHour},
    plan::{
        index::{ItemIndex, TypeIndex},
        space::Space,
        supply::TypeSet,
    },
};

/// The bounds of the ideal node, in vCPUs. Smaller ones spend too much on overhead, and larger ones save no more.
const IDEAL_VCPUS: (f64, f64) = (4.0, 48.0);
/// The ideal node is between these parts of its zone.
const IDEAL_PART: (f64, f64) = (0.1, 1.0 / 3.0);
/// What a node must save, for each doubling beyond the ideal size, to be worth the coarser balance.
const OVERSIZE_COST: f64 = 0.25;
/// What it is worth to use another offering than one that holds too much of a zone.
const CROWDING_COST: f64 = 1.2;
/// What it is worth to meet a pool's `minValues`.
const FEW_VALUES_COST: f64 = 4.0;
/// What a pod is worth beyond its requests, in vCPUs.
const WORTH_OF_A_POD: f64 = 0.01;
/// The bounds on how many pod groups are tried on one node.
const SAMPLED_GROUPS: (usize, usize) = (24, 256);
/// The types tried for one node: at least the first number, and more while types times pod groups is below the second.
const TYPES_TRIED: (usize, usize) = (6, 256);

/// A node that would be worth launching.
pub struct NodeProposal {
    pub option: Rc<LaunchOption>,
    pub at: TypeIndex,
    /// Larger than its pods need.
    pub roomy: bool,
    /// What an on-demand node in its place would cost.
    pub ceiling: Option<UsdPerHour>,
    /// Items of the batch, each with a number of its pods.
    pub takes: Vec<(ItemIndex, i64)>,
    /// How many of those pods are off the host's network.
    pub addressed_pods: i64,
}

/// A type with what it costs.
#[derive(Clone, Copy)]
struct PricedType {
    at: TypeIndex,
    cost: f64,
    cpu: f64,
    memory: f64,
}

/// How much of a pod's worth lies in its CPU, the rest being in its memory.
#[derive(Clone, Copy)]
struct CpuWeight(f64);

impl CpuWeight {
    /// The dual of the cheapest fractional cover of the demand: at this rate, the types of that cover break even.
    fn for_demand(demand: &Space, priced: &[PricedType]) -> Self {
        let bound = |rate: &Self| {
            let most_per_dollar =
                priced.iter().map(|it| rate.of(it.cpu, it.memory) / it.cost).fold(0.0, f64::max);
            rate.of(demand.vcpus(), demand.memory_as_vcpus()) / most_per_dollar
        };
        let rates = (1..20).map(|step| Self(f64::from(step) / 20.0)).map(|rate| (bound(&rate), rate));
        rates.max_by(|one, other| one.0.total_cmp(&other.0)).map_or(Self(0.5), |(_, rate)| rate)
    }

    fn of(self, cpu: f64, memory: f64) -> f64 {
        self.0 * cpu + (1.0 - self.0) * memory
    }

    fn worth(self, space: &Space) -> f64 {
        self.of(space.vcpus(), space.memory_as_vcpus()) + WORTH_OF_A_POD * space.resources.pods as f64
    }
}

impl<'a> Round<'a> {
    /// `None` where the lead item can have no node in the `nth` of its zones.
    pub(super) fn propose(&self, batch: &mut Batch<'a>, lead: ItemIndex, nth: usize) -> Option<NodeProposal> {
        let option = batch.items[lead].choices[nth].option.clone()?;
        let target = &option.target;
        let (nodes_left, addresses) = (self.nodes_left(target), target.addresses_for_pods(&self.model)?);
        let types = self.launchable(&option);
        let smallest =
            types.iter().next().filter(|_| nodes_left > 0 && addresses >= option.addressed_pods)?;
        let ideal = self.ideal_vcpus(batch, lead, target).max(target.vcpus(smallest).into());
        let priced = self.price_types(target, &types, ideal);
        let rate = CpuWeight::for_demand(&batch.total, &priced);

        // Enough pod groups to fill the node three times over.
        let mean_size = batch.total.size() / batch.live_items() as f64;
        let sample =
            batch.sample(((3.0 * ideal / mean_size) as usize).clamp(SAMPLED_GROUPS.0, SAMPLED_GROUPS.1));
        let item = |position: &ItemIndex| {
            let item = &batch.items[*position];
            let types = &item.choices[nth].option.as_ref().unwrap_or(&option).types;
            PackItem { group: &item.group, types, pods: item.left.min(item.most_per_node) }
        };
        let items = sample.iter().map(item).collect_vec();

        // Where nodes are limited, holding a fair part of the pods comes before cost.
        let worth_left = rate.worth(&batch.total);
        let fair_part = worth_left / nodes_left as f64;
        let score = |cost: f64, worth: f64| (((1.0 - worth / fair_part) * 1e6) as u32, cost / worth);
        let best_case = |it: &PricedType| {
            let room = &target.supply.rooms[it.at];
            let whole = nodes_left > 1 || batch.total.fits_in(room);
            let part = (1.5 * batch.total.minor_part_in(room)).min(if whole { 1.0 } else { 0.999 });
            score(it.cost, rate.worth(room).min(worth_left * part))
        };
        let mut best_cases = priced.iter().map(|it| (best_case(it), it)).collect_vec();
        best_cases.sort_by(|(one, _), (other, _)| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1)));

        let mut best: Option<((u32, f64), TypeIndex, Filling)> = None;
        for (bound, it) in best_cases.into_iter().take(TYPES_TRIED.0.max(TYPES_TRIED.1 / items.len())) {
            if best.as_ref().is_some_and(|(score, ..)| *score <= bound) {
                break;
            }
            let filling = fill(&items, it.at, &target.supply.rooms[it.at], addresses);
            let variety = self.cost_of_variety(target, &types, it.at, &filling.load);
            let score = score(it.cost * variety, rate.worth(&filling.load));
            if !filling.takes.is_empty() && best.as_ref().is_none_or(|(best, ..)| score < *best) {
                best = Some((score, it.at, filling));
            }
        }
        let (_, tried, filling) = best?;

        let mut holding = types;
        filling.takes.iter().for_each(|(item, _)| holding.intersect_with(items[*item].types));
        let at = self.cheapest_up_to(target, &holding, &filling.load, tried);
        let is_last = batch.total.fits_in(&filling.load);
        let roomier = is_last.then(|| self.roomier(target, &holding, at, &items, &filling.load)).flatten();
        let takes = filling.takes.iter().map(|(item, pods)| (sample[*item], *pods)).collect();
        let addressed =
            filling.takes.iter().map(|(item, pods)| items[*item].group.needs.addressed_pods() * pods);
        let (at, roomy) = (roomier.unwrap_or(at), roomier.is_some());
        Some(NodeProposal {
            option: option.clone(),
            at,
            roomy,
            ceiling: None,
            takes,
            addressed_pods: addressed.sum(),
        })
    }

    /// The types that could be launched now.
    pub(super) fn launchable(&self, option: &LaunchOption) -> TypeSet {
        let mut types = option.types.clone();
        option.target.narrow_to_open(&mut types);
        option.target.narrow_to_limits(&self.model, &mut types, &Resources::default());
        types
    }

    /// Small enough that these pods level the zones, and that one node is a modest part of its zone.
    fn ideal_vcpus(&self, batch: &Batch, lead: ItemIndex, target: &LaunchTarget) -> f64 {
        let (loads, zone, size) = (&self.model.loads, target.zone, batch.total.size());
        let zones = batch.items[lead].choices.len() as f64;
        let owed = (loads.deficit(zone) + loads.share(zone) * size).max(size / zones).min(size);
        let in_limit =
            self.model.usage[target.pool].vcpus_left(target.pool()) / target.pool_types.offered.len() as f64;
        let zone_vcpus = f64::from(loads.vcpus(zone)) + owed.min(in_limit);
        // A zone that has just been emptied is about to be as large as the others.
        let zone_vcpus = zone_vcpus.max(loads.share(zone) * f64::from(loads.total(zone)));
        let ideal = owed.clamp(zone_vcpus * IDEAL_PART.0, zone_vcpus * IDEAL_PART.1).min(in_limit);
        // Pods that need a host each should share the other pods out between them.
        let per_forced_node = 1.25 * size / batch.nodes_forced_by(lead) as f64;
        let ideal = ideal.clamp(IDEAL_VCPUS.0, IDEAL_VCPUS.1).min(per_forced_node.max(2.0));
        ideal.max(1.25 * size / self.nodes_left(target) as f64)
    }

    /// The cheapest type of each shape, up to four times the ideal size.
    fn price_types(&self, target: &LaunchTarget, types: &TypeSet, ideal: f64) -> Vec<PricedType> {
        let (pool_types, cost_of) = (&target.pool_types, self.cost_in(target));
        let vcpus = |at: TypeIndex| f64::from(pool_types[at].info.vcpus);
        let mut cheapest: Vec<Option<(TypeIndex, f64)>> = Vec::new();
        for at in types.iter().take_while(|at| vcpus(*at) <= 4.0 * ideal) {
            let (shape, cost) = (pool_types[at].shape, cost_of(at));
            cheapest.resize(cheapest.len().max(shape + 1), None);
            if cheapest[shape].is_none_or(|(_, least)| cost < least) {
                cheapest[shape] = Some((at, cost));
            }
        }
        let priced = cheapest.into_iter().flatten().map(|(at, cost)| {
            let room = &target.supply.rooms[at];
            let oversize = 1.0 + OVERSIZE_COST * (vcpus(at) / ideal).max(1.0).log2();
            PricedType { at, cost: cost * oversize, cpu: room.vcpus(), memory: room.memory_as_vcpus() }
        });
        priced.collect()
    }

    /// The expected cost of each of a target's types, with the cost of crowding.
    pub(super) fn cost_in<'s>(&self, target: &'s LaunchTarget) -> impl Fn(TypeIndex) -> f64 + use<'s> {
        let (costs, crowded) = (target.costs(self.model.snapshot), self.crowded_in(target));
        move |at| if crowded == Some(at) { costs[at] * CROWDING_COST } else { costs[at] }
    }

    pub(super) fn crowded_in(&self, target: &LaunchTarget) -> Option<TypeIndex> {
        target.pool_types.position(self.model.loads.crowded_type(target.zone).filter(|_| target.is_spot())?)
    }

    pub(super) fn cost_of_variety(
        &self,
        target: &LaunchTarget,
        types: &TypeSet,
        at: TypeIndex,
        load: &Space,
    ) -> f64 {
        if target.pool().min_values.is_empty() {
            return 1.0;
        }
        let mut fleet = target.pool_types.none();
        let holds = |at: &TypeIndex| types.contains(*at) && load.fits_in(&target.supply.rooms[*at]);
        fleet.extend(target.pool_types.fleet_of(at).iter().copied().filter(holds));
        if target.pool_types.short_of_values(&fleet).is_some() { FEW_VALUES_COST } else { 1.0 }
    }

    /// The cheapest type that holds the load and is no larger than `tried`, which does.
    fn cheapest_up_to(
        &self,
        target: &LaunchTarget,
        types: &TypeSet,
        load: &Space,
        tried: TypeIndex,
    ) -> TypeIndex {
        let cost_of = self.cost_in(target);
        let cost = |at: TypeIndex| cost_of(at) * self.cost_of_variety(target, types, at, load);
        let mut best = (tried, cost(tried));
        for at in types.iter().take_while(|at| target.vcpus(*at) <= target.vcpus(tried)) {
            if cost_of(at) < best.1 && load.fits_in(&target.supply.rooms[at]) && cost(at) < best.1 {
                best = (at, cost(at));
            }
        }
        best.0
    }
}
