//! Moves by choice: starting them, replacement first, and calling them off.

use std::{collections::BTreeSet, time::Duration};

use spotlevel_core::{
    model::{InstanceId, IntentId, Removal, duration},
    plan::{
        MachineId,
        moves::{Candidate, Move},
    },
};

use super::{
    Context, Provisioner, drift,
    owned::{Owned, Phase},
};
use crate::status::Action;

const FIRST_RETRY: Duration = Duration::from_secs(10 * 60);
const LONGEST_RETRY: Duration = Duration::from_secs(4 * 3600);

pub struct Replacing {
    pub reason: Removal,
    pub why: String,
    pub since: jiff::Timestamp,
    intents: Vec<IntentId>,
    nodes: usize,
}

impl Provisioner {
    pub(super) fn may_disrupt(&self, cx: &Context<'_>) -> bool {
        cx.brakes().paused.is_none() && !self.removals_halted
    }

    /// The serving nodes, with what the planner cannot see of them.
    pub(super) fn candidates(&self, cx: &Context<'_>) -> Vec<Candidate> {
        let replacements: BTreeSet<&IntentId> = self.owned.values().flat_map(replacement_intents).collect();
        let serving = self.owned.values().filter(|owned| matches!(owned.phase, Phase::Serving));
        serving
            .map(|owned| Candidate {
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

    pub(super) fn start_move(&mut self, chosen: Move, cx: &Context<'_>) {
        let MachineId::Instance(id) = &chosen.machine else { return };
        let still_serving = self.owned.get(id).is_some_and(|owned| matches!(owned.phase, Phase::Serving));
        if !still_serving || !self.may_disrupt(cx) {
            return;
        }
        if chosen.replacements.is_empty() {
            return self.drain(id, chosen.reason, chosen.why, cx);
        }
        if chosen.replacements.len() > self.launch_allowance(cx) {
            return;
        }
        self.journal.record(
            cx.now,
            Action::Replace,
            self.owned[id].describe(),
            format!("{}: {}", chosen.reason, chosen.why),
        );
        let intents = self.launch(&chosen.replacements, cx);
        let replacing = Replacing {
            reason: chosen.reason,
            why: chosen.why,
            since: cx.now,
            intents,
            nodes: chosen.replacements.len(),
        };
        self.set_phase(id, Phase::Replacing(replacing), cx);
    }

    pub(super) fn follow_replacements(&mut self, cx: &Context<'_>) {
        for id in self.ids_where(|owned| matches!(owned.phase, Phase::Replacing(_))) {
            let Phase::Replacing(replacing) = &self.owned[&id].phase else { continue };
            let launched = self
                .owned
                .values()
                .filter(|it| it.intent.as_ref().is_some_and(|it| replacing.intents.contains(it)));
            let ready = launched.clone().filter(|it| {
                matches!(it.phase, Phase::Serving) && it.node(cx).is_some_and(|node| node.ready)
            });
            let starting = launched.filter(|it| matches!(it.phase, Phase::Starting)).count();
            let asked: u32 = replacing
                .intents
                .iter()
                .filter_map(|it| self.intents.open.get(it))
                .map(|open| open.unaccounted())
                .sum();
            let ready = ready.count();
            if !self.may_disrupt(cx) {
                self.abandon(&id, "disruption is paused or halted".to_owned(), false, cx);
            } else if ready >= replacing.nodes {
                self.drain(&id, replacing.reason, format!("{}; its replacement is Ready", replacing.why), cx);
            } else if ready + starting + (asked as usize) < replacing.nodes {
                self.abandon(&id, "its replacement did not come".to_owned(), true, cx);
            }
        }
    }

    /// Puts a node back in service. After a failure, it is left alone for longer each time.
    pub(super) fn abandon(&mut self, id: &InstanceId, why: String, failed: bool, cx: &Context<'_>) {
        let Some(owned) = self.owned.get_mut(id) else { return };
        if failed {
            let times = owned.abandoned.map_or(0, |(times, _)| times);
            let rest = FIRST_RETRY.saturating_mul(1 << times.min(8)).min(LONGEST_RETRY);
            owned.abandoned = Some((times + 1, cx.now + rest));
        }
        owned.quiet_since = cx.now;
        self.journal.record(cx.now, Action::Abandon, owned.describe(), why);
        self.set_phase(id, Phase::Serving, cx);
    }
}

/// The launches that stand in for a node until it has gone.
pub fn replacement_intents(owned: &Owned) -> &[IntentId] {
    match &owned.phase {
        Phase::Replacing(replacing) => &replacing.intents,
        Phase::Draining(drain) => &drain.replacements,
        _ => &[],
    }
}

/// Why a node must go, whatever its load.
fn due(owned: &Owned, cx: &Context<'_>) -> Option<(Removal, String)> {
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
