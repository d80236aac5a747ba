//! The one way out for a node with pods: cordon, evict, wait for volumes, terminate.

use std::{sync::Arc, time::Duration};

use spotlevel_core::model::{InstanceId, ObjectKey, Pod, Removal};

use super::{
    abandon::abandon,
    drain::{Drain, POLL, PlacedPods, Step},
    gate::{Objection, RemovalGate, RemovalStep},
    mark::restoration,
    terminate,
};
use crate::{
    cluster::{ClusterResult, Eviction},
    provision::{Context, Effects, Event, Nodes, OwnedInstance, Phase},
    status::Action,
};

/// A drain under way only ever takes a more pressing reason.
pub fn begin(
    id: &InstanceId,
    reason: Removal,
    why: String,
    nodes: &mut Nodes,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    let Some(owned) = nodes.get(id).filter(|owned| !owned.is_going()) else { return };
    if matches!(owned.phase(), Phase::Draining(drain) if drain.reason.urgency() >= reason.urgency()) {
        return;
    }
    let drain = Drain::new(reason, cx.now, owned.replacement_intents().to_vec(), cx.now);
    let why = format!("{reason}: {why}");
    fx.journal.record(cx.now, Action::Drain, owned.describe(), why.clone());
    fx.announce_on(owned.node(cx), false, "Draining", why);
    nodes.set_phase(id, Phase::Draining(drain), cx, fx);
}

pub fn follow(
    nodes: &mut Nodes,
    gate: &RemovalGate,
    placed: &PlacedPods,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    for id in nodes.ids_where(|owned| matches!(owned.phase(), Phase::Draining(_))) {
        fx.pass_by(cx.now + POLL);
        follow_one(&id, nodes, gate, placed, cx, fx);
    }
    let serving = nodes.iter().filter(|owned| matches!(owned.phase(), Phase::Serving));
    let marked = serving.filter_map(|owned| Some((owned.id.clone(), owned.node(cx)?)));
    let restorations: Vec<_> = marked.filter_map(|(id, node)| Some((id, node, restoration(node)?))).collect();
    for (id, node, patch) in restorations {
        nodes.patch(&id, node, patch, cx, fx);
    }
}

fn follow_one(
    id: &InstanceId,
    nodes: &mut Nodes,
    gate: &RemovalGate,
    placed: &PlacedPods,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    let Some(owned) = nodes.get_mut(id) else { return };
    let Phase::Draining(drain) = owned.phase() else { return };
    let reason = drain.reason;
    match gate.objection(RemovalStep::Drain, owned, reason, cx) {
        Some(Objection::CallOff(why)) => return abandon(id, why, false, nodes, cx, fx),
        Some(Objection::Wait(why)) => return note_blocker(owned, why, cx, fx),
        None => {}
    }
    let Some(node) = owned.node(cx) else {
        return terminate::begin(id, reason, "it has no Node to drain".to_owned(), nodes, cx, fx);
    };
    let step = drain.next_step(node, cx.pool(&owned.pool).map(Arc::as_ref), placed, cx);
    if let Some(drain) = owned.drain_mut().filter(|_| node.cordoned) {
        drain.note_cordon(cx.now);
    }
    match step {
        Step::Wait => {}
        Step::Mark(patch) => nodes.patch(id, node, patch, cx, fx),
        Step::Blocked(blocker) => note_blocker(owned, blocker, cx, fx),
        Step::Evict(pods) => remove_pods(owned, pods.into_iter().map(|pod| (pod, None)).collect(), fx),
        Step::Delete(pods) => {
            remove_pods(owned, pods.into_iter().map(|(pod, left)| (pod, Some(left))).collect(), fx)
        }
        Step::Abandon { why, failed } => abandon(id, why, failed, nodes, cx, fx),
        Step::Terminate(why) => terminate::begin(id, reason, why.to_owned(), nodes, cx, fx),
    }
}

/// Evicts each pod, or deletes it where a grace period is given.
fn remove_pods(owned: &mut OwnedInstance, pods: Vec<(Arc<Pod>, Option<Duration>)>, fx: &mut Effects) {
    let Some(drain) = owned.drain_mut() else { return };
    drain.note_evictions_sent();
    let (cluster, id) = (fx.io.cluster.clone(), owned.id.clone());
    fx.call(async move {
        let mut results = Vec::new();
        for (pod, grace) in pods {
            let result = match grace {
                Some(grace) => cluster.delete_pod(&pod, grace).await.map(|()| Eviction::Accepted),
                None => cluster.evict(&pod).await,
            };
            results.push((pod.key.clone(), result));
        }
        Event::PodsRemoved(id, results)
    });
}

pub fn take_removed(
    id: &InstanceId,
    results: Vec<(ObjectKey, ClusterResult<Eviction>)>,
    nodes: &mut Nodes,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    let accepted = results.iter().filter(|(_, result)| *result == Ok(Eviction::Accepted)).count();
    fx.journal.evictions += accepted as u64;
    let Some(owned) = nodes.get_mut(id) else { return };
    let Some(drain) = owned.drain_mut() else { return };
    drain.note_evictions_answered(accepted, cx.now);
    let blocker = results.into_iter().find_map(|(pod, result)| match result {
        Ok(Eviction::Accepted) => None,
        Ok(Eviction::Refused(words)) => Some(refusal(&pod, &words, cx)),
        Err(error) => Some(format!("pod {pod} cannot be evicted: {error}")),
    });
    if let Some(blocker) = blocker.filter(|_| accepted == 0) {
        note_blocker(owned, blocker, cx, fx);
    }
}

fn note_blocker(owned: &mut OwnedInstance, blocker: String, cx: &Context<'_>, fx: &mut Effects) {
    let Some(drain) = owned.drain_mut() else { return };
    if drain.blocker.replace(blocker.clone()).as_ref() != Some(&blocker) {
        fx.announce_on(owned.node(cx), true, "DrainBlocked", blocker);
    }
}

fn refusal(key: &ObjectKey, words: &str, cx: &Context<'_>) -> String {
    let budget = cx
        .cluster
        .pods
        .get(key)
        .and_then(|pod| cx.cluster.pod_budgets.values().find(|budget| budget.covers(pod)));
    match budget {
        Some(budget) => format!("PodDisruptionBudget {} allows no eviction of pod {key}", budget.key),
        None => format!("pod {key} cannot be evicted: {words}"),
    }
}
