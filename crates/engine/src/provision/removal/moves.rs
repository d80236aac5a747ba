//! Moves by choice: starting them, replacement first, and calling them off.

use std::collections::BTreeSet;

use spotlevel_core::{
    model::{IntentId, Removal, duration},
    plan::{
        MachineId,
        moves::{Move, ServingNode},
    },
};

use super::{drainer, drift};
use crate::{
    provision::{Context, Effects, Intents, Launcher, Nodes, OwnedInstance, Phase, nodes::Replacing},
    status::Action,
};

/// The serving nodes, with what the planner cannot see of them.
pub fn candidates(nodes: &Nodes, cx: &Context<'_>) -> Vec<ServingNode> {
    let replacements: BTreeSet<&IntentId> =
        nodes.iter().flat_map(OwnedInstance::replacement_intents).collect();
    let serving = nodes.iter().filter(|owned| matches!(owned.phase(), Phase::Serving));
    serving
        .map(|owned| ServingNode {
            machine: MachineId::Instance(owned.id.clone()),
            launched: owned.launched,
            quiet_since: owned.quiet_since,
            due: due(owned, cx),
            tried_before: owned.abandoned.is_some(),
            resting: owned.abandoned.is_some_and(|(_, until)| cx.now < until)
                || owned.intent.as_ref().is_some_and(|intent| replacements.contains(intent)),
        })
        .collect()
}

pub fn begin(
    chosen: Move,
    nodes: &mut Nodes,
    launcher: &mut Launcher,
    may_disrupt: bool,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    let MachineId::Instance(id) = &chosen.machine else { return };
    let still_serving = nodes.get(id).is_some_and(|owned| matches!(owned.phase(), Phase::Serving));
    if !still_serving || !may_disrupt {
        return;
    }
    if chosen.replacements.is_empty() {
        return drainer::begin(id, chosen.reason, chosen.why, nodes, cx, fx);
    }
    if chosen.replacements.len() > launcher.allowance(cx) {
        return;
    }
    fx.journal.record(
        cx.now,
        Action::Replace,
        nodes[id].describe(),
        format!("{}: {}", chosen.reason, chosen.why),
    );
    let intents = launcher.launch(&chosen.replacements, cx, fx);
    let replacing = Replacing {
        reason: chosen.reason,
        why: chosen.why,
        since: cx.now,
        intents,
        nodes: chosen.replacements.len(),
    };
    nodes.set_phase(id, Phase::Replacing(replacing), cx, fx);
}

pub fn follow_replacements(
    nodes: &mut Nodes,
    intents: &Intents,
    may_disrupt: bool,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    for id in nodes.ids_where(|owned| matches!(owned.phase(), Phase::Replacing(_))) {
        let Phase::Replacing(replacing) = nodes[&id].phase() else { continue };
        let launched =
            nodes.iter().filter(|it| it.intent.as_ref().is_some_and(|it| replacing.intents.contains(it)));
        let ready = launched
            .clone()
            .filter(|it| matches!(it.phase(), Phase::Serving) && it.node(cx).is_some_and(|node| node.ready));
        let starting = launched.filter(|it| matches!(it.phase(), Phase::Starting)).count();
        let asked: u32 = replacing.intents.iter().map(|it| intents.unaccounted(it)).sum();
        let ready = ready.count();
        if !may_disrupt {
            drainer::abandon(&id, "disruption is paused or halted".to_owned(), false, nodes, cx, fx);
        } else if ready >= replacing.nodes {
            drainer::begin(
                &id,
                replacing.reason,
                format!("{}; its replacement is Ready", replacing.why),
                nodes,
                cx,
                fx,
            );
        } else if ready + starting + (asked as usize) < replacing.nodes {
            drainer::abandon(&id, "its replacement did not come".to_owned(), true, nodes, cx, fx);
        }
    }
}

/// Why a node must go, whatever its load.
fn due(owned: &OwnedInstance, cx: &Context<'_>) -> Option<(Removal, String)> {
    if cx.brakes().retires(&owned.pool) {
        return Some((Removal::Retired, format!("pool {} is being retired", owned.pool)));
    }
    let pool = cx.pool(&owned.pool)?;
    match pool.disruption.expire_after {
        Some(life) if cx.now >= owned.launched + life => {
            Some((Removal::Expired, format!("older than {}", duration::format(life))))
        }
        _ => Some((Removal::Drifted, drift::drift(owned, owned.node(cx)?, pool, cx)?)),
    }
}
