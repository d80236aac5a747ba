//! From a planned node to one that serves. Every fleet is sent by `Launcher::send_recorded`, through the gate.

pub mod cooldown;
pub mod gate;
pub mod intent_store;
pub mod intents;
pub mod join;
pub mod launcher;
pub mod registration;
mod request;
pub mod send;
pub mod unused;
