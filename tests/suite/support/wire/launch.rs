//! Launch templates and fleets, read back from the wire into what the simulated region takes.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use serde_json::{Value, json};
use spotlevel_core::model::{
    Disk, InstanceId, LaunchTemplate, MetadataOptions, Tags, TemplateName, TypeName,
    tags::{CLUSTER_TAG, POOL_TAG},
};
use spotlevel_engine::cloud::{Cloud, CloudError, FleetRequest, Ownership, Refusal};

use super::{
    ec2::tag_set,
    reply::{Answer, refuse},
    request::{Request, list, parsed, text, texts},
    server::Server,
};

const MAX_USER_DATA_BYTES: usize = 16 * 1024;
const MAX_TOKEN_LENGTH: usize = 64;

#[derive(Clone)]
pub struct Template {
    content: LaunchTemplate,
    tags: Tags,
    created: Timestamp,
    /// What the region calls it, once a fleet has used it.
    in_region: Option<TemplateName>,
}

pub fn create_template(server: &Server, request: &Request) -> Answer {
    let (name, tags) = (text(&request.params["LaunchTemplateName"]), request.tags_on("launch-template"));
    let content = read_template(&request.params["LaunchTemplateData"], &tags);
    if content.user_data.len() > MAX_USER_DATA_BYTES {
        return Err(refuse("InvalidUserData.Malformed", "User data is limited to 16384 bytes"));
    }
    let templates = &mut server.state().templates;
    if templates.contains_key(name) {
        return Err(refuse("InvalidLaunchTemplateName.AlreadyExistsException", "Name already in use."));
    }
    templates.insert(name.to_owned(), Template { content, tags, created: Timestamp::now(), in_region: None });
    Ok(json!({"launchTemplate": {"launchTemplateName": name, "latestVersionNumber": 1}}))
}

fn read_template(data: &Value, tags: &Tags) -> LaunchTemplate {
    let owned = |value: &Value| value.as_str().map(str::to_owned);
    let disk = |it: &Value| Disk {
        device: text(&it["DeviceName"]).to_owned(),
        size_gib: parsed(&it["Ebs"]["VolumeSize"]),
        volume_type: owned(&it["Ebs"]["VolumeType"]),
        iops: parsed(&it["Ebs"]["Iops"]),
        throughput: parsed(&it["Ebs"]["Throughput"]),
        encrypted: parsed(&it["Ebs"]["Encrypted"]),
        kms_key: owned(&it["Ebs"]["KmsKeyId"]),
        snapshot: owned(&it["Ebs"]["SnapshotId"]),
        holds_pods: false,
        outlives_instance: parsed(&it["Ebs"]["DeleteOnTermination"]) == Some(false),
    };
    let (interface, metadata, profile) =
        (&data["NetworkInterface"][0], &data["MetadataOptions"], &data["IamInstanceProfile"]);
    let groups = if interface.is_null() { &data["SecurityGroupId"] } else { &interface["SecurityGroupId"] };
    LaunchTemplate {
        cluster: tags.get(CLUSTER_TAG).cloned().unwrap_or_default().into(),
        pool: tags.get(POOL_TAG).cloned().map(Into::into),
        image: text(&data["ImageId"]).into(),
        security_groups: texts(groups).into_iter().map(Into::into).collect(),
        instance_profile: owned(&profile["Name"]).or(owned(&profile["Arn"])),
        user_data: String::from_utf8(STANDARD.decode(text(&data["UserData"])).unwrap()).unwrap(),
        disks: list(&data["BlockDeviceMapping"]).iter().map(disk).collect(),
        metadata: MetadataOptions {
            endpoint_enabled: metadata["HttpEndpoint"] != "disabled",
            ipv6_enabled: metadata["HttpProtocolIpv6"] == "enabled",
            tokens_required: metadata["HttpTokens"] == "required",
            hop_limit: parsed(&metadata["HttpPutResponseHopLimit"]).unwrap_or(1),
        },
        public_ip: parsed(&interface["AssociatePublicIpAddress"]),
        efa_interfaces: (0_usize..)
            .take_while(|nth| data["NetworkInterface"][*nth]["InterfaceType"] == "efa")
            .count() as u32,
        ipv6: interface["Ipv6AddressCount"] == "1" && interface["PrimaryIpv6"] == "true",
        detailed_monitoring: data["Monitoring"]["Enabled"] == "true",
    }
}

pub async fn describe_templates(server: &Server, request: &Request) -> Answer {
    // Only for the region's faults: it knows templates by their content, not by the names given here.
    server.region.templates(&"".into()).await?;
    let templates = server.state().templates.clone().into_iter();
    let items = templates
        .filter(|(_, it)| request.admits(&format!("tag:{CLUSTER_TAG}"), it.content.cluster.as_str()))
        .filter(|(name, _)| request.admits("launch-template-name", name))
        .map(|(name, it)| json!({"launchTemplateName": name, "createTime": it.created, "tagSet": tag_set(&it.tags)}));
    Ok(server.paged(request, "launchTemplates", 2, items.collect()))
}

pub async fn delete_template(server: &Server, request: &Request) -> Answer {
    let name = text(&request.params["LaunchTemplateName"]);
    server.region.delete_template(&template(server, name)?.in_region.unwrap_or_default()).await?;
    server.state().templates.remove(name);
    Ok(json!({"launchTemplate": {"launchTemplateName": name}}))
}

fn template(server: &Server, name: &str) -> Result<Template, CloudError> {
    let missing = || refuse("InvalidLaunchTemplateName.NotFoundException", format!("{name} does not exist."));
    server.state().templates.get(name).cloned().ok_or_else(missing)
}

pub async fn create_fleet(server: &Server, request: &Request) -> Answer {
    let name = text(
        &request.params["LaunchTemplateConfigs"][0]["LaunchTemplateSpecification"]["LaunchTemplateName"],
    );
    let fleet = read_fleet(request, template(server, name)?.content)?;
    server
        .state()
        .templates
        .entry(name.to_owned())
        .and_modify(|it| it.in_region = Some(fleet.template_name()));
    let reply = server.region.launch(&fleet).await?;
    let choice = |name: Option<&TypeName>| {
        let overrides =
            json!({"instanceType": name, "subnetId": fleet.subnet, "availabilityZone": fleet.zone});
        json!({"overrides": overrides})
    };
    let launched = |group: &[(InstanceId, TypeName)]| {
        json!({
            "instanceIds": group.iter().map(|(id, _)| id).collect::<Vec<_>>(),
            "instanceType": group[0].1,
            "lifecycle": fleet.capacity_type,
            "launchTemplateAndOverrides": choice(Some(&group[0].1)),
        })
    };
    let refused = |it: &Refusal| {
        json!({
            "errorCode": it.error.code,
            "errorMessage": it.error.message,
            "lifecycle": fleet.capacity_type,
            "launchTemplateAndOverrides": choice(it.instance_type.as_ref()),
        })
    };
    Ok(json!({
        "fleetId": format!("fleet-{}", fleet.token),
        "fleetInstanceSet": reply.launched.chunk_by(|a, b| a.1 == b.1).map(launched).collect::<Value>(),
        "errorSet": reply.refused.iter().map(refused).collect::<Value>(),
    }))
}

fn read_fleet(request: &Request, template: LaunchTemplate) -> Result<FleetRequest, CloudError> {
    let invalid = |why: &str| refuse("InvalidParameterValue", why);
    let params = &request.params;
    let (config, target) = (&params["LaunchTemplateConfigs"][0], &params["TargetCapacitySpecification"]);
    if params["Type"] != "instant" {
        return Err(invalid("this server takes only instant fleets"));
    }
    if text(&params["ClientToken"]).len() > MAX_TOKEN_LENGTH {
        return Err(invalid("the client token is too long"));
    }
    let mut choices: Vec<_> = list(&config["Overrides"]).iter().collect();
    choices.sort_by_key(|choice| parsed::<f64>(&choice["Priority"]).map_or(u32::MAX, |rank| rank as u32));
    let first = choices.first().ok_or_else(|| invalid("the fleet names no type"))?;
    let mut tags = request.tags_on("instance");
    let ownership =
        Ownership::from_tags(&tags).ok_or_else(|| invalid("the instances would have no owner"))?;
    tags.retain(|key, _| !key.starts_with("spotlevel/"));
    Ok(FleetRequest {
        token: text(&params["ClientToken"]).into(),
        template,
        zone: text(&first["AvailabilityZone"]).into(),
        subnet: text(&first["SubnetId"]).into(),
        capacity_type: parsed(&target["DefaultTargetCapacityType"])
            .ok_or_else(|| invalid("no capacity type"))?,
        types: choices.iter().map(|choice| text(&choice["InstanceType"]).into()).collect(),
        count: parsed(&target["TotalTargetCapacity"]).ok_or_else(|| invalid("no target capacity"))?,
        ownership,
        tags,
    })
}
