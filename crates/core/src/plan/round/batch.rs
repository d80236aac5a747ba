//! Pods that take the same route, and so are packed together.

use std::rc::Rc;

use foldhash::HashMap;
use typed_index_collections::TiVec;

use super::{route::Stop, shop::Pin};
use crate::plan::{
    demand::Class,
    index::{CounterIndex, ItemIndex, QueueIndex, TargetIndex},
    levels::Cell,
    space::Space,
};

/// What two routes must share for their pods to be packed together.
#[derive(PartialEq, Eq, Hash)]
pub struct Likeness {
    stops: Vec<Option<(TargetIndex, Pin)>>,
    /// Else plain pods would make a GPU node grow.
    special: bool,
}

impl Likeness {
    pub fn of(class: &Class, route: &[Stop]) -> Self {
        let stops = route.iter().map(|stop| stop.choice.as_ref().map(|it| (it.slot.id, it.pin.clone())));
        Self { stops: stops.collect(), special: is_special(class, route) }
    }
}

/// Whether the pods need a device, or a type that plain pods would not get.
pub fn is_special(class: &Class, route: &[Stop]) -> bool {
    !class.space().resources.extended.is_empty()
        || route.iter().flat_map(|it| &it.choice).any(|it| it.special)
}

pub struct Item<'a> {
    pub queue: QueueIndex,
    pub class: Rc<Class<'a>>,
    pub route: Rc<[Stop]>,
    pub left: i64,
    /// Honours a wish to be on separate hosts, as far as that costs little.
    pub most_per_node: i64,
}

#[derive(Default)]
pub struct Batch<'a> {
    /// In placing order.
    pub items: TiVec<ItemIndex, Item<'a>>,
    /// What is left to pack.
    pub total: Space,
    /// Its zone was chosen by its pods' rules.
    pub tied: bool,
    /// The items that have pods left, and some that no longer do.
    live: Vec<ItemIndex>,
    spent: usize,
    /// No live item comes before this position in `live`.
    first: usize,
    /// How many pods are left that each counter keeps apart.
    solitary: HashMap<CounterIndex, i64>,
    /// Moves on with each sample, so that every item gets its turn.
    turn: usize,
}

impl<'a> Batch<'a> {
    pub fn tied() -> Self {
        Self { tied: true, ..Self::default() }
    }

    /// Adds pods of a queue, which must be the last one added or a new one.
    pub fn push(
        &mut self,
        queue: QueueIndex,
        class: &Rc<Class<'a>>,
        route: &Rc<[Stop]>,
        pods: i64,
    ) -> ItemIndex {
        if self.items.last().is_none_or(|last| last.queue != queue) {
            let (class, route) = (class.clone(), route.clone());
            self.live.push(self.items.push_and_get_key(Item { queue, class, route, left: 0, most_per_node: i64::MAX }));
        }
        let item = ItemIndex(self.items.len() - 1);
        self.shift(item, pods);
        item
    }

    pub fn take(&mut self, item: ItemIndex, pods: i64) {
        self.shift(item, -pods);
        self.spent += usize::from(pods > 0 && self.items[item].left == 0);
        if 4 * self.spent > self.live.len() {
            self.live.retain(|item| self.items[*item].left > 0);
            (self.spent, self.first) = (0, 0);
        }
        while self.live.get(self.first).is_some_and(|item| self.items[*item].left == 0) {
            self.first += 1;
        }
    }

    /// Leaves an item's pods for a later try.
    pub fn set_aside(&mut self, item: ItemIndex) {
        self.take(item, self.items[item].left);
    }

    fn shift(&mut self, item: ItemIndex, pods: i64) {
        let item = &mut self.items[item];
        item.left += pods;
        self.total.add(item.class.space(), pods);
        if let Some((counter, _)) = item.class.solitude() {
            *self.solitary.entry(counter).or_default() += pods;
        }
    }

    /// The item that the next node is launched for.
    pub fn seed(&self) -> Option<ItemIndex> {
        self.live.get(self.first).copied()
    }

    pub fn first_cell(&self) -> Option<Cell> {
        Some(self.items[self.seed()?].route.first()?.cell)
    }

    /// How many nodes an item's rules by host will take, at the least.
    pub fn nodes_forced_by(&self, item: ItemIndex) -> i64 {
        let solitude = self.items[item].class.solitude();
        solitude.map_or(1, |(counter, ceiling)| (self.solitary[&counter] / i64::from(ceiling.max(1))).max(1))
    }

    pub fn live_items(&self) -> usize {
        self.live.len() - self.spent
    }

    /// The seed, then about `size` other items spread evenly from the largest to the smallest.
    pub fn sample(&mut self, size: usize) -> Vec<ItemIndex> {
        let Some((seed, others)) = self.live[self.first..].split_first() else { return Vec::new() };
        let stride = others.len().div_ceil(size).max(1);
        self.turn += 1;
        let others = others.iter().skip(self.turn % stride).step_by(stride);
        [seed].into_iter().chain(others.filter(|item| self.items[**item].left > 0)).copied().collect()
    }
}
