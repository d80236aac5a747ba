//! The pods that need a place, and placing them on the nodes that run or are starting.

use foldhash::HashMap;
use itertools::Itertools;

use super::Round;
use crate::{
    model::{Placement, Pod},
    plan::{Snapshot, Stage, cluster::NodeOrigin, demand::Queue},
};

/// The pods that need a place, by what may be done for them.
#[derive(Default)]
pub struct PodsToPlace<'a> {
    /// These take room, but cause no launch.
    room_only: Vec<&'a Pod>,
    may_launch: Vec<&'a Pod>,
    out_of_scope: Vec<&'a Pod>,
}

impl<'a> PodsToPlace<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let mut all = Self::default();
        for pod in snapshot.cluster.unbound_pods().filter(|pod| pod.is_movable()) {
            match pod.placement {
                Placement::New => all.room_only.push(pod),
                Placement::Unschedulable if snapshot.policy.scope.covers(pod) => all.may_launch.push(pod),
                Placement::Unschedulable => all.out_of_scope.push(pod),
                _ => {}
            }
        }
        for machine in &snapshot.machines {
            let list = match machine.stage {
                Stage::Replacing => &mut all.room_only,
                Stage::Draining => &mut all.may_launch,
                Stage::Starting | Stage::Serving => continue,
            };
            list.extend(snapshot.movable_pods(machine));
        }
        all.room_only.extend(all.may_launch.extract_if(.., |pod| snapshot.blocks.pods.contains(&pod.key)));
        all
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Pod> {
        self.room_only.iter().chain(&self.may_launch).chain(&self.out_of_scope).copied()
    }
}

/// What is left when the existing room is used up.
pub struct Unplaced<'a> {
    pub may_launch: Vec<Queue<'a>>,
    pub out_of_scope: Vec<Queue<'a>>,
    /// These have a starting node of their own, so they get no second one.
    pub awaiting: Vec<Queue<'a>>,
}

impl<'a> Round<'a> {
    pub fn place_on_existing(&mut self, to_place: &PodsToPlace<'a>) -> Unplaced<'a> {
        let lists = [&to_place.room_only, &to_place.may_launch, &to_place.out_of_scope];
        let mut all = lists.map(|pods| self.queues(pods.iter().copied()));
        let awaiting = self.place_as_planned(&mut all);
        all.iter_mut().for_each(|queues| self.model.place_all(queues));
        let [_, may_launch, out_of_scope] = all;
        Unplaced { may_launch, out_of_scope, awaiting }
    }

    /// Places pods on the starting nodes that were launched for them. Rules between pods can hold in one order only,
    /// which is not kept between rounds. So pods that only such a rule stops keep their room, and are returned.
    fn place_as_planned(&mut self, lists: &mut [Vec<Queue<'a>>]) -> Vec<Queue<'a>> {
        let (model, mut meant_for) = (&mut self.model, HashMap::default());
        for (at, node) in model.nodes.iter_enumerated() {
            if let NodeOrigin::Own(machine) = node.origin
                && machine.stage == Stage::Starting
            {
                meant_for.extend(machine.planned_for.iter().map(|pod| (pod, at)));
            }
        }
        if meant_for.is_empty() {
            return Vec::new();
        }
        // As when they were planned, pods whose rules span nodes go before the pods that those rules count.
        let placeable = lists.iter_mut().flatten().filter(|it| it.group.obstacle.is_none());
        let (mut constrained, mut unconstrained): (Vec<_>, Vec<_>) =
            placeable.partition(|it| it.group.has_wide_rules());
        let mut place_each = |queues: &mut [&mut Queue<'a>]| {
            let mut moved = false;
            for Queue { group, pods } in queues {
                pods.retain(|pod| {
                    let found = meant_for.get(&pod.key).filter(|at| model.admits(group, **at));
                    found.inspect(|at| model.place(group, pod, **at));
                    moved |= found.is_some();
                    found.is_none()
                });
            }
            moved
        };
        while place_each(&mut constrained) || place_each(&mut unconstrained) {}

        let awaiting = constrained.into_iter().chain(unconstrained).map(|Queue { group, pods }| {
            let reserves = |pod: &&Pod| meant_for.get(&pod.key).is_some_and(|at| model.reserve(group, *at));
            let awaiting;
            (awaiting, *pods) = pods.drain(..).partition(reserves);
            Queue { group: group.clone(), pods: awaiting }
        });
        awaiting.filter(|queue| !queue.pods.is_empty()).collect_vec()
    }
}
