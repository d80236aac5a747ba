//! Filling one imagined node, to see what it would hold.

use crate::plan::{
    demand::PodGroup,
    index::{CounterIndex, TypeIndex},
    space::Space,
    supply::TypeSet,
};

/// A pod that needs a host to itself goes on every node, else it would cost a node later.
const HOST_LIMITED_BOOST: f64 = 8.0;
/// Keeps a pod that asks for nothing from dividing by zero.
const LEAST_PART: f64 = 1e-6;

/// Pods of one group that the node may take.
pub struct PackItem<'h> {
    pub group: &'h PodGroup<'h>,
    pub types: &'h TypeSet,
    pub pods: i64,
}

#[derive(Default)]
pub struct Filling {
    /// An item's position with a number of its pods, in the order taken. An item can recur.
    pub takes: Vec<(usize, i64)>,
    pub load: Space,
}

/// An item, measured in parts of the node.
struct ScaledItem {
    item: usize,
    pods: i64,
    cpu: f64,
    memory: f64,
    /// What [`ScaledItem::score`] can work out in advance.
    scale: f64,
}

impl ScaledItem {
    /// Large pods come first, but only while they point the way of the free room, so that CPU and memory run out
    /// together. This is the dot product times the sixth power of the cosine, less what all items share.
    fn score(&self, cpu: f64, memory: f64) -> f64 {
        let dot = self.cpu * cpu + self.memory * memory;
        let square = dot * dot;
        square * square * square * dot * self.scale
    }
}

/// Fills a node of the type at `at`, starting with one pod of the first item.
/// At most `addresses` of its pods are off the host's network.
pub fn fill(items: &[PackItem], at: TypeIndex, room: &Space, mut addresses: i64) -> Filling {
    let (whole_cpu, whole_memory) = (room.vcpus().max(LEAST_PART), room.memory_as_vcpus().max(LEAST_PART));
    let left = items.iter().enumerate().filter(|(_, item)| item.types.contains(at));
    let left = left.map(|(position, item)| {
        let cpu = (item.group.space().vcpus() / whole_cpu).max(LEAST_PART);
        let memory = (item.group.space().memory_as_vcpus() / whole_memory).max(LEAST_PART);
        let boost = if item.group.host_ceilings.is_empty() { 1.0 } else { HOST_LIMITED_BOOST };
        let square = cpu * cpu + memory * memory;
        ScaledItem { item: position, pods: item.pods, cpu, memory, scale: boost / (square * square * square) }
    });
    let mut left: Vec<_> = left.collect();
    let (mut filling, mut free, mut host) = (Filling::default(), room.clone(), HostCounts::default());
    let mut next = (!left.is_empty()).then_some(0);
    while let Some(position) = next {
        let alone = left.len() == 1;
        let scaled = &mut left[position];
        let group = items[scaled.item].group;
        let fitting =
            group.space().times_in(&free).min(if group.needs.host_network { i64::MAX } else { addresses });
        let allowed = fitting.min(scaled.pods).min(host.room_for(group));
        // A third of what fits at a time leaves room to correct the course.
        let step = if filling.takes.is_empty() { 1 } else { (fitting / 3).max(1) };
        let pods = if alone { allowed } else { allowed.min(step) };
        if pods > 0 {
            scaled.pods -= pods;
            addresses -= pods * group.needs.addressed_pods();
            free.add(group.space(), -pods);
            filling.load.add(group.space(), pods);
            filling.takes.push((scaled.item, pods));
            host.add(group, pods);
        } else if filling.takes.is_empty() {
            break;
        }
        if pods == allowed {
            left.swap_remove(position);
        }
        next = best_scoring(&mut left, free.vcpus() / whole_cpu, free.memory_as_vcpus() / whole_memory);
        next = next.filter(|_| free.resources.pods > 0);
    }
    filling
}

/// Also drops the items that no longer fit.
fn best_scoring(left: &mut Vec<ScaledItem>, cpu: f64, memory: f64) -> Option<usize> {
    let (cpu, memory) = (cpu + LEAST_PART, memory + LEAST_PART);
    let (mut best, mut best_score, mut position) = (None, -1.0, 0);
    while let Some(scaled) = left.get(position) {
        if scaled.cpu > cpu || scaled.memory > memory {
            left.swap_remove(position);
            continue;
        }
        let score = scaled.score(cpu, memory);
        if score > best_score {
            (best, best_score) = (Some(position), score);
        }
        position += 1;
    }
    best
}

/// The rules by host of the pods taken so far. They are held against the finished node, so that the pods
/// fit it in whichever order kube-scheduler takes them.
#[derive(Default)]
struct HostCounts(Vec<HostCount>);

struct HostCount {
    counter: CounterIndex,
    count: i64,
    ceiling: i64,
}

impl HostCounts {
    fn get(&self, counter: CounterIndex) -> (i64, i64) {
        self.0.iter().find(|it| it.counter == counter).map_or((0, i64::MAX), |it| (it.count, it.ceiling))
    }

    fn entry(&mut self, counter: CounterIndex) -> &mut HostCount {
        let position = self.0.iter().position(|it| it.counter == counter).unwrap_or_else(|| {
            self.0.push(HostCount { counter, count: 0, ceiling: i64::MAX });
            self.0.len() - 1
        });
        &mut self.0[position]
    }

    fn room_for(&self, group: &PodGroup) -> i64 {
        let by_others = group.host_counters.iter().map(|id| self.get(*id)).map(|(count, most)| most - count);
        let by_own = group.host_ceilings.iter().map(|(counter, ceiling)| {
            let left = i64::from(*ceiling) - self.get(*counter).0;
            if left < 0 || group.host_counters.contains(counter) { left } else { i64::MAX }
        });
        by_others.chain(by_own).min().unwrap_or(i64::MAX).max(0)
    }

    fn add(&mut self, group: &PodGroup, pods: i64) {
        group.host_counters.iter().for_each(|id| self.entry(*id).count += pods);
        for (counter, ceiling) in &group.host_ceilings {
            let entry = self.entry(*counter);
            entry.ceiling = entry.ceiling.min((*ceiling).into());
        }
    }
}
