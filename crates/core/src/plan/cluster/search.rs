//! Finding a node with room for a pod, without looking at them all.

use super::{ClusterModel, finder::BLOCK};
use crate::plan::{
    demand::{PodGroup, Queue},
    index::NodeIndex,
};

impl<'a> ClusterModel<'a> {
    /// Whether kube-scheduler would put the pod there now.
    pub fn admits(&mut self, group: &PodGroup, at: NodeIndex) -> bool {
        self.suits(group, at) && self.topology.broken(&group.rules, &self.nodes[at].location).is_none()
    }

    /// Sets room aside for good, if the node suits the pod but for the rules between pods.
    pub fn reserve(&mut self, group: &PodGroup, at: NodeIndex) -> bool {
        let suits = self.suits(group, at);
        self.nodes[at].free.add(group.space(), -i64::from(suits));
        suits
    }

    /// All but the rules between pods.
    fn suits(&mut self, group: &PodGroup, at: NodeIndex) -> bool {
        let (node, needs) = (&self.nodes[at], &group.needs);
        if !node.takes_pods || !needs.space.fits_in(&node.free) {
            return false;
        }
        if at >= self.existing {
            return node.next_addresses(group) <= self.subnets.free(node.subnet)
                && needs.node.admits(node.view())
                && self.spares_placed_pods(group, at);
        }
        let verdicts = &mut self.finder.verdicts;
        verdicts.resize_with(verdicts.len().max(needs.constraints_id.0 + 1), Default::default);
        let (tried, passed) = &mut verdicts[needs.constraints_id.0];
        if !tried.contains(at.0) {
            tried.grow_and_insert(at.0);
            if needs.node.admits(node.view()) {
                passed.grow_and_insert(at.0);
            }
        }
        passed.contains(at.0)
    }

    /// Whether a planned node's pods would still fit it if kube-scheduler took this one before them.
    fn spares_placed_pods(&self, group: &PodGroup, at: NodeIndex) -> bool {
        let node = &self.nodes[at];
        group.host_counters.is_empty()
            || (node.placed_pods.iter().flat_map(|(placed, _)| &placed.host_ceilings))
                .filter(|(counter, _)| group.host_counters.contains(counter))
                .all(|(counter, ceiling)| self.topology.count_at(*counter, &node.location) < *ceiling)
    }

    /// The first node from `cursor` on that admits the pod. The cursor moves past those that never will.
    pub fn find(&mut self, group: &PodGroup, cursor: &mut NodeIndex) -> Option<NodeIndex> {
        let (may_change, node) = (group.has_wide_rules(), &group.needs.node);
        let (mut first, mut held) = (cursor.0, false);
        while first < self.nodes.len()
            && let Some(block) =
                self.finder.next_block(first / BLOCK, group.space(), node.selector, node.affinity)
            && block * BLOCK < self.nodes.len()
        {
            let (start, end) = (block * BLOCK, self.nodes.len().min((block + 1) * BLOCK));
            let mut has_room = false;
            for at in (first.max(start)..end).map(NodeIndex) {
                if !self.suits(group, at) {
                    continue;
                }
                has_room = true;
                if !held {
                    (*cursor, held) = (at, may_change);
                }
                if self.topology.broken(&group.rules, &self.nodes[at].location).is_none() {
                    return Some(at);
                }
            }
            if !has_room {
                self.finder.tighten(block, &self.nodes.raw[start..end]);
            }
            first = end;
        }
        if !held {
            *cursor = self.nodes.next_key().max(*cursor);
        }
        None
    }

    /// Places as many of the queue's pods as fit on the nodes from `first` on, and tells whether any did.
    pub fn place_queue(&mut self, queue: &mut Queue<'a>, first: NodeIndex) -> bool {
        let (mut cursor, before) = (first, queue.pods.len());
        while !queue.pods.is_empty()
            && queue.group.obstacle.is_none()
            && let Some(at) = self.find(&queue.group, &mut cursor)
        {
            self.place_next(queue, at);
        }
        queue.pods.len() < before
    }

    /// Places whatever fits the room that there is.
    pub fn place_all(&mut self, queues: &mut [Queue<'a>]) {
        let mut moved = false;
        for queue in queues.iter_mut() {
            moved |= self.place_queue(queue, NodeIndex(0));
        }
        // One pod's place can satisfy another's affinity or spread.
        while std::mem::take(&mut moved) {
            for queue in queues.iter_mut().filter(|it| it.group.follows || it.group.has_wide_rules()) {
                moved |= self.place_queue(queue, NodeIndex(0));
            }
        }
    }
}
