//! What is known of one Spot offering.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::run::{DecayingSum, Run, minutes};
use crate::model::{Risk, RiskCause};

const DAY: u32 = 24 * 60;
/// How many hours of an offering's own record weigh as much as its zone's.
const PRIOR_HOURS: f64 = 6.0;
/// Capacity that has just come back often goes again. This over the hours since is added to the reclaim rate.
const RELAPSE: f64 = 0.4;
const RELAPSE_HEAD_START_HOURS: f64 = 0.3;
/// In the recordings, a third of the offerings that were dry were dry again, or still, this much later.
const AT_RISK_MINUTES: f64 = 6.0 * 60.0;
/// Reclaims per node-hour that a fresh warning sign adds.
const WARNED_RATE: f64 = 2.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OfferingRecord {
    pub run: Option<Run>,
    /// Launch results and reclaims.
    #[serde(skip_serializing_if = "DecayingSum::is_zero")]
    pub results: DecayingSum<{ 6 * 60 }>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<Timestamp>,
    /// Hours with a node running. Nodes of one offering go together, so ten of them teach little more than one.
    #[serde(skip_serializing_if = "DecayingSum::is_zero")]
    pub hours: DecayingSum<DAY>,
    /// Each reclaim counts as its share of the nodes that were running.
    #[serde(skip_serializing_if = "DecayingSum::is_zero")]
    pub losses: DecayingSum<DAY>,
    /// Rebalance advice, and launches that emptied the pool.
    #[serde(skip_serializing_if = "DecayingSum::is_zero")]
    pub warnings: DecayingSum<30>,
    #[serde(skip)]
    pub live_nodes: u32,
}

impl OfferingRecord {
    pub fn record(&mut self, up: bool, now: Timestamp) {
        Run::record(&mut self.run, up, now);
        self.results.add(1.0, now);
        if !up {
            self.last_failure = Some(now);
        }
    }

    pub fn is_down(&self) -> bool {
        self.run.is_some_and(|run| !run.up)
    }

    /// A success does not end it: an offering that is nearly empty still delivers one instance.
    pub fn risk(&self, now: Timestamp) -> Option<Risk> {
        let seen = self.last_failure.filter(|failure| minutes(*failure, now) < AT_RISK_MINUTES)?;
        let cause =
            if self.losses.last_added() == Some(seen) { RiskCause::Reclaim } else { RiskCause::Depth };
        Some(Risk { cause, seen })
    }

    /// Per node-hour.
    pub fn reclaim_rate(&self, zone_rate: f64, now: Timestamp) -> f64 {
        let usual = (self.losses.get(now) + PRIOR_HOURS * zone_rate) / (self.hours.get(now) + PRIOR_HOURS);
        let relapse = self
            .last_failure
            .map_or(0.0, |failure| RELAPSE / (minutes(failure, now) / 60.0 + RELAPSE_HEAD_START_HOURS));
        usual + relapse + WARNED_RATE * self.warnings.get(now).min(1.0)
    }

    pub fn last_touched(&self) -> Option<Timestamp> {
        self.run.map(|run| run.seen).max(self.hours.last_added()).max(self.warnings.last_added())
    }

    pub fn is_sound(&self) -> bool {
        self.run.is_none_or(|run| run.is_sound())
            && self.results.is_sound()
            && self.hours.is_sound()
            && self.losses.is_sound()
            && self.warnings.is_sound()
    }
}
