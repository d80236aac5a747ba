//! `spotlevel exclude-zone`.

use itertools::Itertools;
use spotlevel_core::{
    catalogue,
    model::{Brake, ZoneName, labels},
};

use super::brakes::{BrakeOptions, GivenZone, Terms, zone};
use crate::outcome::{Failure, Outcome, warn};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  spotlevel exclude-zone eus1-az1 --for 2h --reason 'AWS Health event'
  spotlevel exclude-zone eu-south-1a --pool batch
  spotlevel exclude-zone eu-south-1a     Until `spotlevel resume --zone eu-south-1a`

Nodes already in the zone are not drained.")]
pub struct Args {
    /// The zone's name in this account, or its ID
    #[arg(value_parser = zone)]
    zone: GivenZone,
    #[command(flatten)]
    terms: Terms,
    #[command(flatten)]
    options: BrakeOptions,
}

pub fn run(args: Args) -> Outcome {
    let doubt = if let GivenZone::Name(name) = &args.zone { doubt_about(name) } else { None };
    warn(doubt.as_slice());
    args.options.operate(async |lever| {
        let zone = lever.zone_name(&args.zone).await?;
        if lever.cluster.count_nodes(&format!("{}={zone}", labels::ZONE)).await == Ok(0) {
            if doubt.is_some() {
                return Err(Failure::BadInput(format!(
                    "{zone} is neither a known zone nor that of any Node, so nothing was excluded\n  fix: correct \
                     the name; for a zone that is new, use provisioner.excludeZones"
                )));
            }
            warn(&[format!("the cluster has no Node in {zone}; check that this is the zone you mean")]);
        }
        let exclusions = args.terms.apply(Brake::exclude(zone), lever).await;
        lever.change(&|brakes| exclusions.iter().for_each(|brake| brakes.set(brake.clone()))).await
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
