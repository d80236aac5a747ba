//! Nodes that must go whatever their load: retired, expired or drifted.

use itertools::Itertools;

use super::{
    Held, Search,
    subject::{Pin, Subject},
};
use crate::{model::Removal, plan::Replacement};

/// Enough for the pods of a large node whose pool now allows only small ones.
const MOST_REPLACEMENTS: usize = 16;

impl<'a> Search<'a> {
    pub(super) fn replace_due(&mut self, subjects: &[Subject<'a>]) {
        let due = subjects.iter().filter_map(|subject| Some((subject, subject.candidate.due.as_ref()?)));
        for (subject, (reason, why)) in due.sorted_by_key(|(subject, _)| subject.candidate.launched) {
            if let Some(blocker) = self.try_due(subject, *reason, why) {
                self.result.held.push(Held { node: subject.node.name.clone(), reason: *reason, blocker });
            }
        }
    }

    /// Gives what holds the node, unless it is only waiting its turn.
    fn try_due(&mut self, subject: &Subject<'a>, reason: Removal, why: &str) -> Option<String> {
        let may_force = subject.pool.is_some_and(|pool| pool.disruption.termination_grace_period.is_some());
        match &subject.pin {
            Some(Pin::Lasting(why)) if !may_force || subject.node.do_not_disrupt() => {
                return Some(why.clone());
            }
            // One try lets the unprotected pods leave. More would each cost a replacement.
            Some(Pin::Budget(why))
                if !may_force && (reason != Removal::Expired || subject.candidate.tried_before) =>
            {
                return Some(why.clone());
            }
            _ => {}
        }
        if !self.has_budget(subject, reason) {
            let idle = !self.tallies[&subject.machine.pool].in_transit;
            return idle.then(|| "its pool's disruption budget allows no node to go".to_owned());
        }
        // Pods expected on a retiring node are no reason to keep it: they would only move again.
        if reason != Removal::Retired && (subject.candidate.resting || !self.is_free(subject)) {
            return None;
        }
        let replacement = Replacement { max_nodes: MOST_REPLACEMENTS, ..Replacement::default() };
        let replacements = match self.attempt(subject, &replacement, |_, _, _| true) {
            Ok(nodes) => nodes.unwrap_or_default(),
            // Whoever takes over launches only for pods that are pending.
            Err(_) if reason == Removal::Retired => Vec::new(),
            Err(pod) => return Some(format!("pod {pod} would have nowhere to go")),
        };
        self.take(subject, reason, why.to_owned(), replacements);
        None
    }
}
