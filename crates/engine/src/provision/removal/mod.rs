//! From a reason to remove a node to its Node's deletion. Every instance is ended by `terminate`.

pub mod drain;
pub mod drainer;
mod drift;
pub mod health;
pub mod interruption;
mod mark;
pub mod moves;
pub mod release;
pub mod retire;
pub mod templates;
pub mod terminate;
