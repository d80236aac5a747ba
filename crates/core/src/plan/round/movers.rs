//! The pods that need a place, and seating them on the nodes that run or are starting.

use foldhash::HashMap;
use itertools::Itertools;

use super::Round;
use crate::{
    model::{Placement, Pod},
    plan::{Snapshot, Stage, demand::Queue, world::Origin},
};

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
            list.extend(snapshot.movable_pods(machine));
        }
        movers
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Pod> {
        self.holding.iter().chain(&self.wanting).chain(&self.out_of_scope).copied()
    }
}

/// What is left when the existing room is used up.
pub struct Unseated<'a> {
    pub wanting: Vec<Queue<'a>>,
    pub out_of_scope: Vec<Queue<'a>>,
    /// These have a starting node of their own, so they get no second one.
    pub awaiting: Vec<Queue<'a>>,
}

impl<'a> Round<'a> {
    pub fn seat_on_room(&mut self, movers: &Movers<'a>) -> Unseated<'a> {
        let lists = [&movers.holding, &movers.wanting, &movers.out_of_scope];
        let mut all = lists.map(|pods| self.queues(pods.iter().copied()));
        let awaiting = self.seat_as_planned(&mut all);
        all.iter_mut().for_each(|queues| self.world.seat_all(queues));
        let [_, wanting, out_of_scope] = all;
        Unseated { wanting, out_of_scope, awaiting }
    }

    /// Seats pods on the starting nodes that were launched for them. Rules between pods can hold in one order only,
    /// which is not kept between rounds. So pods that only such a rule stops keep their room, and are returned.
    fn seat_as_planned(&mut self, lists: &mut [Vec<Queue<'a>>]) -> Vec<Queue<'a>> {
        let (world, mut meant_for) = (&mut self.world, HashMap::default());
        for (at, berth) in world.berths.iter_enumerated() {
            if let Origin::Own(machine) = berth.origin
                && machine.stage == Stage::Starting
            {
                meant_for.extend(machine.planned_for.iter().map(|pod| (pod, at)));
            }
        }
        if meant_for.is_empty() {
            return Vec::new();
        }
        // As when they were planned, pods whose rules span nodes go before the pods that those rules count.
        let placeable = lists.iter_mut().flatten().filter(|it| it.class.obstacle.is_none());
        let (mut tied, mut free): (Vec<_>, Vec<_>) = placeable.partition(|it| it.class.has_wide_rules());
        let mut seat_each = |queues: &mut [&mut Queue<'a>]| {
            let mut moved = false;
            for Queue { class, pods } in queues {
                pods.retain(|pod| {
                    let node = meant_for.get(&pod.key).filter(|at| world.admits(class, **at));
                    node.inspect(|at| world.seat(class, pod, **at));
                    moved |= node.is_some();
                    node.is_none()
                });
            }
            moved
        };
        while seat_each(&mut tied) || seat_each(&mut free) {}

        let awaiting = tied.into_iter().chain(free).map(|Queue { class, pods }| {
            let reserves = |pod: &&Pod| meant_for.get(&pod.key).is_some_and(|at| world.reserve(class, *at));
            let awaiting;
            (awaiting, *pods) = pods.drain(..).partition(reserves);
            Queue { class: class.clone(), pods: awaiting }
        });
        awaiting.filter(|queue| !queue.pods.is_empty()).collect_vec()
    }
}
