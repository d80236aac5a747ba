//! From a snapshot to decisions. Pure: no I/O, clock or randomness.

mod balance;
mod decision;
pub mod moves;
mod snapshot;
mod trial;

pub use balance::*;
pub use decision::*;
pub use snapshot::*;
pub use trial::*;

/// The nodes to launch for the waiting pods, the pods of draining nodes, and the pools' minimum sizes.
pub fn plan(_snapshot: &Snapshot) -> Plan {
    todo!()
}

/// What is wrong with a plan, found without the planner's own logic.
pub fn check(_snapshot: &Snapshot, _plan: &Plan) -> Vec<String> {
    todo!()
}
