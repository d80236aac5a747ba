//! What a Spot offering is expected to cost beyond its price.

use super::Outlook;

/// A failed try costs only a moment, since the fleet goes on to its next type. Each that is expected adds this part.
const COST_OF_FAILURE: f64 = 0.1;
/// A reclaim costs as much as this many hours of the node: two nodes at once, restarts and lost work.
/// In replays, higher values raised the bill and hardly lowered interruptions.
const HOURS_LOST_TO_RECLAIM: f64 = 0.5;
/// What it is worth to use another offering than one that is at risk.
pub const AT_RISK_COST: f64 = 1.5;
const LEAST_LAUNCH_CHANCE: f64 = 0.02;

impl Outlook {
    /// What failed launches and reclaims multiply a Spot price by.
    pub fn cost_factor(&self) -> f64 {
        let chance = self.launch_chance.clamp(LEAST_LAUNCH_CHANCE, 1.0);
        let at_risk = if self.at_risk.is_some() { AT_RISK_COST } else { 1.0 };
        at_risk
            * (1.0 + COST_OF_FAILURE * (1.0 - chance) / chance)
            * (1.0 + HOURS_LOST_TO_RECLAIM * self.reclaim_rate)
    }
}
