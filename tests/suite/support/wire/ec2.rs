//! EC2's operations on the simulated region. As there, a selector by tag or name finds everything.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use serde_json::{Value, json};
use spotlevel_core::model::{Arch, CapacityType, NodeClass, Tags, tags::CLUSTER_TAG};
use spotlevel_engine::cloud::{Cloud, Instance, InstanceFilter, InstanceState, ScoreQuery, Shutdown};

use super::{
    catalogue, launch,
    reply::{Answer, refuse},
    request::{Request, list, parsed, text, texts},
    server::Server,
};

const MAX_FILTER_VALUES: usize = 200;

pub async fn answer(server: &Server, request: &Request) -> Answer {
    let (region, params) = (&server.region, &request.params);
    if list(&params["Filter"]).iter().map(|it| list(&it["Value"]).len()).sum::<usize>() > MAX_FILTER_VALUES {
        return Err(refuse("FilterLimitExceeded", "The maximum number of filter values is 200"));
    }
    let paged = |field, page_size, items| Ok(server.paged(request, field, page_size, items));
    match request.action.trim_start_matches("ec2:") {
        "DescribeRegions" => Ok(json!({"regionInfo": [{"regionName": region.catalogue_now().region}]})),
        "DescribeAvailabilityZones" => {
            Ok(json!({"availabilityZoneInfo": catalogue::zones(&region.catalogue_now())}))
        }
        "DescribeInstanceTypes" => {
            let types = region.catalogue().await?.types;
            paged("instanceTypeSet", 100, types.values().map(|it| catalogue::instance_type(it)).collect())
        }
        "DescribeInstanceTypeOfferings" if params["LocationType"] == "availability-zone-id" => {
            paged("instanceTypeOfferingSet", 500, catalogue::offerings(&region.catalogue_now()))
        }
        "DescribeSpotPriceHistory" => spot_prices(server, request).await,
        "GetSpotPlacementScores" => scores(server, request).await,
        "DescribeSubnets" => {
            let subnets = region.resolve_class(&NodeClass::default(), None).await?.subnets.into_iter();
            let subnets = subnets.filter(|it| request.admits("subnet-id", it.id.as_str())).map(|it| {
                json!({"subnetId": it.id, "availabilityZone": it.zone, "availableIpAddressCount": it.free_addresses})
            });
            paged("subnetSet", 2, subnets.collect())
        }
        "DescribeSecurityGroups" => {
            let ids = request.filter("group-id").unwrap_or(vec!["sg-simulated"]);
            paged("securityGroupInfo", 2, ids.iter().map(|id| json!({"groupId": id})).collect())
        }
        "DescribeImages" => {
            let images = Arch::ALL.iter().map(|arch| (arch, image_id(server, *arch, None)));
            let images = images.filter(|(_, id)| request.admits("image-id", id));
            // Not where Amazon Linux has it, as with Ubuntu's and Red Hat's images.
            let image = |(arch, id): (&Arch, _)| json!({"imageId": id, "architecture": catalogue::machine(*arch), "rootDeviceName": "/dev/sda1"});
            paged("imagesSet", 1, images.map(image).collect())
        }
        "CreateLaunchTemplate" => launch::create_template(server, request),
        "DescribeLaunchTemplates" => launch::describe_templates(server, request).await,
        "DeleteLaunchTemplate" => launch::delete_template(server, request).await,
        "CreateFleet" => launch::create_fleet(server, request).await,
        "DescribeInstances" => {
            let filter = match (request.filter("instance-id"), request.filter(&format!("tag:{CLUSTER_TAG}")))
            {
                (Some(ids), _) => InstanceFilter::Ids(ids.into_iter().map(Into::into).collect()),
                (None, Some(clusters)) => InstanceFilter::OwnedBy(clusters[0].into()),
                (None, None) => {
                    return Err(refuse("MissingParameter", "this server lists only by ID or owner"));
                }
            };
            let instances = region.instances(&filter).await?;
            paged(
                "reservationSet",
                10,
                instances.iter().map(|it| json!({"instancesSet": [instance(it)]})).collect(),
            )
        }
        // Whatever the filter says, which the client must not rely on.
        "DescribeSpotInstanceRequests" => {
            let warned = region.spot_warnings().await?;
            let spot = region.live_instances().into_iter().map(|it| it.listed);
            let requests = spot.filter(|it| it.offering.capacity_type == CapacityType::Spot).map(|it| {
                let is_warned = warned.iter().any(|notice| notice.instance == it.id);
                let code = if is_warned { "marked-for-termination" } else { "fulfilled" };
                json!({"instanceId": it.id, "status": {"code": code}})
            });
            paged("spotInstanceRequestSet", 10, requests.collect())
        }
        "TerminateInstances" => {
            let ids: Vec<_> = texts(&params["InstanceId"]).into_iter().map(Into::into).collect();
            let shutdown =
                if params["SkipOsShutdown"] == "true" { Shutdown::Immediate } else { Shutdown::Graceful };
            region.terminate(&ids, shutdown).await?;
            Ok(json!({"instancesSet": ids.iter().map(|id| json!({"instanceId": id})).collect::<Value>()}))
        }
        "GetConsoleOutput" => {
            let output = region.console_output(&text(&params["InstanceId"]).into()).await?;
            Ok(json!({"instanceId": params["InstanceId"], "output": STANDARD.encode(output)}))
        }
        other => Err(refuse("InvalidAction", format!("this server does not know {other}"))),
    }
}

/// As the simulated region names them, so `ami-arm64-1`, with any drivers after that.
pub fn image_id(server: &Server, arch: Arch, drivers: Option<&str>) -> String {
    let release = server.region.configure(|settings| settings.image_release);
    format!("ami-{arch}-{release}{}", drivers.map(|drivers| format!("-{drivers}")).unwrap_or_default())
}

/// Each price is followed by an older one for the same offering, which EC2 is reported to do.
async fn spot_prices(server: &Server, request: &Request) -> Answer {
    let types = texts(&request.params["InstanceType"]).into_iter().map(Into::into).collect();
    let mut rows = Vec::new();
    for (zone, prices) in server.region.spot_prices(&types).await? {
        for (name, price) in prices {
            rows.extend([(price.0, Timestamp::now()), (price.0 * 2.0, Timestamp::UNIX_EPOCH)].map(|(usd, since)| {
                json!({"availabilityZone": zone, "instanceType": name, "spotPrice": usd, "timestamp": since})
            }));
        }
    }
    Ok(server.paged(request, "spotPriceHistorySet", 250, rows))
}

async fn scores(server: &Server, request: &Request) -> Answer {
    let (params, region) = (&request.params, &server.region.catalogue_now().region);
    if params["SingleAvailabilityZone"] != "true"
        || params["TargetCapacityUnitType"] != "vcpu"
        || params["RegionName"] != json!([region])
    {
        return Err(refuse("InvalidParameterCombination", "this server scores only its own zones, in vCPUs"));
    }
    let query = ScoreQuery {
        types: texts(&params["InstanceType"]).into_iter().map(Into::into).collect(),
        target_vcpus: parsed(&params["TargetCapacity"]).unwrap(),
    };
    let scores = server.region.placement_scores(&query).await?.into_iter();
    let rows = scores.map(|(id, score)| json!({"region": region, "availabilityZoneId": id, "score": score}));
    Ok(server.paged(request, "spotPlacementScoreSet", 10, rows.collect()))
}

fn instance(it: &Instance) -> Value {
    let state = match it.state {
        InstanceState::Live => "running",
        InstanceState::Stopped => "stopped",
        InstanceState::ShuttingDown(_) => "shutting-down",
        InstanceState::Ended(_) => "terminated",
    };
    json!({
        "instanceId": it.id,
        "instanceType": it.offering.instance_type,
        "instanceLifecycle": (it.offering.capacity_type == CapacityType::Spot).then_some("spot"),
        "placement": {"availabilityZone": it.offering.zone},
        "subnetId": it.subnet,
        "imageId": it.image,
        "launchTime": it.launched,
        "instanceState": {"name": state},
        "stateReason": it.state_reason.as_ref().map(|text| json!({"code": text.split(':').next(), "message": text})),
        "tagSet": it.ownership.as_ref().map(|ownership| tag_set(&ownership.to_tags())),
    })
}

pub fn tag_set(tags: &Tags) -> Value {
    tags.iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
}
