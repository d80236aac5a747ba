//! Keeping pods that must be together in the zone that one of them has its volume in.

use std::collections::BTreeMap;

use super::{Demand, Queue};
use crate::{
    model::{Selector, labels},
    plan::{
        index::CounterIndex,
        topology::{Rule, Test, Topology},
    },
};

impl<'a> Demand<'a> {
    /// The first pod that an affinity seeks decides the zone of those that follow it. Left free, it could start
    /// where a follower's volume is not, so it takes on that volume's zone.
    pub fn share_volume_zones(&mut self, topology: &mut Topology<'a>, queues: &mut Vec<Queue<'a>>) {
        for (counter, zones) in zones_awaiting(topology, queues) {
            let is_sought = |queue: &Queue| {
                !queue.pods.is_empty()
                    && queue.group.obstacle.is_none()
                    && queue.group.counters.contains(&counter)
            };
            let is_free = |queue: &Queue| !queue.group.needs.node.restricts_zone();
            let seeks = |queue: &Queue| queue.group.rules.iter().any(|rule| rule.counter == counter);
            for zone in zones {
                let is_there =
                    |queue: &Queue<'a>| queue.group.needs.node.volume_zones().eq(zone.iter().copied());
                let mut leaderless = !queues.iter().any(|it| is_sought(it) && is_there(it));
                for at in 0..queues.len() {
                    let queue = &mut queues[at];
                    if !is_sought(queue) || !is_free(queue) {
                        continue;
                    }
                    // Pods that seek their own kind all end up in one zone, and any of them could start.
                    let count = if seeks(queue) { queue.pods.len() } else { usize::from(leaderless) };
                    if count > 0 {
                        let mut mounts = self.storage.mounts(queue.pods[0]);
                        mounts.places.extend(&zone);
                        let group = self.group_with(topology, queue.pods[0], mounts);
                        let pods = queue.pods.drain(..count).collect();
                        queues.push(Queue { group, pods });
                        leaderless = false;
                    }
                }
            }
        }
    }
}

/// For each required affinity that no placed pod meets yet: the zones of the volumes of the pods that it joins.
fn zones_awaiting<'a>(
    topology: &Topology,
    queues: &[Queue<'a>],
) -> BTreeMap<CounterIndex, Vec<Vec<&'a [Selector]>>> {
    let is_unmet = |rule: &&Rule| {
        matches!(rule.test, Test::Near { .. })
            && rule.key.is_none_or(|key| labels::is_zonal(topology.key_name(key)))
            && topology.total(rule.counter) == 0
    };
    let mut awaiting: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let unmet = queues.iter().flat_map(|queue| &queue.group.rules).filter(is_unmet);
    awaiting.extend(unmet.map(|rule| (rule.counter, Vec::new())));
    if awaiting.is_empty() {
        return awaiting;
    }
    for group in queues.iter().map(|queue| &queue.group).filter(|group| group.obstacle.is_none()) {
        let zone: Vec<_> = group.needs.node.volume_zones().collect();
        let sought = group.rules.iter().filter(is_unmet).map(|rule| &rule.counter);
        for counter in sought.chain(group.counters.iter()).filter(|_| !zone.is_empty()) {
            if let Some(zones) = awaiting.get_mut(counter).filter(|zones| !zones.contains(&zone)) {
                zones.push(zone.clone());
            }
        }
    }
    awaiting
}
