//! Choosing the next node's type by trying the likeliest ones on the pods that are left.

use std::rc::Rc;

use itertools::Itertools;

use super::{
    Round,
    batch::Batch,
    fill::{Card, Filling, fill},
    shop::Choice,
    slot::Slot,
};
use crate::{
    model::Resources,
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
/// The bounds on how many classes are tried on one node.
const HAND: (usize, usize) = (24, 256);
/// The types tried for one node: at least the first number, and more while types times classes is below the second.
const TRIALS: (usize, usize) = (6, 256);

/// A node that would be worth launching.
pub struct Draft {
    pub choice: Rc<Choice>,
    pub at: TypeIndex,
    /// Larger than its pods need.
    pub roomy: bool,
    /// Items of the batch, each with a number of its pods.
    pub takes: Vec<(ItemIndex, i64)>,
}

/// A type with what it costs.
#[derive(Clone, Copy)]
struct Contender {
    at: TypeIndex,
    cost: f64,
    cpu: f64,
    memory: f64,
}

/// How much of a pod's worth lies in its CPU, the rest being in its memory.
#[derive(Clone, Copy)]
struct Rate(f64);

impl Rate {
    /// The dual of the cheapest fractional cover of the demand: at this rate, the types of that cover break even.
    fn for_demand(demand: &Space, contenders: &[Contender]) -> Self {
        let bound = |rate: &Self| {
            let most_per_dollar =
                contenders.iter().map(|it| rate.of(it.cpu, it.memory) / it.cost).fold(0.0, f64::max);
            rate.of(demand.cpu(), demand.memory()) / most_per_dollar
        };
        let rates = (1..20).map(|step| Self(f64::from(step) / 20.0)).map(|rate| (bound(&rate), rate));
        rates.max_by(|one, other| one.0.total_cmp(&other.0)).map_or(Self(0.5), |(_, rate)| rate)
    }

    fn of(self, cpu: f64, memory: f64) -> f64 {
        self.0 * cpu + (1.0 - self.0) * memory
    }

    fn worth(self, space: &Space) -> f64 {
        self.of(space.cpu(), space.memory()) + WORTH_OF_A_POD * space.resources.pods as f64
    }
}

impl<'a> Round<'a> {
    /// `None` where the seed can have no node at this stop of its route.
    pub(super) fn draft(&self, batch: &mut Batch<'a>, seed: ItemIndex, stop: usize) -> Option<Draft> {
        let choice = batch.items[seed].route[stop].choice.clone()?;
        let slot = &choice.slot;
        let (nodes_left, addresses) = (self.nodes_left(slot), self.addresses_for_pods(slot));
        let types = self.buyable(&choice);
        let smallest = types.iter().next().filter(|_| nodes_left > 0 && addresses > 0)?;
        let ideal = self.ideal_vcpus(batch, seed, slot).max(slot.menu[smallest].it.vcpus.into());
        let contenders = self.contenders(slot, &types, ideal);
        let rate = Rate::for_demand(&batch.total, &contenders);

        // Enough classes to fill the node three times over.
        let bulk_of_a_class = batch.total.bulk() / batch.live_items() as f64;
        let sample = batch.sample(((3.0 * ideal / bulk_of_a_class) as usize).clamp(HAND.0, HAND.1));
        let card = |position: &ItemIndex| {
            let item = &batch.items[*position];
            let types = &item.route[stop].choice.as_ref().unwrap_or(&choice).types;
            Card { class: &item.class, types, pods: item.left.min(item.most_per_node) }
        };
        let hand = sample.iter().map(card).collect_vec();

        // Where nodes are rationed, holding a fair part of the pods comes before cost.
        let worth_left = rate.worth(&batch.total);
        let fair_part = worth_left / nodes_left as f64;
        let score = |cost: f64, worth: f64| (((1.0 - worth / fair_part) * 1e6) as u32, cost / worth);
        let best_case = |it: &Contender| {
            let room = &slot.shelf.rooms[it.at];
            let whole = nodes_left > 1 || batch.total.fits_in(room);
            let part = (1.5 * batch.total.minor_part_in(room)).min(if whole { 1.0 } else { 0.999 });
            score(it.cost, rate.worth(room).min(worth_left * part))
        };
        let mut hopes = contenders.iter().map(|it| (best_case(it), it)).collect_vec();
        hopes.sort_by(|(one, _), (other, _)| one.0.cmp(&other.0).then(one.1.total_cmp(&other.1)));

        let mut best: Option<((u32, f64), TypeIndex, Filling)> = None;
        for (hope, contender) in hopes.into_iter().take(TRIALS.0.max(TRIALS.1 / hand.len())) {
            if best.as_ref().is_some_and(|(score, ..)| *score <= hope) {
                break;
            }
            let mut room = slot.shelf.rooms[contender.at].clone();
            room.resources.pods = room.resources.pods.min(addresses);
            let filling = fill(&hand, contender.at, &room);
            let variety = self.cost_of_variety(slot, &types, contender.at, &filling.load);
            let score = score(contender.cost * variety, rate.worth(&filling.load));
            if !filling.takes.is_empty() && best.as_ref().is_none_or(|(best, ..)| score < *best) {
                best = Some((score, contender.at, filling));
            }
        }
        let (_, tried, filling) = best?;

        let mut holding = types;
        filling.takes.iter().for_each(|(card, _)| holding.intersect_with(hand[*card].types));
        let at = self.cheapest_up_to(slot, &holding, &filling.load, tried);
        let is_last = batch.total.fits_in(&filling.load);
        let roomier = is_last.then(|| self.roomier(slot, &holding, at, &hand, &filling.load)).flatten();
        let takes = filling.takes.iter().map(|(card, pods)| (sample[*card], *pods)).collect();
        Some(Draft { choice: choice.clone(), at: roomier.unwrap_or(at), roomy: roomier.is_some(), takes })
    }

    /// The types that could be launched now.
    pub(super) fn buyable(&self, choice: &Choice) -> TypeSet {
        let mut types = choice.types.clone();
        choice.slot.narrow_to_open(&mut types);
        self.narrow_to_limits(&choice.slot, &mut types, &Resources::default());
        types
    }

    /// Small enough that these pods level the zones, and that one node is a modest part of its zone.
    fn ideal_vcpus(&self, batch: &Batch, seed: ItemIndex, slot: &Slot) -> f64 {
        let (levels, cell, bulk) = (&self.world.levels, slot.cell, batch.total.bulk());
        let zones = batch.items[seed].route.len() as f64;
        let owed = (levels.deficit(cell) + levels.share(cell) * bulk).max(bulk / zones).min(bulk);
        let in_limit =
            self.world.usage[slot.pool].vcpus_left(&slot.menu.pool) / slot.menu.offered.len() as f64;
        let zone = f64::from(levels.vcpus(cell)) + owed.min(in_limit);
        // A zone that has just been emptied is about to be as large as the others.
        let zone = zone.max(levels.share(cell) * f64::from(levels.total(cell)));
        let ideal = owed.clamp(zone * IDEAL_PART.0, zone * IDEAL_PART.1).min(in_limit);
        // Pods that need a host each should share the other pods out between them.
        let per_forced_node = 1.25 * bulk / batch.nodes_forced_by(seed) as f64;
        let ideal = ideal.clamp(IDEAL_VCPUS.0, IDEAL_VCPUS.1).min(per_forced_node.max(2.0));
        ideal.max(1.25 * bulk / self.nodes_left(slot) as f64)
    }

    /// The cheapest type of each shape, up to four times the ideal size.
    fn contenders(&self, slot: &Slot, types: &TypeSet, ideal: f64) -> Vec<Contender> {
        let (menu, cost_of) = (&slot.menu, self.cost_in(slot));
        let vcpus = |at: TypeIndex| f64::from(menu[at].it.vcpus);
        let mut cheapest: Vec<Option<(TypeIndex, f64)>> = Vec::new();
        for at in types.iter().take_while(|at| vcpus(*at) <= 4.0 * ideal) {
            let (shape, cost) = (menu[at].shape, cost_of(at));
            cheapest.resize(cheapest.len().max(shape + 1), None);
            if cheapest[shape].is_none_or(|(_, least)| cost < least) {
                cheapest[shape] = Some((at, cost));
            }
        }
        let contenders = cheapest.into_iter().flatten().map(|(at, cost)| {
            let room = &slot.shelf.rooms[at];
            let oversize = 1.0 + OVERSIZE_COST * (vcpus(at) / ideal).max(1.0).log2();
            Contender { at, cost: cost * oversize, cpu: room.cpu(), memory: room.memory() }
        });
        contenders.collect()
    }

    /// The expected cost of each of a slot's types, with the cost of crowding.
    pub(super) fn cost_in<'s>(&self, slot: &'s Slot) -> impl Fn(TypeIndex) -> f64 + use<'s> {
        let (costs, crowded) = (slot.costs(self.world.snapshot), self.crowded_in(slot));
        move |at| if crowded == Some(at) { costs[at] * CROWDING_COST } else { costs[at] }
    }

    pub(super) fn crowded_in(&self, slot: &Slot) -> Option<TypeIndex> {
        slot.menu.position(self.world.levels.crowded_type(slot.cell).filter(|_| slot.is_spot())?)
    }

    pub(super) fn cost_of_variety(&self, slot: &Slot, types: &TypeSet, at: TypeIndex, load: &Space) -> f64 {
        if slot.menu.pool.min_values.is_empty() {
            return 1.0;
        }
        let mut fleet = slot.menu.none();
        let holds = |at: &TypeIndex| types.contains(*at) && load.fits_in(&slot.shelf.rooms[*at]);
        fleet.extend(slot.menu.fleet_of(at).iter().copied().filter(holds));
        if slot.menu.short_of_values(&fleet).is_some() { FEW_VALUES_COST } else { 1.0 }
    }

    /// The cheapest type that holds the load and is no larger than `tried`, which does.
    fn cheapest_up_to(&self, slot: &Slot, types: &TypeSet, load: &Space, tried: TypeIndex) -> TypeIndex {
        let (cost_of, vcpus) = (self.cost_in(slot), |at: TypeIndex| slot.menu[at].it.vcpus);
        let cost = |at: TypeIndex| cost_of(at) * self.cost_of_variety(slot, types, at, load);
        let mut best = (tried, cost(tried));
        for at in types.iter().take_while(|at| vcpus(*at) <= vcpus(tried)) {
            if cost_of(at) < best.1 && load.fits_in(&slot.shelf.rooms[at]) && cost(at) < best.1 {
                best = (at, cost(at));
            }
        }
        best.0
    }
}
