//! The order of choice: from all that suits a pod, the one option to use in each zone.

use std::{
    cmp::{Ordering, Reverse},
    rc::Rc,
};

use itertools::Itertools;

use super::{
    Round,
    options::LaunchOption,
    target::{Availability, LaunchTarget},
};
use crate::plan::{BalanceMode, loads::ZoneIndex, zone_need::ZoneNeed};

#[derive(Clone)]
pub struct RatedOption {
    pub option: Rc<LaunchOption>,
    pub availability: Availability,
    /// How badly it misses the pod's soft rules, on keys other than the zone and on the zone.
    pub misses: (i64, i64),
}

/// What to launch in one zone. In `strict` mode a zone with no option is listed too, and is waited for.
#[derive(Clone)]
pub struct ZoneChoice {
    pub zone: ZoneIndex,
    pub option: Option<Rc<LaunchOption>>,
}

pub enum NoZone {
    NothingUsable,
    /// `strict` mode waits for this zone.
    WaitsFor(ZoneIndex),
}

impl RatedOption {
    fn rank(&self) -> impl Ord + use<> {
        (self.misses.0, Reverse(self.option.preference), self.option.discouraged)
    }

    fn precedence(&self) -> impl Ord + use<> {
        (Reverse(self.option.target.pool().priority), self.option.special)
    }

    /// Spot, then Spot where it has been failing, then on-demand.
    fn tier(&self) -> impl Ord + use<> {
        (!self.option.target.is_spot(), self.option.target.short)
    }
}

impl Round<'_> {
    pub(super) fn rate(&self, options: &[Rc<LaunchOption>]) -> Vec<RatedOption> {
        let rate = |option: &Rc<LaunchOption>| RatedOption {
            availability: self.availability(option),
            option: option.clone(),
            misses: (0, 0),
        };
        options.iter().map(rate).collect()
    }

    fn availability(&self, option: &LaunchOption) -> Availability {
        if self.launches_left() == 0 {
            return Availability::Out;
        }
        option.target.availability(&self.model, &option.types, option.addressed_pods)
    }

    pub(super) fn nodes_left(&self, target: &LaunchTarget) -> usize {
        self.model.usage[target.pool].nodes_left(target.pool()).min(self.launches_left())
    }

    pub(super) fn choose_zones(&self, rated: &[RatedOption]) -> Result<Vec<ZoneChoice>, NoZone> {
        let usable = rated.iter().filter(|it| it.availability == Availability::Usable);
        if self.model.snapshot.policy.mode == BalanceMode::Strict {
            return self.choose_zones_strictly(rated, usable.collect());
        }
        let best = usable.min_set_by_key(|it| (it.rank(), it.precedence(), it.tier(), it.misses.1));
        let per_zone = best.iter().map(|it| it.option.target.zone).sorted().dedup().map(|zone| {
            let here = best.iter().filter(|it| it.option.target.zone == zone);
            ZoneChoice { zone, option: self.cheapest(here) }
        });
        self.by_arch_group(per_zone).into_iter().next().ok_or(NoZone::NothingUsable)
    }

    /// The zone comes first: any pool, at any capacity type, may serve the zones that the best pools permit.
    fn choose_zones_strictly(
        &self,
        all: &[RatedOption],
        usable: Vec<&RatedOption>,
    ) -> Result<Vec<ZoneChoice>, NoZone> {
        let rank = usable.iter().map(|it| it.rank()).min().ok_or(NoZone::NothingUsable)?;
        let permitted = all.iter().filter(|it| it.availability != Availability::Out && it.rank() == rank);
        let first = permitted.min_set_by_key(|it| it.precedence());
        let per_zone = first.iter().map(|it| it.option.target.zone).sorted().dedup().map(|zone| {
            let here = usable.iter().filter(|it| it.option.target.zone == zone);
            let best =
                here.min_set_by_key(|it| (it.option.target.short, it.rank(), it.precedence(), it.tier()));
            ZoneChoice { zone, option: self.cheapest(best.into_iter()) }
        });
        let mut waited_for = None;
        for choices in self.by_arch_group(per_zone) {
            let neediest = &choices[self.neediest(&choices)];
            if neediest.option.is_some() {
                return Ok(choices);
            }
            waited_for.get_or_insert(neediest.zone);
        }
        Err(waited_for.map_or(NoZone::NothingUsable, NoZone::WaitsFor))
    }

    /// One list of zones for each group and architecture, the cheapest across its zones first.
    fn by_arch_group(&self, per_zone: impl Iterator<Item = ZoneChoice>) -> Vec<Vec<ZoneChoice>> {
        let chunks = per_zone.chunk_by(|choice| choice.zone.arch_group);
        let mut by_group = chunks.into_iter().map(|(_, per_zone)| per_zone.collect_vec()).collect_vec();
        let mean_cost = |choices: &[ZoneChoice]| {
            let costs = choices.iter().flat_map(|it| &it.option).map(|it| it.cost(self.model.snapshot));
            let (sum, count) = costs.fold((0.0, 0.0), |(sum, count), cost| (sum + cost, count + 1.0));
            if count > 0.0 { sum / count } else { f64::INFINITY }
        };
        by_group.sort_by(|one, other| mean_cost(one).total_cmp(&mean_cost(other)));
        by_group
    }

    fn cheapest<'r>(&self, rated: impl Iterator<Item = &'r &'r RatedOption>) -> Option<Rc<LaunchOption>> {
        rated.map(|it| &it.option).min_by(|one, other| self.by_cost(one, other)).cloned()
    }

    fn by_cost(&self, one: &LaunchOption, other: &LaunchOption) -> Ordering {
        (one.cost(self.model.snapshot).total_cmp(&other.cost(self.model.snapshot)))
            .then_with(|| one.target.pool().tie_breaker().cmp(&other.target.pool().tie_breaker()))
    }

    /// The position of the zone that is furthest below its share. A tie goes to the higher weight, then the lower cost.
    pub(super) fn neediest(&self, choices: &[ZoneChoice]) -> usize {
        let (loads, snapshot) = (&self.model.loads, self.model.snapshot);
        let cost = |choice: &ZoneChoice| choice.option.as_ref().map_or(f64::INFINITY, |it| it.cost(snapshot));
        let need = |it: &ZoneChoice| ZoneNeed {
            deficit: loads.deficit(it.zone),
            waits: it.option.is_none(),
            weight: loads.weight(it.zone),
        };
        let first = choices.iter().position_min_by(|one, other| {
            need(one).order(need(other)).then_with(|| cost(one).total_cmp(&cost(other)))
        });
        first.unwrap_or(0)
    }
}
