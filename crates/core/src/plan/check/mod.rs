//! Verifies a plan the slow and obvious way. It uses the model, and none of the planner's logic.

mod hosts;
mod launches;
mod scheduler;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use self::hosts::{needs_a_place, stage_under};
use super::{Plan, Snapshot, Stage};
use crate::model::{ObjectKey, Pod};

/// What is wrong with a plan, found without the planner's own logic.
pub fn check(snapshot: &Snapshot, plan: &Plan) -> Vec<String> {
    let mut faults = launches::check(snapshot, plan);
    faults.extend(check_accounting(snapshot, plan));
    // The replay needs pods, pools and types that exist.
    if faults.is_empty() {
        faults.extend(replay(snapshot, plan));
    }
    faults
}

fn may_cause_launch(snapshot: &Snapshot, pod: &Pod) -> bool {
    (pod.is_waiting() && snapshot.policy.scope.covers(pod))
        || stage_under(snapshot, pod) == Some(Stage::Draining)
}

/// Each waiting pod appears exactly once, and no pod appears that should not.
fn check_accounting(snapshot: &Snapshot, plan: &Plan) -> Vec<String> {
    let (pods, mut faults) = (&snapshot.cluster.pods, Vec::new());
    let on_new = || plan.nodes.iter().flat_map(|node| &node.pods);
    let placed = on_new().chain(plan.expected.keys()).sorted().collect_vec();
    let named = placed.iter().copied().chain(plan.waiting.iter().map(|it| &it.pod)).sorted().collect_vec();
    faults.extend(named.iter().duplicates().map(|pod| format!("{pod} appears twice")));
    for key in &named {
        if pods.get(key).is_none_or(|pod| !needs_a_place(snapshot, pod)) {
            faults.push(format!("{key} does not need a place"));
        }
    }
    for key in on_new().filter(|key| pods.get(key).is_some_and(|pod| !may_cause_launch(snapshot, pod))) {
        faults.push(format!("{key} may not cause a launch"));
    }
    let named: BTreeSet<_> = named.into_iter().collect();
    let forgotten = pods.values().filter(|pod| pod.is_waiting() && !named.contains(&pod.key));
    faults.extend(forgotten.map(|pod| format!("{} has neither a place nor a reason", pod.key)));
    let unexplained = plan.waiting.iter().filter(|it| it.message.is_empty());
    faults.extend(unexplained.map(|it| format!("{} waits with no message", it.pod)));
    if plan.order.iter().sorted().collect_vec() != placed {
        faults.push("the order does not list the placed pods".to_owned());
    }
    faults
}

/// Schedules the pods in the plan's order. A new node joins when its first pod comes.
fn replay(snapshot: &Snapshot, plan: &Plan) -> Vec<String> {
    let mut hosts = hosts::existing(snapshot);
    let planned: BTreeMap<&ObjectKey, usize> = plan
        .nodes
        .iter()
        .enumerate()
        .flat_map(|(nth, node)| node.pods.iter().map(move |pod| (pod, nth)))
        .collect();
    let (mut joined, mut faults) = (BTreeMap::new(), Vec::new());
    for key in &plan.order {
        let at = match planned.get(key) {
            Some(nth) => Some(*joined.entry(*nth).or_insert_with(|| {
                hosts.push(hosts::planned(snapshot, &plan.nodes[*nth], *nth));
                hosts.len() - 1
            })),
            None => hosts.iter().position(|host| host.id.as_ref() == plan.expected.get(key)),
        };
        let Some(at) = at else {
            faults.push(format!("{key} is expected on a node that does not exist"));
            continue;
        };
        let pod = &snapshot.cluster.pods[key];
        if let Err(objection) = scheduler::filter(&snapshot.cluster, &hosts, &hosts[at], pod) {
            faults.push(format!("{key} does not fit {}: {objection}", hosts[at].name));
        }
        hosts[at].variants.iter_mut().for_each(|variant| variant.pods.push(pod.clone()));
    }
    faults
}
