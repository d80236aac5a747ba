//! Reads a region's zones, types and offerings.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use aws_sdk_ec2::types::{AvailabilityZone, InstanceTypeOffering, LocationType};
use spotlevel_core::model::{Catalogue, InstanceType, RegionName, TypeName, Zone, ZoneId};
use spotlevel_engine::cloud::CloudResult;

use super::{Aws, error::During, instance_type, paging::all_pages};

pub(super) async fn read(aws: &Aws) -> CloudResult<Catalogue> {
    let zones = zones(aws).await?;
    let (mut types, offerings) = tokio::try_join!(types(aws), offerings(aws))?;
    let offered_in = |zone: &Zone| -> BTreeSet<TypeName> {
        let here = offerings.iter().filter(|(id, _)| *id == zone.id);
        here.filter_map(|(_, name)| Some(types.get(name)?.name.clone())).collect()
    };
    let offered: BTreeMap<_, _> = zones.iter().map(|zone| (zone.name.clone(), offered_in(zone))).collect();
    types.retain(|name, _| offered.values().any(|names| names.contains(name)));
    let zones = zones.into_iter().map(|zone| (zone.name.clone(), zone)).collect();
    Ok(Catalogue { region: aws.region.clone(), zones, types, offered })
}

pub(super) async fn zones(aws: &Aws) -> CloudResult<Vec<Zone>> {
    let reply = aws.ec2.describe_availability_zones().send().await.during("ec2:DescribeAvailabilityZones")?;
    let zone = |it: &AvailabilityZone| {
        Some(Zone {
            name: it.zone_name()?.into(),
            id: it.zone_id()?.into(),
            local: it.zone_type().is_some_and(|kind| kind != "availability-zone"),
        })
    };
    Ok(reply.availability_zones().iter().filter_map(zone).collect())
}

async fn types(aws: &Aws) -> CloudResult<BTreeMap<TypeName, Arc<InstanceType>>> {
    let request = aws.ec2.describe_instance_types().max_results(100);
    let types = all_pages(
        "ec2:DescribeInstanceTypes",
        |token| request.clone().set_next_token(token).send(),
        |page| (page.instance_types().iter().filter_map(instance_type::read).collect(), page.next_token),
    );
    Ok(types.await?.into_iter().map(|it| (it.name.clone(), Arc::new(it))).collect())
}

async fn offerings(aws: &Aws) -> CloudResult<Vec<(ZoneId, TypeName)>> {
    let request = aws.ec2.describe_instance_type_offerings();
    let request = request.location_type(LocationType::AvailabilityZoneId).max_results(1000);
    let offering =
        |it: &InstanceTypeOffering| Some((it.location()?.into(), it.instance_type()?.as_str().into()));
    all_pages(
        "ec2:DescribeInstanceTypeOfferings",
        |token| request.clone().set_next_token(token).send(),
        |page| (page.instance_type_offerings().iter().filter_map(offering).collect(), page.next_token),
    )
    .await
}

impl Aws {
    /// Those that are enabled for the account.
    pub async fn regions(&self) -> CloudResult<BTreeSet<RegionName>> {
        let reply = self.ec2.describe_regions().send().await.during("ec2:DescribeRegions")?;
        Ok(reply.regions().iter().filter_map(|region| Some(region.region_name()?.into())).collect())
    }
}
