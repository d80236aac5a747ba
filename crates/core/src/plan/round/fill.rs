//! Filling one imagined node, to see what it would hold.

use crate::plan::{
    demand::Class,
    index::{CounterIndex, TypeIndex},
    space::Space,
    supply::TypeSet,
};

/// A pod that needs a host to itself rides along on every node, else it would cost a node later.
const SOLITARY_BOOST: f64 = 8.0;
/// Keeps a pod that asks for nothing from dividing by zero.
const LEAST_PART: f64 = 1e-6;

/// Pods of one class that are on offer.
pub struct Card<'h> {
    pub class: &'h Class<'h>,
    pub types: &'h TypeSet,
    pub pods: i64,
}

#[derive(Default)]
pub struct Filling {
    /// A card's position with a number of its pods, in the order taken. A card can recur.
    pub takes: Vec<(usize, i64)>,
    pub load: Space,
}

/// A card, measured in parts of the node.
struct Offer {
    card: usize,
    pods: i64,
    cpu: f64,
    memory: f64,
    /// What [`Offer::appeal`] can work out in advance.
    scale: f64,
}

impl Offer {
    /// Large pods come first, but only while they point the way of the free room, so that CPU and memory run out
    /// together. This is the dot product times the sixth power of the cosine, less what all offers share.
    fn appeal(&self, cpu: f64, memory: f64) -> f64 {
        let dot = self.cpu * cpu + self.memory * memory;
        let square = dot * dot;
        square * square * square * dot * self.scale
    }
}

/// Fills a node of the type at `at`, starting with one pod of the first card.
pub fn fill(hand: &[Card], at: TypeIndex, room: &Space) -> Filling {
    let (whole_cpu, whole_memory) = (room.cpu().max(LEAST_PART), room.memory().max(LEAST_PART));
    let offers = hand.iter().enumerate().filter(|(_, card)| card.types.contains(at));
    let offers = offers.map(|(position, card)| {
        let cpu = (card.class.space().cpu() / whole_cpu).max(LEAST_PART);
        let memory = (card.class.space().memory() / whole_memory).max(LEAST_PART);
        let boost = if card.class.host_ceilings.is_empty() { 1.0 } else { SOLITARY_BOOST };
        let square = cpu * cpu + memory * memory;
        Offer { card: position, pods: card.pods, cpu, memory, scale: boost / (square * square * square) }
    });
    let mut offers: Vec<_> = offers.collect();
    let (mut filling, mut free, mut host) = (Filling::default(), room.clone(), HostCounts::default());
    let mut next = (!offers.is_empty()).then_some(0);
    while let Some(position) = next {
        let alone = offers.len() == 1;
        let offer = &mut offers[position];
        let class = hand[offer.card].class;
        let fitting = class.space().times_in(&free);
        let allowed = fitting.min(offer.pods).min(host.room_for(class));
        // A third of what fits at a time leaves room to correct the course.
        let step = if filling.takes.is_empty() { 1 } else { (fitting / 3).max(1) };
        let pods = if alone { allowed } else { allowed.min(step) };
        if pods > 0 {
            offer.pods -= pods;
            free.add(class.space(), -pods);
            filling.load.add(class.space(), pods);
            filling.takes.push((offer.card, pods));
            host.add(class, pods);
        } else if filling.takes.is_empty() {
            break;
        }
        if pods == allowed {
            offers.swap_remove(position);
        }
        next = most_appealing(&mut offers, free.cpu() / whole_cpu, free.memory() / whole_memory);
        next = next.filter(|_| free.resources.pods > 0);
    }
    filling
}

/// Also drops the offers that no longer fit.
fn most_appealing(offers: &mut Vec<Offer>, cpu: f64, memory: f64) -> Option<usize> {
    let (cpu, memory) = (cpu + LEAST_PART, memory + LEAST_PART);
    let (mut best, mut best_appeal, mut position) = (None, -1.0, 0);
    while let Some(offer) = offers.get(position) {
        if offer.cpu > cpu || offer.memory > memory {
            offers.swap_remove(position);
            continue;
        }
        let appeal = offer.appeal(cpu, memory);
        if appeal > best_appeal {
            (best, best_appeal) = (Some(position), appeal);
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

    fn room_for(&self, class: &Class) -> i64 {
        let by_others = class.host_marks.iter().map(|mark| self.get(*mark)).map(|(count, most)| most - count);
        let by_own = class.host_ceilings.iter().map(|(counter, ceiling)| {
            let left = i64::from(*ceiling) - self.get(*counter).0;
            if left < 0 || class.host_marks.contains(counter) { left } else { i64::MAX }
        });
        by_others.chain(by_own).min().unwrap_or(i64::MAX).max(0)
    }

    fn add(&mut self, class: &Class, pods: i64) {
        class.host_marks.iter().for_each(|mark| self.entry(*mark).count += pods);
        for (counter, ceiling) in &class.host_ceilings {
            let entry = self.entry(*counter);
            entry.ceiling = entry.ceiling.min((*ceiling).into());
        }
    }
}
