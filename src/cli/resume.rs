//! `spotlevel resume`.

use spotlevel_core::model::{Brakes, PoolName, ZoneName};

use super::brakes::{BrakeOptions, pool_name, zone_name};
use crate::outcome::{Outcome, warn};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  spotlevel resume                       End a pause; other brakes stay on
  spotlevel resume --zone eu-south-1a    Let new nodes into that zone again
  spotlevel resume --pool batch          Stop retiring that pool
  spotlevel resume --all                 Release every brake")]
pub struct Args {
    /// End this zone's exclusion, and leave any pause on; repeatable
    #[arg(long = "zone", value_name = "ZONE", value_parser = zone_name)]
    zones: Vec<ZoneName>,
    /// End this pool's retirement, and leave any pause on; repeatable
    #[arg(long = "pool", value_name = "POOL", value_parser = pool_name)]
    pools: Vec<PoolName>,
    /// End every retirement, and leave any pause on
    #[arg(long, conflicts_with = "pools")]
    retirement: bool,
    /// Release every brake
    #[arg(long, conflicts_with_all = ["zones", "pools", "retirement"])]
    all: bool,
    #[command(flatten)]
    options: BrakeOptions,
}

pub fn run(args: Args) -> Outcome {
    args.options.operate(async |lever| {
        if args.all {
            return lever.release_all().await;
        }
        warn(&args.not_applied(&lever.read().await?));
        lever.change(&|brakes| args.release(brakes)).await
    })
}

impl Args {
    fn release(&self, brakes: &mut Brakes) {
        if self.zones.is_empty() && self.pools.is_empty() && !self.retirement {
            brakes.paused = None;
        }
        brakes.excluded_zones.retain(|zone, _| !self.zones.contains(zone));
        brakes.retiring_pools.retain(|pool| !self.retirement && !self.pools.contains(pool));
        brakes.retire_all &= !self.retirement;
    }

    fn not_applied(&self, brakes: &Brakes) -> Vec<String> {
        let zones = self.zones.iter().filter(|zone| !brakes.excluded_zones.contains_key(*zone));
        let pools = self.pools.iter().filter(|pool| !brakes.retiring_pools.contains(*pool));
        zones
            .map(|zone| format!("zone {zone} was not excluded by `exclude-zone`"))
            .chain(pools.map(|pool| format!("pool {pool} was not retired by name")))
            .collect()
    }
}
