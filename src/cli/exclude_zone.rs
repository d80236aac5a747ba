//! `spotlevel exclude-zone`.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_core::{
    catalogue,
    model::{ZoneName, duration, labels},
};

use super::brakes::{BrakeOptions, zone_name};
use crate::outcome::{Failure, Outcome, warn};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  spotlevel exclude-zone eu-south-1a --for 2h
  spotlevel exclude-zone eu-south-1a     Until `spotlevel resume --zone eu-south-1a`

Nodes already in the zone are not drained.")]
pub struct Args {
    /// The zone's name in this account
    #[arg(value_parser = zone_name)]
    zone: ZoneName,
    /// End the exclusion after this long
    #[arg(long = "for", value_name = "DURATION", value_parser = duration::at_least_a_second)]
    lasts: Option<Duration>,
    #[command(flatten)]
    options: BrakeOptions,
}

pub fn run(args: Args) -> Outcome {
    let doubt = doubt_about(&args.zone);
    warn(doubt.as_slice());
    args.options.operate(async |lever| {
        let (zone, until) = (&args.zone, args.lasts.map(|lasts| Timestamp::now() + lasts));
        if lever.cluster.count_nodes(&format!("{}={zone}", labels::ZONE)).await == Ok(0) {
            if doubt.is_some() {
                return Err(Failure::BadInput(format!(
                    "{zone} is neither a known zone nor that of any Node, so nothing was excluded\n  fix: correct \
                     the name; for a zone that is new, use provisioner.excludeZones"
                )));
            }
            warn(&[format!("the cluster has no Node in {zone}; check that this is the zone you mean")]);
        }
        lever.change(&|brakes| brakes.excluded_zones.extend([(zone.clone(), until)])).await
    })
}

/// Not enough for a refusal, since an account can have a zone that the built-in catalogue lacks.
fn doubt_about(zone: &ZoneName) -> Option<String> {
    let region = zone.as_str().trim_end_matches(|c: char| c.is_ascii_lowercase());
    let market = catalogue::embedded_market(&region.into()).ok()?;
    let zones = &market.catalogue.zones;
    (!zones.contains_key(zone)).then(|| {
        format!(
            "{zone} is not a known zone of {region}, which has {}; check the name",
            zones.keys().join(", ")
        )
    })
}
