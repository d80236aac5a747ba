//! Leaving a Spot offering that is at risk, before EC2 takes its nodes back.

use super::{FAILED_TRIES, MoveSearch, candidate::RemovalCandidate, imbalance::keeps_level};
use crate::{
    model::{CapacityType, Removal, Risk, TypeName},
    plan::Replacement,
};

/// No move is staked on a type whose launch chance is below this.
const LEAST_LAUNCH_CHANCE: f64 = 0.5;

impl<'a> MoveSearch<'a> {
    pub(super) fn replace_at_risk(&mut self, members: &[&RemovalCandidate<'a>]) {
        let mut failed = 0;
        for candidate in members {
            let Some(risk) = candidate.risk else { continue };
            let may_go = failed < FAILED_TRIES
                && self.should_leave(candidate, risk)
                && self.is_free(candidate)
                && self.has_budget(candidate, Removal::AtRisk);
            if may_go && !self.try_leaving(candidate, risk) {
                failed += 1;
            }
        }
    }

    /// A node that was launched in spite of the risk settles first, so nothing goes back and forth.
    fn should_leave(&self, candidate: &RemovalCandidate<'a>, risk: Risk) -> bool {
        let zone =
            self.snapshot.weights.group(candidate.zone(), candidate.instance_type.arch, &candidate.group);
        candidate.pods > 0
            && !zone.short
            && (candidate.serving.launched < risk.seen || self.is_settled(candidate))
    }

    fn try_leaving(&mut self, candidate: &RemovalCandidate<'a>, risk: Risk) -> bool {
        let replacement = Replacement {
            max_nodes: 1,
            zone: Some(candidate.zone().clone()),
            capacity_type: Some(CapacityType::Spot),
            avoided: self.doubtful_types(candidate),
            ..Replacement::default()
        };
        let nodes = self.attempt(candidate, &replacement, |_, before, after| keeps_level(before, after));
        let Ok(Some(nodes)) = nodes else { return false };
        let why = format!("{} may soon be reclaimed: {risk}", candidate.machine.offering);
        self.take(candidate, Removal::AtRisk, why, nodes);
        true
    }

    /// Those that a node of this zone and capacity type should not be replaced by.
    pub(super) fn doubtful_types(&self, candidate: &RemovalCandidate<'a>) -> Vec<TypeName> {
        let is_spot = candidate.machine.offering.capacity_type == CapacityType::Spot;
        let outlooks = &self.snapshot.weights.zone(candidate.zone(), candidate.instance_type.arch).types;
        let doubtful =
            outlooks.iter().filter(|(_, it)| it.at_risk.is_some() || it.launch_chance < LEAST_LAUNCH_CHANCE);
        doubtful.filter(|_| is_spot).map(|(name, _)| name.clone()).collect()
    }
}
