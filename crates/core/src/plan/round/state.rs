//! What a round keeps while it runs.

use std::rc::Rc;

use super::{option_cache::OptionCache, options::LaunchOption};
use crate::{
    model::{Pod, UsdPerHour},
    plan::{
        PoolReason, Replacement, Snapshot, ZoneReason,
        cluster::{Checkpoint, ClusterModel},
        demand::Queue,
        index::{NodeIndex, TypeIndex},
    },
};

pub struct Round<'a> {
    pub model: ClusterModel<'a>,
    pub(super) options: OptionCache<'a>,
    /// One for each of the model's planned nodes.
    pub(super) launches: Vec<Launch>,
    /// Among those, the last that was opened with room to spare, if any was.
    pub(super) last_roomy: usize,
    /// The first node that may still take pods and change its type.
    pub(super) first_new: NodeIndex,
    pub(super) opened: usize,
    pub(super) most_launches: usize,
}

pub struct Launch {
    pub option: Rc<LaunchOption>,
    /// Its first choice of type.
    pub at: TypeIndex,
    pub crowded: Option<TypeIndex>,
    /// Larger than its pods need.
    pub roomy: bool,
    /// What an on-demand node in its place would cost.
    pub ceiling: Option<UsdPerHour>,
    pub why: (PoolReason, ZoneReason),
}

impl<'a> Round<'a> {
    /// `to_place` holds all the pods that may be placed.
    pub fn new(snapshot: &'a Snapshot, to_place: impl Iterator<Item = &'a Pod>) -> Self {
        let model = ClusterModel::new(snapshot, to_place);
        Self {
            first_new: model.existing,
            model,
            options: OptionCache::default(),
            launches: Vec::new(),
            last_roomy: 0,
            opened: 0,
            most_launches: usize::MAX,
        }
    }

    pub fn queues(&mut self, pods: impl IntoIterator<Item = &'a Pod>) -> Vec<Queue<'a>> {
        self.model.demand.queues(&mut self.model.topology, pods)
    }

    pub(super) fn launches_left(&self) -> usize {
        self.most_launches - self.opened
    }

    /// Starts a new set of launches, within these bounds.
    pub fn allow(&mut self, bounds: &Replacement) {
        (self.first_new, self.opened, self.most_launches) =
            (self.model.nodes.next_key(), 0, bounds.max_nodes);
        self.options.bound_by(bounds);
    }

    pub fn undo(&mut self, checkpoint: Checkpoint) {
        self.model.undo(checkpoint);
        self.launches.truncate(self.model.nodes.len() - self.model.existing.0);
    }
}
