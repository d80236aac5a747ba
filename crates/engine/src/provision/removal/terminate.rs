//! Ending instances. Whatever the reason, `begin` takes the decision and `send_due` makes the call.

use std::time::Duration;

use spotlevel_core::model::{InstanceId, Removal};

use crate::{
    clock::backoff,
    cloud::{CloudResult, Shutdown},
    provision::{
        Context, Effects, Event, Nodes, OwnedInstance, Phase,
        nodes::{End, Termination},
    },
    status::{Action, ProblemKind},
};

const BATCH: usize = 200;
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
    fx.journal.record(cx.now, Action::Terminate, owned.describe(), format!("{reason}: {why}"));
    let termination = Termination { reason, next_call: cx.now, failures: 0 };
    nodes.set_phase(id, Phase::Terminating(termination), cx, fx);
}

/// The only place where the provisioner asks EC2 to end instances.
pub fn send_due(nodes: &mut Nodes, cx: &Context<'_>, fx: &mut Effects) {
    if cx.is_frozen() {
        return;
    }
    let (mut together, mut alone) = (Vec::new(), Vec::new());
    for owned in nodes.iter_mut() {
        let Some(Termination { next_call, failures, .. }) = owned.termination_mut() else { continue };
        let due = cx.now >= *next_call;
        if due {
            *next_call = cx.now + CONFIRMATION;
        }
        fx.pass_by(*next_call);
        if due {
            // One bad ID fails its whole batch.
            if *failures == 0 { &mut together } else { &mut alone }.push(owned.id.clone());
        }
    }
    for batch in together.chunks(BATCH).chain(alone.chunks(1)).map(<[_]>::to_vec) {
        let cloud = fx.io.cloud.clone();
        fx.call(async move {
            let result = cloud.terminate(&batch, Shutdown::Graceful).await;
            Event::TerminationAnswered(batch, result)
        });
    }
}

/// Whether EC2 accepted the call.
pub fn take_reply(
    batch: &[InstanceId],
    result: CloudResult<()>,
    nodes: &mut Nodes,
    cx: &Context<'_>,
    fx: &mut Effects,
) -> bool {
    fx.pass_by(cx.now + Duration::from_secs(1));
    let Err(error) = result else { return true };
    if !error.is_unknown_instance() {
        fx.problems.raise(ProblemKind::Termination, format!("terminating: {}", error.with_fix()), cx.now);
    }
    for id in batch {
        if let Some(Termination { next_call, failures, .. }) =
            nodes.get_mut(id).and_then(OwnedInstance::termination_mut)
        {
            *failures += 1;
            *next_call = cx.now + backoff(Duration::from_secs(2), CONFIRMATION, *failures, &mut fx.random);
        }
    }
    false
}

/// EC2 says that the instance has ended.
pub fn confirm_end(id: &InstanceId, nodes: &mut Nodes, cx: &Context<'_>, fx: &mut Effects) {
    let Some(owned) = nodes.get(id) else { return };
    let reason = match owned.phase() {
        Phase::Ended(_) => return,
        Phase::Terminating(_) if owned.reclaim_reported => Removal::Interrupted,
        Phase::Terminating(termination) => termination.reason,
        _ => {
            let reason = if owned.reclaim_reported { Removal::Interrupted } else { Removal::Vanished };
            fx.journal.record(
                cx.now,
                Action::Terminate,
                owned.describe(),
                format!("{reason}: EC2 has ended it"),
            );
            reason
        }
    };
    *fx.journal.removals.entry(reason).or_default() += 1;
    nodes.set_phase(id, Phase::Ended(End { at: cx.now, next_release: cx.now }), cx, fx);
}
