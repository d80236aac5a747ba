//! Spot placement scores.

use std::collections::BTreeMap;

use aws_sdk_ec2::{
    operation::get_spot_placement_scores::builders::GetSpotPlacementScoresFluentBuilder,
    types::{SpotPlacementScore, TargetCapacityUnitType},
};
use spotlevel_core::model::ZoneId;
use spotlevel_engine::cloud::{CloudResult, ScoreQuery};

use super::{Aws, clients::signed, paging::all_pages};

pub(super) async fn read(aws: &Aws, query: &ScoreQuery) -> CloudResult<BTreeMap<ZoneId, u8>> {
    let request = request(aws, query);
    let row = |it: &SpotPlacementScore| {
        let score = u8::try_from(it.score()?).ok().filter(|score| (1..=10).contains(score))?;
        Some((it.availability_zone_id()?.into(), score))
    };
    let rows = all_pages(
        "ec2:GetSpotPlacementScores",
        |token| request.clone().set_next_token(token).send(),
        |page| (page.spot_placement_scores().iter().filter_map(row).collect(), page.next_token),
    );
    Ok(rows.await?.into_iter().collect())
}

/// Names one region, because only the ten best rows come back.
pub(super) fn request(aws: &Aws, query: &ScoreQuery) -> GetSpotPlacementScoresFluentBuilder {
    aws.ec2
        .get_spot_placement_scores()
        .set_instance_types(Some(query.types.iter().map(ToString::to_string).collect()))
        .target_capacity(signed(query.target_vcpus))
        .target_capacity_unit_type(TargetCapacityUnitType::Vcpu)
        .single_availability_zone(true)
        .region_names(aws.region.as_str())
}
