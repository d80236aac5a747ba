//! Ending instances. Whatever the reason, `begin` takes the decision and [`Terminator`] checks it and makes the call.

use std::{sync::Arc, time::Duration};

use spotlevel_core::model::{FailureReason, InstanceId, Pod, Removal};

use super::{
    abandon::abandon,
    gate::{Objection, RemovalGate, RemovalStep},
    last_check::{CheckedInstance, LastCheck, last_check},
};
use crate::{
    clock::backoff,
    cloud::{CloudResult, Shutdown},
    provision::{
        Context, Effects, Event, Io, Nodes, OwnedInstance, Phase,
        effects::PROMPT_PASS,
        nodes::{End, Termination},
    },
    status::{Action, ProblemKind},
};

/// Within EC2's burst even one by one, so that no call waits for its turn after it has passed the gate.
const BATCH: usize = 25;
/// An instance that is still live this long after an accepted call gets another.
const CONFIRMATION: Duration = Duration::from_secs(60);

pub fn begin(
    id: &InstanceId,
    reason: Removal,
    why: String,
    nodes: &mut Nodes,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    let Some(owned) = nodes.get(id).filter(|owned| !owned.is_going()) else { return };
    let drain = match owned.phase() {
        Phase::Draining(drain) if drain.reason == reason => Some(drain.clone()),
        _ => None,
    };
    let termination =
        Termination { reason, why, drain, next_call: cx.now, failures: 0, recorded: false, committed: false };
    nodes.set_phase(id, Phase::Terminating(termination), cx, fx);
}

/// Takes one batch at a time from its last check to EC2's answer.
#[derive(Default)]
pub struct Terminator {
    calls_in_flight: usize,
}

impl Terminator {
    pub fn check_due(&mut self, nodes: &mut Nodes, gate: &RemovalGate, cx: &Context<'_>, fx: &mut Effects) {
        let mut due = Vec::new();
        for id in nodes
            .ids_where(|owned| owned.end_cause.is_none() && matches!(owned.phase(), Phase::Terminating(_)))
        {
            let is_due = matches!(nodes[&id].phase(), Phase::Terminating(it) if fx.is_due(it.next_call, cx));
            if is_due && passes(&id, nodes, gate, cx, fx) && due.len() < BATCH {
                due.push((id.clone(), nodes[&id].node.clone()));
            }
        }
        if self.calls_in_flight == 0 && !due.is_empty() {
            self.calls_in_flight += 1;
            let Io { cluster, clock, .. } = fx.io.clone();
            fx.call(async move { Event::LastChecked(last_check(cluster.as_ref(), clock, due).await) });
        }
    }

    /// The only place where the provisioner asks EC2 to end instances.
    pub fn take_checked(
        &mut self,
        check: LastCheck,
        nodes: &mut Nodes,
        gate: &RemovalGate,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        self.calls_in_flight -= 1;
        fx.pass_by(cx.now + PROMPT_PASS);
        let (mut together, mut alone) = (Vec::new(), Vec::new());
        for CheckedInstance { id, node, pods } in check.instances {
            let is_as_checked = nodes.get(&id).is_some_and(|it| it.node == node && it.end_cause.is_none());
            if !is_as_checked || !passes(&id, nodes, gate, cx, fx) {
                continue;
            }
            match check.identity.clone().and(pods) {
                Ok(pods) if keep_for_pods(&id, &pods, nodes, cx, fx) => {}
                Ok(_) => {
                    let Some(owned) = nodes.get_mut(&id) else { continue };
                    record(owned, cx, fx);
                    let Some(termination) = owned.termination_mut() else { continue };
                    termination.next_call = cx.now + CONFIRMATION;
                    let was_committed = std::mem::replace(&mut termination.committed, true);
                    // One bad ID fails its whole batch.
                    if termination.failures == 0 { &mut together } else { &mut alone }
                        .push((id, was_committed));
                }
                Err(error) => {
                    let message = format!(
                        "no instance is terminated until the API server says what runs on it: {error}"
                    );
                    fx.problems.raise(ProblemKind::Termination, message, cx.now);
                    retry_later(&id, nodes, cx, fx);
                }
            }
        }
        for batch in together.chunks(BATCH).chain(alone.chunks(1)).map(<[_]>::to_vec) {
            self.calls_in_flight += 1;
            let cloud = fx.io.cloud.clone();
            fx.call(async move {
                let ids: Vec<_> = batch.iter().map(|(id, _)| id.clone()).collect();
                let result = cloud.terminate(&ids, Shutdown::Graceful).await;
                Event::TerminationAnswered(batch, result)
            });
        }
    }

    /// Whether EC2 accepted the call. Each instance comes with whether an earlier call may have ended it.
    pub fn take_reply(
        &mut self,
        batch: &[(InstanceId, bool)],
        result: CloudResult<()>,
        nodes: &mut Nodes,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) -> bool {
        self.calls_in_flight -= 1;
        fx.pass_by(cx.now + Duration::from_secs(1));
        let Err(error) = result else { return true };
        if !error.is_unknown_instance() {
            fx.problems.raise(ProblemKind::Termination, format!("terminating: {}", error.with_fix()), cx.now);
        }
        for (id, was_committed) in batch {
            if let Some(termination) = retry_later(id, nodes, cx, fx) {
                termination.committed = *was_committed || error.reason == FailureReason::Server;
            }
        }
        false
    }
}

/// Calls the termination off if the gate says so.
fn passes(
    id: &InstanceId,
    nodes: &mut Nodes,
    gate: &RemovalGate,
    cx: &Context<'_>,
    fx: &mut Effects,
) -> bool {
    let Phase::Terminating(termination) = nodes[id].phase() else { return false };
    let objection = gate.objection(RemovalStep::Terminate, &nodes[id], termination.reason, cx);
    let passes = objection.is_none();
    if let Some(Objection::CallOff(why)) = objection {
        abandon(id, why, false, nodes, cx, fx);
    }
    passes
}

/// Takes the termination back if one of these pods must leave first, and says whether it did.
fn keep_for_pods(
    id: &InstanceId,
    pods: &[Arc<Pod>],
    nodes: &mut Nodes,
    cx: &Context<'_>,
    fx: &mut Effects,
) -> bool {
    let owned = &nodes[id];
    let Phase::Terminating(Termination { drain, .. }) = owned.phase() else { return true };
    let pool = cx.pool(&owned.pool).map(Arc::as_ref);
    let is_left =
        |pod: &Pod| drain.as_ref().map_or(pod.is_movable(), |drain| drain.waits_for(pod, pool, cx.now));
    let Some(pod) = pods.iter().find(|pod| !owned.stopped && is_left(pod)) else { return false };
    match drain.clone() {
        Some(mut drain) => {
            drain.note_pod_left(pod, cx.now);
            nodes.set_phase(id, Phase::Draining(drain), cx, fx);
        }
        None => abandon(id, format!("pod {} runs on it", pod.key), false, nodes, cx, fx),
    }
    true
}

fn retry_later<'a>(
    id: &InstanceId,
    nodes: &'a mut Nodes,
    cx: &Context<'_>,
    fx: &mut Effects,
) -> Option<&'a mut Termination> {
    let termination = nodes.get_mut(id)?.termination_mut()?;
    termination.failures += 1;
    termination.next_call =
        cx.now + backoff(Duration::from_secs(2), CONFIRMATION, termination.failures, &mut fx.random);
    Some(termination)
}

fn record(owned: &mut OwnedInstance, cx: &Context<'_>, fx: &mut Effects) {
    let (subject, node) = (owned.describe(), owned.node(cx));
    if let Some(termination) = owned.termination_mut().filter(|it| !it.recorded) {
        termination.recorded = true;
        let why = format!("{}: {}", termination.reason, termination.why);
        fx.journal.record(cx.now, Action::Terminate, subject, why.clone());
        fx.announce_on(node, false, "Terminating", why);
    }
}

/// EC2 says that the instance is shutting down, whoever asked for that.
pub fn note_shutdown(id: &InstanceId, nodes: &mut Nodes, cx: &Context<'_>, fx: &mut Effects) {
    let Some(owned) = nodes.get(id) else { return };
    let reason = match owned.phase() {
        _ if owned.reclaim_reported => Removal::Interrupted,
        Phase::Draining(drain) => drain.reason,
        _ => Removal::Vanished,
    };
    begin(id, reason, "EC2 has ended it".to_owned(), nodes, cx, fx);
    nodes.get_mut(id).into_iter().for_each(|owned| record(owned, cx, fx));
}

/// EC2 says that the instance has ended.
pub fn confirm_end(id: &InstanceId, nodes: &mut Nodes, cx: &Context<'_>, fx: &mut Effects) {
    note_shutdown(id, nodes, cx, fx);
    let Some(owned) = nodes.get(id) else { return };
    let Phase::Terminating(termination) = owned.phase() else { return };
    let reason = if owned.reclaim_reported { Removal::Interrupted } else { termination.reason };
    *fx.journal.removals.entry(reason).or_default() += 1;
    nodes.set_phase(id, Phase::Ended(End { at: cx.now, next_release: cx.now }), cx, fx);
}
