//! From a planned node to one that serves. Every fleet is sent by `Launcher::send_recorded`.

pub mod cooldown;
pub mod intents;
pub mod join;
pub mod launcher;
pub mod registration;
mod request;
pub mod send;
