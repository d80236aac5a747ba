//! One planning round.

mod batch;
mod constrained;
mod explain;
mod fill;
mod headroom;
mod karpenter;
mod launch;
mod matching;
mod mismatch;
mod on_demand_price;
mod option_cache;
mod options;
mod pack;
mod place;
mod shortlist;
mod state;
mod target;
mod to_place;
mod waiting;
mod zone_choice;

use std::rc::Rc;

use foldhash::HashMap;
pub use headroom::spare_vcpus;
use itertools::Itertools;
pub use state::Round;
pub use to_place::PodsToPlace;

use self::to_place::Unplaced;
use super::{
    Plan, Snapshot, WaitReason, WaitingPod,
    cluster::NodeOrigin,
    demand::{Queue, Queues},
    index::PoolIndex,
};
use crate::model::Pool;

/// The nodes to launch for the waiting pods, the pods of draining nodes, and the pools' minimum sizes.
pub fn plan(snapshot: &Snapshot) -> Plan {
    let to_place = PodsToPlace::of(snapshot);
    if to_place.all().next().is_none() && snapshot.pools.iter().all(|pool| below_minimum(snapshot, pool) == 0)
    {
        return Plan::default();
    }
    let mut round = Round::new(snapshot, to_place.all());
    let start = round.model.checkpoint();
    let Unplaced { may_launch, out_of_scope, awaiting } = round.place_on_existing(&to_place);
    let (mut may_launch, karpenters) = round.leave_to_karpenter(may_launch);
    round.model.demand.share_volume_zones(&mut round.model.topology, &mut may_launch);
    round.launch_for(Queues::from_mut(&mut may_launch));
    round.meet_minimums();

    round.options.note_changed_limits();
    let mut waiting = Vec::new();
    let mut report = |queue: &Queue, (reason, message): (WaitReason, String)| {
        let pods = queue.pods.iter().filter(|pod| pod.is_waiting());
        waiting.extend(pods.map(|pod| WaitingPod { pod: pod.key.clone(), reason, message: message.clone() }));
    };
    for queue in may_launch.iter().filter(|queue| !queue.pods.is_empty()) {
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
    let placed = || round.model.placed_since(start);
    let expected = placed().filter_map(|(at, pod)| Some((pod.key.clone(), round.model.nodes[at].host()?)));
    let order = placed().map(|(_, pod)| pod.key.clone());
    Plan { nodes, expected: expected.collect(), order: order.collect(), waiting }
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
            let needs = &queue.group.needs;
            let pool =
                known.entry(Rc::as_ptr(needs)).or_insert_with(|| self.karpenter_pool_for(needs, &usage));
            match pool.as_ref().filter(|_| queue.group.obstacle.is_none()) {
                Some(pool) => itertools::Either::Right((queue, karpenter::advice(pool))),
                None => itertools::Either::Left(queue),
            }
        })
    }

    fn meet_minimums(&mut self) {
        let snapshot = self.model.snapshot;
        let pools = snapshot.pools.iter().enumerate();
        for (at, pool) in pools.sorted_by_key(|(_, it)| (&it.requirements, &it.name)) {
            let (at, new) = (PoolIndex(at), self.model.nodes[self.first_new..].iter());
            let planned = new.filter(|it| matches!(&it.origin, NodeOrigin::Planned(new) if new.pool == at));
            let missing = below_minimum(snapshot, pool).saturating_sub(planned.count());
            if missing > 0 {
                self.top_up(at, missing);
            }
        }
    }
}
