//! Leaving a Spot offering that has run dry, before EC2 takes its nodes back.

use super::{FAILED_TRIES, MoveSearch, candidate::RemovalCandidate, imbalance::keeps_level};
use crate::{
    model::{CapacityType, Removal, TypeName},
    plan::Replacement,
};

impl<'a> MoveSearch<'a> {
    pub(super) fn replace_at_risk(&mut self, members: &[&RemovalCandidate<'a>]) {
        let mut failed = 0;
        for candidate in members {
            let may_go = failed < FAILED_TRIES
                && self.is_at_risk(candidate)
                && self.is_free(candidate)
                && self.has_budget(candidate, Removal::AtRisk);
            if may_go && !self.try_leaving(candidate) {
                failed += 1;
            }
        }
    }

    fn is_at_risk(&self, candidate: &RemovalCandidate<'a>) -> bool {
        candidate.machine.offering.capacity_type == CapacityType::Spot
            && self.snapshot.weights.offering(candidate.zone(), candidate.instance_type).dry
            && candidate.pods > 0
            && self.is_settled(candidate)
            && self.is_steady(candidate.zone(), candidate.instance_type.arch)
    }

    fn try_leaving(&mut self, candidate: &RemovalCandidate<'a>) -> bool {
        let replacement = Replacement {
            max_nodes: 1,
            zone: Some(candidate.zone().clone()),
            capacity_type: Some(CapacityType::Spot),
            unlike: self.dry_types(candidate),
            ..Replacement::default()
        };
        let nodes = self.attempt(candidate, &replacement, |_, before, after| keeps_level(before, after));
        let Ok(Some(nodes)) = nodes else { return false };
        let why = format!("EC2 has no more {}, so it may soon be reclaimed", candidate.machine.offering);
        self.take(candidate, Removal::AtRisk, why, nodes);
        true
    }

    /// Those that a node of this zone and capacity type should not be replaced by.
    pub(super) fn dry_types(&self, candidate: &RemovalCandidate<'a>) -> Vec<TypeName> {
        let is_spot = candidate.machine.offering.capacity_type == CapacityType::Spot;
        let outlooks = &self.snapshot.weights.zone(candidate.zone(), candidate.instance_type.arch).types;
        outlooks.iter().filter(|(_, it)| is_spot && it.dry).map(|(name, _)| name.clone()).collect()
    }
}
