//! SSM, EKS, IAM, STS, SQS, Pricing, zonal shift and CloudWatch on the simulated region.

use serde_json::{Value, json};
use spotlevel_core::model::{Arch, TypeName, UsdPerHour, ZoneId};
use spotlevel_engine::cloud::{Cloud, Message, Receipt};

use super::{
    ec2::image_id,
    reply::{Answer, refuse},
    request::{Request, list, text},
    server::Server,
};

pub async fn answer(server: &Server, request: &Request) -> Answer {
    let (region, params) = (&server.region, &request.params);
    match request.action.as_str() {
        "ssm:GetParameter" => parameter(server, text(&params["Name"])),
        "eks:DescribeCluster" => {
            let info = region.cluster_info(&text(&params["name"]).into()).await?;
            let cidr_field = if info.is_ipv6() { "serviceIpv6Cidr" } else { "serviceIpv4Cidr" };
            Ok(json!({"cluster": {
                "name": params["name"],
                "arn": info.zonal_shift_arn,
                "endpoint": info.endpoint,
                "version": info.version,
                "certificateAuthority": {"data": info.certificate_authority},
                "kubernetesNetworkConfig": {cidr_field: info.service_cidr},
                "zonalShiftConfig": {"enabled": info.zonal_shift_arn.is_some()},
            }}))
        }
        "iam:ListInstanceProfilesForRole" => {
            let given = server.state().profiles.clone();
            let profiles = given.as_deref().map_or(vec![("/", text(&params["RoleName"]))], |it| it.to_vec());
            let profiles = profiles.into_iter().zip(2020..).map(|((path, name), year)| {
                json!({"Path": path, "InstanceProfileName": name, "CreateDate": format!("{year}-01-01T00:00:00Z")})
            });
            Ok(json!({"IsTruncated": false, "InstanceProfiles": profiles.collect::<Value>()}))
        }
        "sts:GetCallerIdentity" => Ok(json!({"Account": format!("{:012}", server.state().account)})),
        "sqs:GetQueueUrl" => {
            Ok(json!({"QueueUrl": format!("{}/000000000000/{}", server.url, text(&params["QueueName"]))}))
        }
        "sqs:ReceiveMessage" => {
            let message = |it: Message| json!({"ReceiptHandle": it.receipt.0, "Body": it.body});
            let messages = region.receive(text(&params["QueueUrl"])).await?;
            Ok(json!({"Messages": messages.into_iter().map(message).collect::<Value>()}))
        }
        "sqs:DeleteMessage" => delete_messages(server, params).await,
        "pricing:GetProducts" => products(server, request).await,
        "arc-zonal-shift:GetManagedResource" => {
            let shift = |id: &ZoneId| json!({"appliedStatus": "APPLIED", "awayFrom": id});
            let shifted = region.shifted_zones(text(&params["arn"])).await?;
            Ok(json!({"appliedWeights": {}, "zonalShifts": shifted.iter().map(shift).collect::<Value>()}))
        }
        // Only for the region's faults. What is sent is read back in the tests against moto.
        "cloudwatch:PutMetricData" => region.put_metrics("", &[]).await.map(|()| Value::Null),
        other => Err(refuse("InvalidAction", format!("this server does not know {other}"))),
    }
}

/// Any of AWS's public parameters that names an architecture holds an image.
fn parameter(server: &Server, name: &str) -> Answer {
    let arch =
        [("arm64", Arch::Arm64), ("x86_64", Arch::Amd64)].into_iter().find(|(word, _)| name.contains(word));
    let (_, arch) =
        arch.filter(|_| name.starts_with("/aws/service/")).ok_or_else(|| refuse("ParameterNotFound", ""))?;
    let drivers = ["nvidia", "neuron"].into_iter().find(|word| name.contains(word));
    Ok(json!({"Parameter": {"Name": name, "Type": "String", "Value": image_id(server, arch, drivers)}}))
}

async fn delete_messages(server: &Server, params: &Value) -> Answer {
    let entries = list(&params["Entries"]);
    let receipts: Vec<_> = entries.iter().map(|it| Receipt(text(&it["ReceiptHandle"]).to_owned())).collect();
    server.region.acknowledge(text(&params["QueueUrl"]), &receipts).await?;
    Ok(
        json!({"Successful": entries.iter().map(|it| json!({"Id": it["Id"]})).collect::<Value>(), "Failed": []}),
    )
}

async fn products(server: &Server, request: &Request) -> Answer {
    let family = list(&request.params["Filters"]).iter().find(|filter| filter["Field"] == "productFamily");
    let wants_metal = family.is_some_and(|filter| text(&filter["Value"]).contains("bare metal"));
    let entry = |(name, price): (TypeName, UsdPerHour)| {
        let rate = json!({"unit": "Hrs", "pricePerUnit": {"USD": price.0.to_string()}});
        let terms = json!({"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": rate}}}});
        Value::String(json!({"product": {"attributes": {"instanceType": name}}, "terms": terms}).to_string())
    };
    let prices = server.region.on_demand_prices().await?.into_iter();
    let entries = prices.filter(|(name, _)| name.as_str().contains("metal") == wants_metal).map(entry);
    Ok(server.paged(request, "PriceList", 100, entries.collect()))
}
