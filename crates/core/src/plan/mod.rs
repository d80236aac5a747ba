//! From a snapshot to decisions. Pure: no I/O, clock or randomness.
//!
//! `supply` is what the pools can launch, `demand` what the pods ask for, and `cluster` the cluster as a
//! round changes it. `round` joins the three. `check` verifies a plan with none of them.

mod balance;
mod check;
mod cluster;
mod decision;
mod demand;
mod index;
mod loads;
pub mod moves;
mod reason;
mod replacement;
mod round;
mod simulation;
mod snapshot;
mod space;
mod speed;
pub mod steer;
mod supply;
mod topology;
mod view;
mod zone_need;

pub use balance::{Balance, ZoneLoad};
pub use check::check;
pub use decision::{NodeRef, Plan, PlannedNode, WaitReason, WaitingPod};
pub use loads::balances;
pub use reason::{NodeReason, PoolCause, PoolReason, TypeReason, ZoneCause, ZoneReason};
pub use replacement::Replacement;
pub use round::plan;
pub use simulation::RemovalSimulation;
pub use snapshot::{
    BalanceMode, Blocks, Exclusion, Machine, MachineId, OfferingGroup, Policy, Scope, Snapshot, Stage,
};
pub use supply::SupplyCache;
pub use view::NodeView;
