//! What the caller knows of the nodes that may be moved.

use jiff::Timestamp;

use crate::{model::Removal, plan::MachineId};

/// A serving node, with what a snapshot does not show of it.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub machine: MachineId,
    pub launched: Timestamp,
    /// When its pods last changed.
    pub quiet_since: Timestamp,
    /// Why it must go, whatever its load.
    pub due: Option<(Removal, String)>,
    /// An earlier move of it was abandoned.
    pub tried_before: bool,
    /// Not to be touched just now.
    pub resting: bool,
}
