//! One planning round.

mod batch;
mod explain;
mod fill;
mod karpenter;
mod launch;
mod mismatch;
mod pack;
mod place;
mod route;
mod shop;
mod slot;
mod tied;
mod waiting;

use std::{rc::Rc, sync::Arc};

use foldhash::HashMap;
use itertools::Itertools;

use super::{
    Plan, Replacement, Snapshot, Stage, WaitReason, WaitingPod,
    demand::Queue,
    world::{Mark, Origin, World},
};
use crate::model::{Placement, Pod, Pool};

pub struct Round<'a> {
    pub world: World<'a>,
    shop: shop::Shop<'a>,
    /// One for each of the world's planned berths.
    launches: Vec<launch::Launch>,
    /// The first berth that may still take pods and change its type.
    first_new: usize,
    opened: usize,
    most_launches: usize,
}

/// The pods that need a place, by what may be done for them.
#[derive(Default)]
pub struct Movers<'a> {
    /// These take room, but cause no launch.
    holding: Vec<&'a Pod>,
    wanting: Vec<&'a Pod>,
    out_of_scope: Vec<&'a Pod>,
}

impl<'a> Movers<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let mut movers = Self::default();
        for pod in snapshot.cluster.unbound_pods().filter(|pod| pod.is_movable()) {
            match pod.placement {
                Placement::New => movers.holding.push(pod),
                Placement::Unschedulable if snapshot.policy.scope.covers(pod) => movers.wanting.push(pod),
                Placement::Unschedulable => movers.out_of_scope.push(pod),
                _ => {}
            }
        }
        for machine in &snapshot.machines {
            let list = match machine.stage {
                Stage::Replacing => &mut movers.holding,
                Stage::Draining => &mut movers.wanting,
                Stage::Starting | Stage::Serving => continue,
            };
            let pods = machine.node.iter().flat_map(|node| snapshot.cluster.pods_on(node));
            list.extend(pods.map(Arc::as_ref).filter(|pod| pod.is_movable()));
        }
        movers
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Pod> {
        self.holding.iter().chain(&self.wanting).chain(&self.out_of_scope).copied()
    }
}

/// The nodes to launch for the waiting pods, the pods of draining nodes, and the pools' minimum sizes.
pub fn plan(snapshot: &Snapshot) -> Plan {
    let movers = Movers::of(snapshot);
    if movers.all().next().is_none() && snapshot.pools.iter().all(|pool| below_minimum(snapshot, pool) == 0) {
        return Plan::default();
    }
    let mut round = Round::new(snapshot, movers.all());
    let start = round.world.mark();
    let (wanting, mut out_of_scope) = round.seat_on_room(&movers);
    let (mut wanting, karpenters) = round.leave_to_karpenter(wanting);
    round.launch_for(&mut wanting);
    round.meet_minimums();

    let mut waiting = Vec::new();
    let mut report = |queue: &Queue, (reason, message): (WaitReason, String)| {
        let pods = queue.pods.iter().filter(|pod| pod.is_waiting());
        waiting.extend(pods.map(|pod| WaitingPod { pod: pod.key.clone(), reason, message: message.clone() }));
    };
    for queue in wanting.iter().filter(|queue| !queue.pods.is_empty()) {
        report(queue, round.why_waiting(queue));
    }
    for (queue, advice) in karpenters {
        report(&queue, (WaitReason::Karpenter, advice));
    }
    for queue in out_of_scope.drain(..) {
        let message = "it is outside provisioner.scope; widen the scope for spotlevel to launch for it";
        report(&queue, (WaitReason::OutOfScope, message.to_owned()));
    }
    waiting.sort_by(|one, other| one.pod.cmp(&other.pod));

    let nodes = round.finish();
    let seated = || round.world.seated_since(start);
    Plan {
        nodes,
        expected: seated()
            .filter_map(|(at, pod)| Some((pod.key.clone(), round.world.berths[at].host()?)))
            .collect(),
        order: seated().map(|(_, pod)| pod.key.clone()).collect(),
        waiting,
    }
}

fn below_minimum(snapshot: &Snapshot, pool: &Pool) -> usize {
    let staying = snapshot.machines.iter().filter(|it| matches!(it.stage, Stage::Starting | Stage::Serving));
    let wanted = pool.min_nodes as usize;
    wanted - staying.filter(|machine| machine.pool == pool.name).take(wanted).count()
}

impl<'a> Round<'a> {
    /// `movers` are all the pods that may be placed.
    pub fn new(snapshot: &'a Snapshot, movers: impl Iterator<Item = &'a Pod>) -> Self {
        let world = World::new(snapshot, movers);
        Self {
            first_new: world.existing,
            world,
            shop: shop::Shop::default(),
            launches: Vec::new(),
            opened: 0,
            most_launches: usize::MAX,
        }
    }

    pub fn queues(&mut self, pods: impl IntoIterator<Item = &'a Pod>) -> Vec<Queue<'a>> {
        self.world.demand.queues(&mut self.world.topology, pods)
    }

    /// Seats what fits the nodes that run or are starting. Returns what is left of the pods that want a launch,
    /// and of those that are out of scope.
    pub fn seat_on_room(&mut self, movers: &Movers<'a>) -> (Vec<Queue<'a>>, Vec<Queue<'a>>) {
        let mut all =
            [&movers.holding, &movers.wanting, &movers.out_of_scope].map(|it| self.queues(it.clone()));
        self.seat_as_planned(&mut all);
        all.iter_mut().for_each(|queues| self.world.seat_all(queues));
        let [_, wanting, out_of_scope] = all;
        (wanting, out_of_scope)
    }

    fn seat_as_planned(&mut self, lists: &mut [Vec<Queue<'a>>]) {
        let mut meant_for = HashMap::default();
        for (at, berth) in self.world.berths.iter().enumerate() {
            if let Origin::Own(machine) = berth.origin {
                meant_for.extend(machine.planned_for.iter().map(|pod| (pod, at)));
            }
        }
        let mut moved = !meant_for.is_empty();
        while std::mem::take(&mut moved) {
            for Queue { class, pods } in lists.iter_mut().flatten().filter(|it| it.class.obstacle.is_none()) {
                pods.retain(|pod| {
                    let node = meant_for.get(&pod.key).filter(|at| self.world.admits(class, **at));
                    node.inspect(|at| self.world.seat(class, pod, **at));
                    moved |= node.is_some();
                    node.is_none()
                });
            }
        }
    }

    /// Splits off the queues that Karpenter would launch for, each with what to do about it.
    fn leave_to_karpenter(&self, queues: Vec<Queue<'a>>) -> (Vec<Queue<'a>>, Vec<(Queue<'a>, String)>) {
        let (usage, mut known) = (self.karpenter_usage(), HashMap::default());
        queues.into_iter().filter(|queue| !queue.pods.is_empty()).partition_map(|queue| {
            let need = &queue.class.need;
            let pool = known.entry(Rc::as_ptr(need)).or_insert_with(|| self.karpenter_pool_for(need, &usage));
            match pool.as_ref().filter(|_| queue.class.obstacle.is_none()) {
                Some(pool) => itertools::Either::Right((queue, karpenter::advice(pool))),
                None => itertools::Either::Left(queue),
            }
        })
    }

    fn meet_minimums(&mut self) {
        let snapshot = self.world.snapshot;
        for (at, pool) in
            snapshot.pools.iter().enumerate().sorted_by_key(|(_, it)| (&it.requirements, &it.name))
        {
            let planned = self.world.berths[self.first_new..].iter();
            let planned =
                planned.filter(|it| matches!(&it.origin, Origin::Planned(charge) if charge.pool == at));
            let missing = below_minimum(snapshot, pool).saturating_sub(planned.count());
            if missing > 0 {
                self.top_up(at, missing);
            }
        }
    }

    fn launches_left(&self) -> usize {
        self.most_launches - self.opened
    }

    /// Starts a new set of launches, within these bounds.
    pub fn allow(&mut self, bounds: &Replacement) {
        (self.first_new, self.opened, self.most_launches) = (self.world.berths.len(), 0, bounds.max_nodes);
        self.shop.bound_by(bounds);
    }

    pub fn undo(&mut self, mark: Mark) {
        self.world.undo(mark);
        self.launches.truncate(self.world.berths.len() - self.world.existing);
    }
}
