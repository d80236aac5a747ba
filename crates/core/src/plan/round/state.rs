//! What a round keeps while it runs.

use std::rc::Rc;

use super::shop::{Choice, Shop};
use crate::{
    model::Pod,
    plan::{
        PoolReason, Replacement, Snapshot, ZoneReason,
        demand::Queue,
        index::{NodeIndex, TypeIndex},
        world::{Mark, World},
    },
};

pub struct Round<'a> {
    pub world: World<'a>,
    pub(super) shop: Shop<'a>,
    /// One for each of the world's planned berths.
    pub(super) launches: Vec<Launch>,
    /// The first berth that may still take pods and change its type.
    pub(super) first_new: NodeIndex,
    pub(super) opened: usize,
    pub(super) most_launches: usize,
}

pub struct Launch {
    pub choice: Rc<Choice>,
    /// Its first choice of type.
    pub at: TypeIndex,
    pub crowded: Option<TypeIndex>,
    /// Larger than its pods need.
    pub roomy: bool,
    pub why: (PoolReason, ZoneReason),
}

impl<'a> Round<'a> {
    /// `movers` are all the pods that may be placed.
    pub fn new(snapshot: &'a Snapshot, movers: impl Iterator<Item = &'a Pod>) -> Self {
        let world = World::new(snapshot, movers);
        Self {
            first_new: world.existing,
            world,
            shop: Shop::default(),
            launches: Vec::new(),
            opened: 0,
            most_launches: usize::MAX,
        }
    }

    pub fn queues(&mut self, pods: impl IntoIterator<Item = &'a Pod>) -> Vec<Queue<'a>> {
        self.world.demand.queues(&mut self.world.topology, pods)
    }

    pub(super) fn launches_left(&self) -> usize {
        self.most_launches - self.opened
    }

    /// Starts a new set of launches, within these bounds.
    pub fn allow(&mut self, bounds: &Replacement) {
        (self.first_new, self.opened, self.most_launches) =
            (self.world.berths.next_key(), 0, bounds.max_nodes);
        self.shop.bound_by(bounds);
    }

    pub fn undo(&mut self, mark: Mark) {
        self.world.undo(mark);
        self.launches.truncate(self.world.berths.len() - self.world.existing.0);
    }
}
