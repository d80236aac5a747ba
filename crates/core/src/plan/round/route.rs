//! The order of choice: from all that suits a pod, the one slot to use in each zone.

use std::{
    cmp::{Ordering, Reverse},
    rc::Rc,
};

use itertools::Itertools;

use super::{Round, shop::Choice, slot::Slot};
use crate::{
    model::Resources,
    plan::{BalanceMode, index::SubnetIndex, levels::Cell, supply::TypeSet},
};

#[derive(Clone)]
pub struct Candidate {
    pub choice: Rc<Choice>,
    pub standing: Standing,
    /// How badly it misses the pod's soft rules, on keys other than the zone and on the zone.
    pub misses: (i64, i64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Usable,
    /// Out of capacity, quota or addresses, which will pass.
    Blocked,
    /// Ruled out by a limit, an exclusion or a stopped pool.
    Out,
}

/// One zone of a route. In `strict` mode a zone with nothing to launch stays on it, and stops it.
#[derive(Clone)]
pub struct Stop {
    pub cell: Cell,
    pub choice: Option<Rc<Choice>>,
}

pub enum NoRoute {
    NothingUsable,
    /// `strict` mode waits for this zone.
    WaitsFor(Cell),
}

impl Candidate {
    fn liking(&self) -> impl Ord + use<> {
        (self.misses.0, Reverse(self.choice.preference), self.choice.discouraged)
    }

    fn precedence(&self) -> impl Ord + use<> {
        (Reverse(self.choice.slot.menu.pool.priority), self.choice.special)
    }

    /// Spot, then Spot where it has been failing, then on-demand.
    fn tier(&self) -> impl Ord + use<> {
        (!self.choice.slot.is_spot(), self.choice.slot.short)
    }
}

impl Round<'_> {
    pub(super) fn candidates(&self, choices: &[Rc<Choice>]) -> Vec<Candidate> {
        let candidate = |choice: &Rc<Choice>| Candidate {
            standing: self.standing(choice),
            choice: choice.clone(),
            misses: (0, 0),
        };
        choices.iter().map(candidate).collect()
    }

    fn standing(&self, choice: &Choice) -> Standing {
        let slot = &choice.slot;
        let mut types = &choice.types & &*slot.in_bounds.borrow();
        self.narrow_to_limits(slot, &mut types, &Resources::default());
        if types.is_clear() || self.nodes_left(slot) == 0 || slot.is_closed(self.world.snapshot) {
            Standing::Out
        } else if types.is_disjoint(&slot.unblocked) || self.addresses_for_pods(slot) < 1 {
            Standing::Blocked
        } else {
            Standing::Usable
        }
    }

    pub(super) fn nodes_left(&self, slot: &Slot) -> usize {
        self.world.usage[slot.pool].nodes_left(&slot.menu.pool).min(self.launches_left())
    }

    /// Keeps the types that the pool's limits have room for, once `freed` has been given back.
    pub(super) fn narrow_to_limits(&self, slot: &Slot, types: &mut TypeSet, freed: &Resources) {
        let (menu, usage) = (&slot.menu, &self.world.usage[slot.pool]);
        if usage.broken_limit(&menu.pool, &menu.largest, freed).is_some() {
            types.retain(|at| usage.broken_limit(&menu.pool, &menu[at].capacity, freed).is_none());
        }
    }

    pub(super) fn subnet_for(&self, slot: &Slot) -> Option<SubnetIndex> {
        self.world.subnets.roomiest(slot.subnets.as_ref()?)
    }

    /// How many pods a new node could find addresses for.
    pub(super) fn addresses_for_pods(&self, slot: &Slot) -> i64 {
        self.world.subnets.free(self.subnet_for(slot)) - slot.shelf.own_addresses()
    }

    pub(super) fn route(&self, candidates: &[Candidate]) -> Result<Vec<Stop>, NoRoute> {
        let usable = candidates.iter().filter(|it| it.standing == Standing::Usable);
        if self.world.snapshot.policy.mode == BalanceMode::Strict {
            return self.strict_route(candidates, usable.collect());
        }
        let best = usable.min_set_by_key(|it| (it.liking(), it.precedence(), it.tier(), it.misses.1));
        let stops = best.iter().map(|it| it.choice.slot.cell).sorted().dedup().map(|cell| {
            let here = best.iter().filter(|it| it.choice.slot.cell == cell);
            let cheapest = here.min_by(|one, other| self.by_cost(&one.choice, &other.choice));
            Stop { cell, choice: cheapest.map(|it| it.choice.clone()) }
        });
        self.by_level(stops).into_iter().next().ok_or(NoRoute::NothingUsable)
    }

    /// The zone comes first: any pool, at any capacity type, may serve the zones that the best pools permit.
    fn strict_route(&self, all: &[Candidate], usable: Vec<&Candidate>) -> Result<Vec<Stop>, NoRoute> {
        let liking = usable.iter().map(|it| it.liking()).min().ok_or(NoRoute::NothingUsable)?;
        let permitted = all.iter().filter(|it| it.standing != Standing::Out && it.liking() == liking);
        let cells = permitted.min_set_by_key(|it| it.precedence()).into_iter().map(|it| it.choice.slot.cell);
        let stops = cells.sorted().dedup().map(|cell| {
            let here = usable.iter().filter(|it| it.choice.slot.cell == cell);
            let best =
                here.min_set_by_key(|it| (it.choice.slot.short, it.liking(), it.precedence(), it.tier()));
            let cheapest = best.into_iter().min_by(|one, other| self.by_cost(&one.choice, &other.choice));
            Stop { cell, choice: cheapest.map(|it| it.choice.clone()) }
        });
        let mut waited_for = None;
        for route in self.by_level(stops) {
            let neediest = &route[self.neediest(&route)];
            if neediest.choice.is_some() {
                return Ok(route);
            }
            waited_for.get_or_insert(neediest.cell);
        }
        Err(waited_for.map_or(NoRoute::NothingUsable, NoRoute::WaitsFor))
    }

    /// One route for each group and architecture, the cheapest across its zones first.
    fn by_level(&self, stops: impl Iterator<Item = Stop>) -> Vec<Vec<Stop>> {
        let levels = stops.chunk_by(|stop| stop.cell.level);
        let mut routes = levels.into_iter().map(|(_, stops)| stops.collect_vec()).collect_vec();
        let mean_cost = |route: &[Stop]| {
            let costs = route.iter().flat_map(|stop| &stop.choice).map(|it| it.cost(self.world.snapshot));
            let (sum, count) = costs.fold((0.0, 0.0), |(sum, count), cost| (sum + cost, count + 1.0));
            if count > 0.0 { sum / count } else { f64::INFINITY }
        };
        routes.sort_by(|one, other| mean_cost(one).total_cmp(&mean_cost(other)));
        routes
    }

    fn by_cost(&self, one: &Choice, other: &Choice) -> Ordering {
        let (pool, other_pool) = (&one.slot.menu.pool, &other.slot.menu.pool);
        (one.cost(self.world.snapshot).total_cmp(&other.cost(self.world.snapshot)))
            // Whatever else tells two pools apart comes before their names.
            .then_with(|| {
                (&pool.requirements, &pool.limits).cmp(&(&other_pool.requirements, &other_pool.limits))
            })
            .then_with(|| (pool.max_nodes, &pool.name).cmp(&(other_pool.max_nodes, &other_pool.name)))
    }

    /// The position of the zone that is furthest below its share. A tie goes to the higher weight, then the lower cost.
    pub(super) fn neediest(&self, route: &[Stop]) -> usize {
        let (levels, snapshot) = (&self.world.levels, self.world.snapshot);
        let cost = |stop: &Stop| stop.choice.as_ref().map_or(f64::INFINITY, |it| it.cost(snapshot));
        let first = route.iter().position_min_by(|one, other| {
            (levels.deficit(other.cell).total_cmp(&levels.deficit(one.cell)))
                .then_with(|| one.choice.is_none().cmp(&other.choice.is_none()))
                .then_with(|| levels.weight(other.cell).total_cmp(&levels.weight(one.cell)))
                .then_with(|| cost(one).total_cmp(&cost(other)))
        });
        first.unwrap_or(0)
    }
}
