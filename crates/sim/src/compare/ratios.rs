//! spotlevel's figures as multiples of the policies that it is measured against.

use serde::Serialize;

use super::{Figures, Policy, statistics::Ratio};

/// Each is `None` where the other policy's figure is zero.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ratios {
    pub policy: Policy,
    pub against: Policy,
    pub interruptions: Option<Ratio>,
    pub interruptions_and_moves: Option<Ratio>,
    pub cost_usd: Option<Ratio>,
    pub avoidable_skew: Option<Ratio>,
    pub evictions: Option<Ratio>,
    pub pending_pod_seconds: Option<Ratio>,
}

impl Ratios {
    pub const HEADINGS: [&str; 6] =
        ["interruptions", "with planned moves", "cost", "avoidable skew", "evictions", "pending time"];

    /// `policies` holds each one's figures, seed by seed.
    pub(super) fn among(policies: &[(Policy, &[Figures])]) -> Vec<Self> {
        let pairs = itertools::iproduct!(policies, policies).filter(|((policy, _), (against, _))| {
            matches!(
                (policy, against),
                (Policy::Spotlevel | Policy::Free, Policy::Blind | Policy::KarpenterTuned)
                    | (Policy::KarpenterSteered | Policy::KarpenterSteeredNoRebalance, Policy::Karpenter)
            )
        });
        let ratios = pairs.map(|(&(policy, own), &(against, other))| {
            let of =
                |figure: fn(&Figures) -> f64| Ratio::of(own.iter().map(figure).zip(other.iter().map(figure)));
            Self {
                policy,
                against,
                interruptions: of(|it| it.interruptions),
                interruptions_and_moves: of(|it| it.interruptions + it.planned_moves),
                cost_usd: of(|it| it.cost_usd),
                avoidable_skew: of(|it| it.avoidable_skew),
                evictions: of(|it| it.evictions),
                pending_pod_seconds: of(|it| it.pending_pod_seconds),
            }
        });
        ratios.collect()
    }

    /// In the order of [`Self::HEADINGS`].
    pub fn cells(&self) -> [String; 6] {
        let all = [
            self.interruptions,
            self.interruptions_and_moves,
            self.cost_usd,
            self.avoidable_skew,
            self.evictions,
            self.pending_pod_seconds,
        ];
        all.map(|ratio| match ratio {
            None => "-".to_owned(),
            Some(Ratio { ratio, interval: 0.0 }) => format!("{ratio:.3}"),
            Some(Ratio { ratio, interval }) => format!("{ratio:.3}±{interval:.3}"),
        })
    }
}
