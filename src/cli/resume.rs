//! `spotlevel resume`.

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_core::model::{Brake, Brakes, PoolName, ZoneName};

use super::brakes::{BrakeOptions, GivenZone, pool_name, zone};
use crate::outcome::{Outcome, warn};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  spotlevel resume                                    End the cluster's pause; other brakes stay on
  spotlevel resume --zone eu-south-1a                 Let new nodes into that zone again
  spotlevel resume --pool batch                       End that pool's own pause, exclusions and retirement
  spotlevel resume --zone eu-south-1a --pool batch    End only that pool's exclusion from the zone
  spotlevel resume --all                              Release every brake")]
pub struct Args {
    /// End this zone's exclusion, and leave any pause on; a name or an ID; repeatable
    #[arg(long = "zone", value_name = "ZONE", value_parser = zone)]
    zones: Vec<GivenZone>,
    /// Release the brakes that name this pool, and leave the cluster's on; repeatable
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
        let mut zones = Vec::new();
        for zone in &args.zones {
            zones.push(lever.zone_name(zone).await?);
        }
        warn(&args.not_applied(&zones, &lever.read().await?));
        lever.change(&|brakes| args.release(&zones, brakes)).await
    })
}

impl Args {
    fn release(&self, zones: &[ZoneName], brakes: &mut Brakes) {
        let names_zone = |brake: &Brake| brake.zone().is_some_and(|zone| zones.contains(zone));
        let names_pool = |brake: &Brake| brake.pool.as_ref().is_some_and(|pool| self.pools.contains(pool));
        let names_both = |brake: &Brake| names_zone(brake) && names_pool(brake);
        let is_retiring = |brake: &Brake| names_pool(brake) && brake.is_retirement();
        let has = |is: &dyn Fn(&Brake) -> bool| brakes.on(Timestamp::now()).any(is);
        let ends_retirement = !has(&names_both) && has(&is_retiring);
        brakes.release(|brake| match (zones, self.pools.as_slice()) {
            _ if self.retirement => names_zone(brake) || brake.is_retirement(),
            ([], []) => brake.pool.is_none() && brake.paused().is_some(),
            (_, []) => names_zone(brake),
            ([], _) => names_pool(brake),
            // Beside a retiring pool, a zone means the cluster's exclusion.
            _ if ends_retirement => is_retiring(brake) || names_zone(brake) && brake.pool.is_none(),
            _ => names_both(brake),
        });
    }

    fn not_applied(&self, zones: &[ZoneName], brakes: &Brakes) -> Vec<String> {
        let on = brakes.on(Timestamp::now()).collect_vec();
        let zones = zones.iter().filter(|zone| !on.iter().any(|brake| brake.zone() == Some(*zone)));
        let pools =
            self.pools.iter().filter(|pool| !on.iter().any(|brake| brake.pool.as_ref() == Some(*pool)));
        zones
            .map(|zone| format!("zone {zone} was not excluded by `exclude-zone`"))
            .chain(pools.map(|pool| format!("no brake names pool {pool}")))
            .collect()
    }
}
