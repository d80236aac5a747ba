//! What steering shows of itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spotlevel_core::{
    model::{FailureReason, PoolName, ZoneName},
    plan::{Balance, BalanceMode, steer::Outcome},
};

use super::Decision;

/// In a dry run, this describes what would have been done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SteeringReport {
    pub balance_mode: BalanceMode,
    /// Whether a claim would be decided on just now, and not passed unchanged for want of a current view.
    pub active: bool,
    pub reviews: BTreeMap<Outcome, u64>,
    pub steered: Vec<SteeredCount>,
    /// Claims that were created without the webhook's answer.
    pub missed: u64,
    /// Claims that Karpenter reported as failed.
    pub failures: BTreeMap<FailureReason, u64>,
    /// Claims that were marked for replacement.
    pub marks: u64,
    /// Only in a dry run: the zones as they would be had its claims been steered.
    pub balance_if_steered: Option<Vec<Balance>>,
    /// Newest first, bounded.
    pub decisions: Vec<Decision>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SteeredCount {
    pub pool: PoolName,
    pub zone: ZoneName,
    pub claims: u64,
}
