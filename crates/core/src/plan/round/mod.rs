//! One planning round.

mod batch;
mod explain;
mod fill;
mod headroom;
mod karpenter;
mod launch;
mod mismatch;
mod movers;
mod pack;
mod place;
mod route;
mod shop;
mod slot;
mod state;
mod tied;
mod waiting;

use std::rc::Rc;

use foldhash::HashMap;
pub use headroom::spare_vcpus;
use itertools::Itertools;
pub use movers::Movers;
pub use state::Round;

use super::{
    Plan, Snapshot, WaitReason, WaitingPod,
    demand::Queue,
    index::{ PoolIndex},
    world::Origin,
};
use crate::model::Pool;

/// The nodes to launch for the waiting pods, the pods of draining nodes, and the pools' minimum sizes.
pub fn plan(snapshot: &Snapshot) -> Plan {
    let movers = Movers::of(snapshot);
    if movers.all().next().is_none() && snapshot.pools.iter().all(|pool| below_minimum(snapshot, pool) == 0) {
        return Plan::default();
    }
    let mut round = Round::new(snapshot, movers.all());
    let start = round.world.mark();
    let movers::Unseated { wanting, out_of_scope, awaiting } = round.seat_on_room(&movers);
    let (mut wanting, karpenters) = round.leave_to_karpenter(wanting);
    
    round.launch_for(wanting.as_mut_slice().as_mut());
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
    for queue in out_of_scope {
        let message = "it is outside provisioner.scope; widen the scope for spotlevel to launch for it";
        report(&queue, (WaitReason::OutOfScope, message.to_owned()));
    }
    for queue in awaiting {
        report(&queue, (WaitReason::NodeStarting, "a node that was launched for it is starting".to_owned()));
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
    let staying = snapshot.machines.iter().filter(|it| it.stays());
    let wanted = pool.min_nodes as usize;
    wanted - staying.filter(|machine| machine.pool == pool.name).take(wanted).count()
}

impl<'a> Round<'a> {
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
            let planned = planned
                .filter(|it| matches!(&it.origin, Origin::Planned(charge) if charge.pool == PoolIndex(at)));
            let missing = below_minimum(snapshot, pool).saturating_sub(planned.count());
            if missing > 0 {
                self.top_up(PoolIndex(at), missing);
            }
        }
    }
}
