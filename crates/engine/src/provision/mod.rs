//! Carrying out plans.
//!
//! Each pass compares what is with what should be and starts the calls that close the gap. So a lost
//! reply or a restart needs no special path: the next pass sees what is still to do.
//!
//! [`Provisioner`] only puts the parts in order. A part reads the [`Context`] and the parts that it is lent,
//! and asks for calls, passes and journal lines through `Effects`. A call's result comes back as an [`Event`].

mod account;
mod context;
mod dry_run;
mod effects;
mod event;
mod fingerprint;
mod identity;
mod instance_sync;
mod journal;
mod launch;
mod nodes;
mod problems;
mod provisioner;
mod removal;
mod report;
mod rounds;
mod views;
mod waiting;

pub use account::Account;
pub use context::Context;
pub use dry_run::DryRun;
pub use effects::Io;
pub use event::Event;
pub use journal::Journal;
pub use provisioner::Provisioner;
pub use views::Views;

use self::{
    effects::Effects,
    fingerprint::Fingerprint,
    launch::cooldown::Cooldowns,
    launch::intents::Intents,
    launch::launcher::Launcher,
    nodes::{Nodes, OwnedInstance, Phase},
};
