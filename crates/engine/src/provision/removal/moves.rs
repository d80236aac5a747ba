//! Moves by choice: starting them, replacement first, and calling them off.

use std::collections::BTreeSet;

use itertools::Itertools;
use spotlevel_config::kubernetes::Kind;
use spotlevel_core::{
    model::{IntentId, NodeName, Pod, Removal},
    plan::{
        MachineId,
        moves::{Move, ServingNode},
    },
};

use super::{
    abandon::abandon,
    drainer, drift,
    gate::{Objection, RemovalGate, RemovalStep},
};
use crate::{
    provision::{
        Context, Effects, Intents, Launcher, Nodes, OwnedInstance, Phase, nodes::Replacing,
        views::read_to_place,
    },
    status::Action,
};

/// The serving nodes of which all is known that a move reads, with what the planner cannot see of them.
pub fn candidates(nodes: &Nodes, cx: &Context<'_>) -> Vec<ServingNode> {
    let replacements: BTreeSet<&IntentId> =
        nodes.iter().flat_map(OwnedInstance::replacement_intents).collect();
    let serving = nodes.iter().filter(|owned| matches!(owned.phase(), Phase::Serving));
    let is_known = |pod: &Pod| cx.views.incomplete(read_to_place(pod).chain([&Kind::PodBudget])).is_none();
    let pods_are_known = |owned: &OwnedInstance| {
        let mut pods = owned.node.iter().flat_map(|node| cx.cluster.pods_on(node));
        cx.views.are_all_current() || pods.all(|pod| !pod.is_movable() || is_known(pod))
    };
    serving
        .filter(|owned| owned.confirmed && cx.pause_of(&owned.pool).is_none() && pods_are_known(owned))
        .map(|owned| ServingNode {
            machine: MachineId::Instance(owned.id.clone()),
            launched: owned.launched,
            quiet_since: owned.quiet_since,
            due: due(owned, cx),
            tried_before: owned.abandoned.is_some_and(|(failures, _)| failures > 0),
            resting: owned.abandoned.is_some_and(|(_, until)| cx.now < until)
                || owned.intent.as_ref().is_some_and(|intent| replacements.contains(intent)),
        })
        .collect()
}

pub fn begin(
    chosen: Move,
    nodes: &mut Nodes,
    launcher: &mut Launcher,
    gate: &RemovalGate,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    let MachineId::Instance(id) = &chosen.machine else { return };
    let Some(owned) = nodes.get_mut(id).filter(|owned| matches!(owned.phase(), Phase::Serving)) else {
        return;
    };
    owned.moved_under = cx.pool(&owned.pool).cloned();
    if gate.objection(RemovalStep::Drain, owned, chosen.reason, cx).is_some() {
        return;
    }
    if chosen.replacements.is_empty() {
        return drainer::begin(id, chosen.reason, chosen.why, nodes, cx, fx);
    }
    if chosen.replacements.len() > launcher.allowance(cx) {
        return;
    }
    let (owned, why) = (&nodes[id], format!("{}: {}", chosen.reason, chosen.why));
    fx.journal.record(cx.now, Action::Replace, owned.describe(), why.clone());
    fx.announce_on(owned.node(cx), false, "Replacing", why);
    let name = owned.node.as_ref().map_or(id.as_str(), NodeName::as_str);
    let purpose = format!("it replaces {name} ({})", chosen.reason);
    let intents = launcher
        .launch(&chosen.replacements, Some(&purpose), cx, fx)
        .into_iter()
        .flatten()
        .unique()
        .collect();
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
    gate: &RemovalGate,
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
        if let Some(objection) = gate.objection(RemovalStep::Drain, &nodes[&id], replacing.reason, cx) {
            if let Objection::CallOff(why) = objection {
                abandon(&id, why, false, nodes, cx, fx);
            }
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
            abandon(&id, "its replacement did not come".to_owned(), true, nodes, cx, fx);
        }
    }
}

/// Why a node must go, whatever its load.
fn due(owned: &OwnedInstance, cx: &Context<'_>) -> Option<(Removal, String)> {
    if cx.brakes().retires(&owned.pool) {
        return Some((Removal::Retired, format!("pool {} is being retired", owned.pool)));
    }
    let pool = cx.pool(&owned.pool)?;
    match drift::expiry(owned, pool, cx) {
        Some(why) => Some((Removal::Expired, why)),
        None => Some((Removal::Drifted, drift::drift(owned, owned.node(cx)?, pool, cx)?)),
    }
}
