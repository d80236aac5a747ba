//! Nodes that must go whatever their load: retired, expired or drifted.

use itertools::Itertools;

use super::{
    BlockedRemoval, MoveSearch,
    candidate::{RemovalBlocker, RemovalCandidate},
};
use crate::{model::Removal, plan::Replacement};

/// Enough for the pods of a large node whose pool now allows only small ones.
const MOST_REPLACEMENTS: usize = 16;

impl<'a> MoveSearch<'a> {
    pub(super) fn replace_due(&mut self, candidates: &[RemovalCandidate<'a>]) {
        let due = candidates.iter().filter_map(|it| Some((it, it.serving.due.as_ref()?)));
        for (candidate, (reason, why)) in due.sorted_by_key(|(candidate, _)| candidate.serving.launched) {
            if let Some(blocker) = self.try_due(candidate, *reason, why) {
                self.result.held.push(BlockedRemoval {
                    node: candidate.node.name.clone(),
                    reason: *reason,
                    blocker,
                });
            }
        }
    }

    /// Gives what holds the node, unless it is only waiting its turn.
    fn try_due(&mut self, candidate: &RemovalCandidate<'a>, reason: Removal, why: &str) -> Option<String> {
        let may_force = candidate.pool.is_some_and(|pool| pool.disruption.termination_grace_period.is_some());
        match &candidate.blocker {
            Some(RemovalBlocker::Lasting(why)) if !may_force || candidate.node.do_not_disrupt() => {
                return Some(why.clone());
            }
            // One try lets the unprotected pods leave. More would each cost a replacement.
            Some(RemovalBlocker::Budget(why))
                if !may_force && (reason != Removal::Expired || candidate.serving.tried_before) =>
            {
                return Some(why.clone());
            }
            _ => {}
        }
        if !self.has_budget(candidate, reason) {
            let idle = !self.pool_counts[&candidate.machine.pool].in_transit;
            return idle.then(|| "its pool's disruption budget allows no node to go".to_owned());
        }
        // Pods expected on a retiring node are no reason to keep it: they would only move again.
        if reason != Removal::Retired && (candidate.serving.resting || !self.is_free(candidate)) {
            return None;
        }
        let replacement = Replacement { max_nodes: MOST_REPLACEMENTS, ..Replacement::default() };
        let replacements = match self.attempt(candidate, &replacement, |_, _, _| true) {
            Ok(nodes) => nodes.unwrap_or_default(),
            // Whoever takes over launches only for pods that are pending.
            Err(_) if reason == Removal::Retired => Vec::new(),
            Err(pod) => return Some(format!("pod {pod} would have nowhere to go")),
        };
        self.take(candidate, reason, why.to_owned(), replacements);
        None
    }
}
