//! `spotlevel pause`.

use spotlevel_core::model::Pause;

use super::brakes::BrakeOptions;
use crate::outcome::Outcome;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  spotlevel pause         Remove no node by choice; launches and interruptions go on
  spotlevel pause all     Launch, probe, drain and end nothing

The brake is kept in the cluster, and holds across restarts until `spotlevel resume`.")]
pub struct Args {
    /// What to stop [default: disruption, unless all is paused already]
    #[arg(value_name = "disruption|all")]
    what: Option<Pause>,
    #[command(flatten)]
    options: BrakeOptions,
}

pub fn run(args: Args) -> Outcome {
    args.options.operate(async |lever| {
        lever.change(&|brakes| brakes.paused = args.what.or(brakes.paused).or(Some(Pause::Disruption))).await
    })
}
