//! `spotlevel catalogue`: writes the snapshot that `spotlevel-core` embeds.

use std::path::PathBuf;

use spotlevel_core::{
    catalogue::Snapshot,
    model::{Catalogue, RegionName},
};

use super::runtime::block_on;
use crate::{
    aws,
    outcome::{Failure, Outcome, print_line},
    stderr,
};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  AWS_REGION=us-east-1 spotlevel catalogue crates/core/src/catalogue/snapshot.json.gz
  spotlevel catalogue --region eu-south-1 --region us-west-2 two-regions.json.gz")]
pub struct Args {
    /// Where to write the snapshot
    file: PathBuf,
    /// A region to read; repeat it for more [default: every enabled commercial region]
    #[arg(long = "region", value_name = "REGION")]
    regions: Vec<RegionName>,
    /// Keep the snapshot that is in the file, and add only the types that it lacks
    #[arg(long)]
    add: bool,
}

pub fn run(args: Args) -> Outcome {
    let file = args.file.display();
    let earlier = args.add.then(|| std::fs::read(&args.file).and_then(|bytes| Snapshot::decode(&bytes)));
    let earlier = (earlier.transpose())
        .map_err(|error| Failure::BadInput(format!("--add needs a snapshot in {file}: {error}")))?;
    let catalogues = block_on(read(args.regions))?;
    if catalogues.is_empty() {
        return Err(Failure::Runtime(
            "no region offers any instance type, so nothing was written".to_owned(),
        ));
    }
    let snapshot = earlier.map_or_else(|| Snapshot::of(&catalogues), |it| it.completed_by(&catalogues));
    let written = snapshot.encode().and_then(|bytes| std::fs::write(&args.file, bytes));
    written.map_err(|error| Failure::Runtime(format!("cannot write {file}: {error}")))?;
    print_line(&format!("Wrote {} regions to {file}", snapshot.regions().count()))
}

async fn read(mut regions: Vec<RegionName>) -> Result<Vec<Catalogue>, Failure> {
    if regions.is_empty() {
        let enabled = aws::regions().await?;
        regions = enabled.into_iter().filter(is_commercial).collect();
    }
    let mut catalogues = Vec::new();
    for region in regions {
        let (cloud, _) = aws::connect(Some(&region)).await?;
        let catalogue = cloud.catalogue().await?;
        stderr::say(&format!("{region}: {} zones, {} types", catalogue.zones.len(), catalogue.types.len()));
        if !catalogue.types.is_empty() {
            catalogues.push(catalogue);
        }
    }
    Ok(catalogues)
}

fn is_commercial(region: &RegionName) -> bool {
    !["cn-", "us-gov-"].iter().any(|prefix| region.as_str().starts_with(prefix))
}
