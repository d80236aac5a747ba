//! A little room for the next pods, so that pods that come one at a time do not get a fleet of small nodes.

use super::{
    Round,
    fill::{Card, fill},
    slot::Slot,
};
use crate::plan::{index::TypeIndex, space::Space, supply::TypeSet};

/// The idle room that a group may carry, as a part of its vCPUs and at most.
const SPARE: (f64, f64) = (0.06, 16.0);
/// Once it is full, the larger node must cost at most this part as much for each pod.
const WORTHWHILE: f64 = 0.95;

/// How many vCPUs may stand idle in a group of this size.
pub fn spare_vcpus(total_vcpus: f64) -> f64 {
    (SPARE.0 * total_vcpus).min(SPARE.1)
}

impl Round<'_> {
    /// A larger type than `snug` that would serve more pods like those of `hand` for less. One node of a round gets it.
    pub(super) fn roomier(
        &self,
        slot: &Slot,
        types: &TypeSet,
        snug: TypeIndex,
        hand: &[Card],
        load: &Space,
    ) -> Option<TypeIndex> {
        let (world, opened) = (&self.world, &self.launches);
        let vcpus = |slot: &Slot, at: TypeIndex| f64::from(slot.menu[at].it.vcpus);
        // A group that this round builds from nothing has not shown that more pods follow.
        let new = opened.iter().filter(|it| it.choice.slot.cell.level == slot.cell.level);
        let new: f64 = new.map(|it| vcpus(&it.choice.slot, it.at)).sum();
        let spare = spare_vcpus(f64::from(world.levels.total(slot.cell)) - new)
            .min(world.usage[slot.pool].vcpus_left(&slot.menu.pool) / 4.0);
        if spare <= 0.0 || opened.iter().any(|it| it.roomy) {
            return None;
        }
        let endless: Vec<_> = hand.iter().map(|card| Card { pods: i64::MAX, ..*card }).collect();
        let cost_of = self.cost_in(slot);
        let cost_when_full = |at: TypeIndex| {
            let full = fill(&endless, at, &slot.shelf.rooms[at]).load;
            cost_of(at) * self.cost_of_variety(slot, types, at, load) / full.bulk()
        };
        let larger = types.iter().filter(|at| vcpus(slot, *at) > vcpus(slot, snug));
        let (cost, at) = larger
            .take_while(|at| vcpus(slot, *at) <= load.cpu() + spare)
            .filter(|at| load.fits_in(&slot.shelf.rooms[*at]))
            .map(|at| (cost_when_full(at), at))
            .min_by(|one, other| one.0.total_cmp(&other.0))?;
        (cost < WORTHWHILE * cost_when_full(snug)).then_some(at)
    }
}
