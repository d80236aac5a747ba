//! From a reason to remove a node to its Node's deletion. Every instance is ended by `terminate`, through `gate`.

mod abandon;
pub mod drain;
pub mod drainer;
mod drift;
pub mod gate;
pub mod health;
pub mod interruption;
pub mod last_check;
mod mark;
pub mod moves;
pub mod release;
pub mod retire;
pub mod templates;
pub mod terminate;
