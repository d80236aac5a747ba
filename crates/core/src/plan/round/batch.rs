//! Pods that have the same launch target in each zone, and so are packed together.

use std::rc::Rc;

use foldhash::HashMap;
use typed_index_collections::TiVec;

use super::{options::TopologyValues, zone_choice::ZoneChoice};
use crate::plan::{
    demand::PodGroup,
    index::{CounterIndex, ItemIndex, QueueIndex, TargetIndex},
    loads::ZoneIndex,
    space::Space,
};

/// What two pod groups must share to be packed together.
#[derive(PartialEq, Eq, Hash)]
pub struct BatchKey {
    targets: Vec<Option<(TargetIndex, TopologyValues)>>,
    /// Else plain pods would make a GPU node grow.
    special: bool,
}

impl BatchKey {
    pub fn of(group: &PodGroup, choices: &[ZoneChoice]) -> Self {
        let targets =
            choices.iter().map(|it| it.option.as_ref().map(|it| (it.target.id, it.domains.clone())));
        Self { targets: targets.collect(), special: is_special(group, choices) }
    }
}

/// Whether the pods need a device, or a type that plain pods would not get.
pub fn is_special(group: &PodGroup, choices: &[ZoneChoice]) -> bool {
    !group.space().resources.extended.is_empty()
        || choices.iter().flat_map(|it| &it.option).any(|it| it.special)
}

pub struct BatchItem<'a> {
    pub queue: QueueIndex,
    pub group: Rc<PodGroup<'a>>,
    pub choices: Rc<[ZoneChoice]>,
    pub left: i64,
    /// Honours a preference for separate hosts, as far as that costs little.
    pub most_per_node: i64,
}

#[derive(Default)]
pub struct Batch<'a> {
    /// In placing order.
    pub items: TiVec<ItemIndex, BatchItem<'a>>,
    /// What is left to pack.
    pub total: Space,
    /// Its zone was chosen by its pods' rules.
    pub constrained: bool,
    /// The items that have pods left, and some that no longer do.
    live: Vec<ItemIndex>,
    spent: usize,
    /// No live item comes before this position in `live`.
    first: usize,
    /// How many pods are left that each counter keeps apart.
    host_limited: HashMap<CounterIndex, i64>,
    /// Moves on with each sample, so that every item gets its turn.
    turn: usize,
}

impl<'a> Batch<'a> {
    pub fn constrained() -> Self {
        Self { constrained: true, ..Self::default() }
    }

    /// Adds pods of a queue, which must be the last one added or a new one.
    pub fn push(
        &mut self,
        queue: QueueIndex,
        group: &Rc<PodGroup<'a>>,
        choices: &Rc<[ZoneChoice]>,
        pods: i64,
    ) -> ItemIndex {
        if self.items.last().is_none_or(|last| last.queue != queue) {
            let (group, choices) = (group.clone(), choices.clone());
            let item = BatchItem { queue, group, choices, left: 0, most_per_node: i64::MAX };
            self.live.push(self.items.push_and_get_key(item));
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
        self.total.add(item.group.space(), pods);
        if let Some((counter, _)) = item.group.host_limit() {
            *self.host_limited.entry(counter).or_default() += pods;
        }
    }

    /// The item that the next node is launched for.
    pub fn lead(&self) -> Option<ItemIndex> {
        self.live.get(self.first).copied()
    }

    pub fn first_zone(&self) -> Option<ZoneIndex> {
        Some(self.items[self.lead()?].choices.first()?.zone)
    }

    /// How many nodes an item's rules by host will take, at the least.
    pub fn nodes_forced_by(&self, item: ItemIndex) -> i64 {
        let limit = self.items[item].group.host_limit();
        limit.map_or(1, |(counter, ceiling)| (self.host_limited[&counter] / i64::from(ceiling.max(1))).max(1))
    }

    pub fn live_items(&self) -> usize {
        self.live.len() - self.spent
    }

    /// The lead item, then about `size` other items spread evenly from the largest to the smallest.
    pub fn sample(&mut self, size: usize) -> Vec<ItemIndex> {
        let Some((lead, others)) = self.live[self.first..].split_first() else { return Vec::new() };
        let stride = others.len().div_ceil(size).max(1);
        self.turn += 1;
        let others = others.iter().skip(self.turn % stride).step_by(stride);
        [lead].into_iter().chain(others.filter(|item| self.items[**item].left > 0)).copied().collect()
    }
}
