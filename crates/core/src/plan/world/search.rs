//! Finding a node with room for a pod, without looking at them all.

use super::{World, finder::BLOCK};
use crate::plan::{
    demand::{Class, Queue},
    index::NodeIndex,
};

impl<'a> World<'a> {
    /// Whether kube-scheduler would put the pod there now.
    pub fn admits(&mut self, class: &Class, at: NodeIndex) -> bool {
        self.suits(class, at) && self.topology.broken(&class.rules, &self.berths[at].site).is_none()
    }

    /// Sets room aside for good, if the node suits the pod but for the rules between pods.
    pub fn reserve(&mut self, class: &Class, at: NodeIndex) -> bool {
        let suits = self.suits(class, at);
        self.berths[at].free.add(class.space(), -i64::from(suits));
        suits
    }

    /// All but the rules between pods.
    fn suits(&mut self, class: &Class, at: NodeIndex) -> bool {
        let (berth, need) = (&self.berths[at], &class.need);
        if !berth.takes_pods || !need.space.fits_in(&berth.free) {
            return false;
        }
        if at >= self.existing {
            return berth.next_address() <= self.subnets.free(berth.subnet)
                && need.fit.admits(berth.view())
                && self.spares_guests(class, at);
        }
        let verdicts = &mut self.finder.verdicts;
        verdicts.resize_with(verdicts.len().max(need.fit_id.0 + 1), Default::default);
        let (tried, passed) = &mut verdicts[need.fit_id.0];
        if !tried.contains(at.0) {
            tried.grow_and_insert(at.0);
            if need.fit.admits(berth.view()) {
                passed.grow_and_insert(at.0);
            }
        }
        passed.contains(at.0)
    }

    /// Whether a planned node's pods would still fit it if kube-scheduler took this one before them.
    fn spares_guests(&self, class: &Class, at: NodeIndex) -> bool {
        let berth = &self.berths[at];
        class.host_marks.is_empty()
            || (berth.guests.iter().flat_map(|(guest, _)| &guest.host_ceilings))
                .filter(|(counter, _)| class.host_marks.contains(counter))
                .all(|(counter, ceiling)| self.topology.count_at(*counter, &berth.site) < *ceiling)
    }

    /// The first node from `cursor` on that admits the pod. The cursor moves past those that never will.
    pub fn find(&mut self, class: &Class, cursor: &mut NodeIndex) -> Option<NodeIndex> {
        let asked = &class.space().resources;
        let may_relent = class.has_wide_rules();
        let (mut at, mut held) = (cursor.0, false);
        while at < self.berths.len() {
            let (block, (cpu, memory)) = (at / BLOCK, self.finder.bounds[at / BLOCK]);
            let end = self.berths.len().min((block + 1) * BLOCK);
            if asked.cpu_millis <= cpu && asked.memory_bytes <= memory {
                for at in (at..end).map(NodeIndex) {
                    if !self.suits(class, at) {
                        continue;
                    }
                    if !held {
                        (*cursor, held) = (at, may_relent);
                    }
                    if self.topology.broken(&class.rules, &self.berths[at].site).is_none() {
                        return Some(at);
                    }
                }
                self.tighten(block, end);
            }
            at = end;
        }
        if !held {
            *cursor = NodeIndex(at);
        }
        None
    }

    fn tighten(&mut self, block: usize, end: usize) {
        let (mut cpu, mut memory) = (0, 0);
        for berth in &self.berths.raw[block * BLOCK..end] {
            if berth.takes_pods && berth.free.resources.pods > 0 {
                cpu = berth.free.resources.cpu_millis.max(cpu);
                memory = berth.free.resources.memory_bytes.max(memory);
            }
        }
        self.finder.bounds[block] = (cpu, memory);
    }

    /// Seats as many of the queue's pods as fit on the nodes from `first` on, and tells whether any did.
    pub fn seat_queue(&mut self, queue: &mut Queue<'a>, first: NodeIndex) -> bool {
        let (mut cursor, before) = (first, queue.pods.len());
        while !queue.pods.is_empty()
            && queue.class.obstacle.is_none()
            && let Some(at) = self.find(&queue.class, &mut cursor)
        {
            self.seat_next(queue, at);
        }
        queue.pods.len() < before
    }

    /// Seats whatever fits the room that there is.
    pub fn seat_all(&mut self, queues: &mut [Queue<'a>]) {
        let mut moved = false;
        for queue in queues.iter_mut() {
            moved |= self.seat_queue(queue, NodeIndex(0));
        }
        // One pod's place can satisfy another's affinity or spread.
        while std::mem::take(&mut moved) {
            for queue in queues.iter_mut().filter(|it| it.class.follows || it.class.has_wide_rules()) {
                moved |= self.seat_queue(queue, NodeIndex(0));
            }
        }
    }
}
