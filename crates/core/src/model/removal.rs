//! The reasons for which a node is removed.

use super::BudgetReason;
use crate::named_enum;

named_enum! {
    /// Why a node goes.
    pub enum Removal {
        Empty = "empty",
        Underused = "underused",
        Cheaper = "cheaper",
        BackToSpot = "back-to-spot",
        Rebalance = "rebalance",
        AtRisk = "at-risk",
        Drifted = "drifted",
        Expired = "expired",
        Retired = "retired",
        Interrupted = "interrupted",
        Maintenance = "maintenance",
        Deleted = "deleted",
        NotReady = "not-ready",
        NeverJoined = "never-joined",
        Vanished = "vanished",
    }
}

impl Removal {
    /// Done only for cost, balance or risk, so never by force.
    pub fn is_optional(self) -> bool {
        matches!(
            self,
            Self::Empty | Self::Underused | Self::Cheaper | Self::BackToSpot | Self::Rebalance | Self::AtRisk
        )
    }

    /// The pool's budgets that it keeps to, if it keeps to any.
    pub fn budget_reason(self) -> Option<BudgetReason> {
        match self {
            Self::Empty => Some(BudgetReason::Empty),
            Self::Drifted | Self::Expired | Self::Retired => Some(BudgetReason::Drifted),
            other => other.is_optional().then_some(BudgetReason::Underutilized),
        }
    }

    /// Whether a pod is evicted only once another node can take it.
    pub fn waits_for_room(self) -> bool {
        self.is_optional() || matches!(self, Self::Drifted | Self::Expired | Self::Maintenance)
    }

    pub fn urgency(self) -> u8 {
        match self {
            Self::Interrupted => 3,
            Self::Deleted => 2,
            Self::Maintenance => 1,
            _ => 0,
        }
    }
}
