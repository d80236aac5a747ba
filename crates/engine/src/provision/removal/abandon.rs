//! Calling a removal off.

use std::time::Duration;

use spotlevel_core::model::InstanceId;

use crate::{
    provision::{Context, Effects, Nodes, Phase},
    status::Action,
};

const FIRST_RETRY: Duration = Duration::from_secs(10 * 60);
const LONGEST_RETRY: Duration = Duration::from_secs(4 * 3600);

/// Puts a node back in service. After a failure, it is left alone for longer each time.
pub fn abandon(
    id: &InstanceId,
    why: String,
    failed: bool,
    nodes: &mut Nodes,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    let Some(owned) = nodes.get_mut(id) else { return };
    let times = owned.abandoned.map_or(0, |(times, _)| times);
    if failed {
        let rest = FIRST_RETRY.saturating_mul(1 << times.min(8)).min(LONGEST_RETRY);
        owned.abandoned = Some((times + 1, cx.now + rest));
    } else if !owned.replacement_intents().is_empty() {
        // Otherwise its pods would be consolidated onto the spare replacement, which is the one that should go.
        owned.abandoned = Some((times, cx.now + FIRST_RETRY));
    }
    owned.quiet_since = cx.now;
    fx.journal.record(cx.now, Action::Abandon, owned.describe(), why.clone());
    fx.announce_on(owned.node(cx), failed, "RemovalCalledOff", why);
    let phase = if owned.node_seen() { Phase::Serving } else { Phase::Starting };
    nodes.set_phase(id, phase, cx, fx);
}
