//! A little room for the next pods, so that pods that come one at a time do not get a fleet of small nodes.

use super::{
    Round,
    fill::{PackItem, fill},
    target::LaunchTarget,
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
    /// A larger type than `current` that would serve more pods like `items` for less.
    /// One node of a round gets it.
    pub(super) fn roomier(
        &self,
        target: &LaunchTarget,
        types: &TypeSet,
        current: TypeIndex,
        items: &[PackItem],
        load: &Space,
    ) -> Option<TypeIndex> {
        let model = &self.model;
        let vcpus = |target: &LaunchTarget, at: TypeIndex| f64::from(target.vcpus(at));
        // A group that this round builds from nothing has not shown that more pods follow.
        let spare = spare_vcpus(f64::from(model.loads.total(target.zone)) - model.planned_vcpus(target.zone))
            .min(model.usage[target.pool].vcpus_left(target.pool()) / 4.0);
        if spare <= 0.0 || self.launches.get(self.last_roomy).is_some_and(|it| it.roomy) {
            return None;
        }
        let endless: Vec<_> = items.iter().map(|item| PackItem { pods: i64::MAX, ..*item }).collect();
        let cost_of = self.cost_in(target);
        let cost_when_full = |at: TypeIndex| {
            let full = fill(&endless, at, &target.supply.rooms[at], i64::MAX).load;
            cost_of(at) * self.cost_of_variety(target, types, at, load) / full.size()
        };
        let larger = types.iter().filter(|at| vcpus(target, *at) > vcpus(target, current));
        let (cost, at) = larger
            .take_while(|at| vcpus(target, *at) <= load.vcpus() + spare)
            .filter(|at| load.fits_in(&target.supply.rooms[*at]))
            .map(|at| (cost_when_full(at), at))
            .min_by(|one, other| one.0.total_cmp(&other.0))?;
        (cost < WORTHWHILE * cost_when_full(current)).then_some(at)
    }
}
