//! Learning from claims that could not launch. Karpenter's next claim lists the same zone again.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_core::{
    estimate::SHORT_FOR,
    model::{CapacityError, Evidence, FailureReason, NodeClaim, ObjectName, duration},
    plan::{OfferingGroup, steer::Steering},
};

use crate::{
    cloud::classify,
    provision::{Context, Journal},
    status::Action,
};

/// An Event and its claim come through different watches, so either may be this far ahead.
const PAIRED_WITHIN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Failures {
    /// Each with its cause and its end, which is after Karpenter's own three minutes.
    cooling: BTreeMap<OfferingGroup, (FailureReason, Timestamp)>,
    /// Claims that went without having launched. Their Event says neither zone nor type.
    deleted: BTreeMap<ObjectName, (Arc<NodeClaim>, Timestamp)>,
    /// `None` once it has been acted on, since an Event is reported again whenever it changes.
    errors: BTreeMap<ObjectName, (Option<FailureReason>, Timestamp)>,
    pub evidence: Vec<Evidence>,
    pub counts: BTreeMap<FailureReason, u64>,
}

impl Failures {
    pub fn note_deleted(&mut self, claim: &Arc<NodeClaim>, now: Timestamp) {
        if claim.launched.is_none() {
            self.deleted.insert(claim.name.clone(), (claim.clone(), now));
        }
    }

    pub fn note_error(&mut self, error: &CapacityError, now: Timestamp) {
        self.errors.entry(error.claim.clone()).or_insert((Some(reason_in(&error.message)), now));
    }

    pub fn awaits(&self, claim: &ObjectName) -> bool {
        self.errors.get(claim).is_some_and(|(reason, _)| reason.is_some())
    }

    pub fn cooling(&self) -> impl Iterator<Item = (OfferingGroup, FailureReason)> {
        self.cooling.iter().map(|(group, (reason, _))| (group.clone(), *reason))
    }

    pub fn learn(&mut self, steering: &Steering, journal: &mut Journal, cx: &Context<'_>) {
        let claims = &cx.cluster.node_claims;
        let mut failed = Vec::new();
        for (name, (reason, _)) in &mut self.errors {
            let claim = claims.get(name).or(self.deleted.get(name).map(|(claim, _)| claim));
            failed.extend(claim.and_then(|claim| Some((claim.clone(), reason.take()?))));
        }
        for (claim, reason) in failed.iter().filter(|(claim, _)| claim.launched.is_none()) {
            *self.counts.entry(*reason).or_default() += 1;
            if *reason == FailureReason::Capacity {
                let offerings = steering.tried_by(claim).into_iter().flat_map(|(_, offerings)| offerings);
                self.evidence.extend(offerings.map(Evidence::ForeignShortage));
            }
            self.cool(claim, *reason, steering, journal, cx);
        }
        // Karpenter plans nothing while it retries such a claim, so the next one must not meet the same fault.
        let is_stuck = |claim: &&Arc<NodeClaim>| {
            claim.launch_is_failing && claim.launched.is_none() && claim.steering_reason().is_some()
        };
        for claim in claims.values().filter(is_stuck) {
            self.cool(claim, FailureReason::Unknown, steering, journal, cx);
        }
        self.cooling.retain(|_, (_, until)| cx.now < *until);
        self.deleted.retain(|_, (_, at)| cx.now < *at + PAIRED_WITHIN);
        self.errors.retain(|_, (_, at)| cx.now < *at + PAIRED_WITHIN);
    }

    fn cool(
        &mut self,
        claim: &NodeClaim,
        reason: FailureReason,
        steering: &Steering,
        journal: &mut Journal,
        cx: &Context<'_>,
    ) {
        let mut groups = steering.tried_by(claim).into_iter().map(|(group, _)| group).collect_vec();
        // A quota holds in every zone, so the next claim passes unchanged and keeps its own fallback.
        if reason == FailureReason::Quota {
            let everywhere = groups.iter().cartesian_product(cx.market.catalogue.zones.keys());
            groups =
                everywhere.map(|(it, zone)| OfferingGroup { zone: zone.clone(), ..it.clone() }).collect();
        }
        groups.retain(|group| self.cooling.insert(group.clone(), (reason, cx.now + SHORT_FOR)).is_none());
        if let Some(OfferingGroup { pool, capacity_type, .. }) = groups.first() {
            let zones = groups.iter().map(|group| &group.zone).unique().join(", ");
            let why = format!(
                "{reason}: NodeClaim {} did not launch, so no claim is tied to this for {}",
                claim.name,
                duration::format(SHORT_FOR)
            );
            journal.record(
                cx.now,
                Action::BackOff,
                format!("{capacity_type} of pool {pool} in {zones}"),
                why,
            );
        }
    }
}

/// Karpenter calls every refusal a capacity error. The text holds EC2's own codes, as far as it was not cut off.
fn reason_in(message: &str) -> FailureReason {
    use FailureReason::{Addresses, Capacity, Config, Quota, Unsupported};
    let found = message.split(|letter: char| !letter.is_ascii_alphanumeric()).map(classify).collect_vec();
    let named = [Quota, Capacity, Addresses, Unsupported].into_iter().find(|reason| found.contains(reason));
    named.unwrap_or(if message.to_lowercase().contains("minvalues") { Config } else { Capacity })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lack_of_capacity_is_taken_for_one() {
        for (cause, reason) in [
            (
                "with fleet error(s), InsufficientInstanceCapacity: There is no Spot capacity",
                FailureReason::Capacity,
            ),
            ("all requested instance types were unavailable during launch", FailureReason::Capacity),
            (
                "with fleet error(s), MaxSpotInstanceCountExceeded: Max spot instance count",
                FailureReason::Quota,
            ),
            ("UnfulfillableCapacity: Unable to fulfill; VcpuLimitExceeded: You have", FailureReason::Quota),
            (
                "InsufficientFreeAddressesInSubnet: There are not enough free addresses",
                FailureReason::Addresses,
            ),
            ("validating minValues, minValues requirement is not met", FailureReason::Config),
        ] {
            assert_eq!(
                reason_in(&format!("NodeClaim general-x7k2p event: insufficient capacity, {cause}")),
                reason
            );
        }
    }
}
