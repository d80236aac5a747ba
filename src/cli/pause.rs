//! `spotlevel pause`.

use spotlevel_core::model::{Brake, Brakes, Pause};

use super::brakes::{BrakeOptions, Terms};
use crate::outcome::Outcome;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  spotlevel pause         Remove no node by choice; launches and interruptions go on
  spotlevel pause all     Launch, probe, drain and end nothing
  spotlevel pause --pool batch --for 2h --reason 'month-end run'

The brake is kept in the cluster, and holds across restarts until it runs out or `spotlevel resume`.")]
pub struct Args {
    /// What to stop [default: disruption, which then leaves a pause of all on]
    #[arg(value_name = "disruption|all")]
    what: Option<Pause>,
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    options: BrakeOptions,
}

pub fn run(args: Args) -> Outcome {
    args.options.operate(async |lever| {
        let pauses = args.terms.apply(Brake::pause(args.what.unwrap_or(Pause::Disruption)), lever).await;
        lever.change(&|brakes| pauses.iter().for_each(|pause| args.set(pause, brakes))).await
    })
}

impl Args {
    /// Naming `disruption` loosens a pause of all. The lesser pause stays beneath one of all that will run out.
    fn set(&self, pause: &Brake, brakes: &mut Brakes) {
        if self.what == Some(Pause::Disruption) {
            brakes.release(|other| other.pool == pause.pool && other.paused().is_some());
        }
        brakes.set(pause.clone());
        let for_good = |brake: &Brake| brake.paused() == Some(Pause::All) && brake.until.is_none();
        if brakes.on(jiff::Timestamp::now()).any(|other| other.pool == pause.pool && for_good(other)) {
            brakes.release(|other| other.pool == pause.pool && other.paused() == Some(Pause::Disruption));
        }
    }
}
