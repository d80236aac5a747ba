//! The seam against moto: a check on the wire formats by a server that this project did not write.

use std::{collections::BTreeSet, time::SystemTime};

use aws_config::SdkConfig;
use aws_sdk_cloudwatch::types::{Dimension, Statistic};
use aws_sdk_ec2::types::Tag;
use spotlevel_aws::Aws;
use spotlevel_core::{
    catalogue::embedded_market,
    model::{Arch, CapacityType, ImageTerm, NodeClass, NodeIdentity, ResourceTerm},
};
use spotlevel_engine::cloud::{
    Cloud, Datum, FleetRequest, InstanceFilter, InstanceState, NO_MATCH, NoticeKind, Shutdown,
};

use super::{CLUSTER, REGION, fleet};
use crate::support::{
    process::{Running, eventually, free_address, http_get, isolated, tool},
    wire::sdk_config,
};

struct Moto {
    cloud: Aws,
    /// For the clients that set the account up and read it back.
    config: SdkConfig,
    _server: Running,
}

impl Moto {
    fn start() -> Self {
        let address = free_address();
        let server = Running::start(isolated(tool("moto_server")).args([
            "-H",
            "127.0.0.1",
            "-p",
            &address.port().to_string(),
        ]));
        eventually("moto to listen", || http_get(address, "/moto-api/"));
        let config = sdk_config(&format!("http://{address}"), REGION);
        Self { cloud: Aws::new(&config).unwrap(), config, _server: server }
    }

    /// A tagged subnet in two of three zones, a group, a role in a profile, and an image; and a class for them.
    async fn set_up_class(&self) -> NodeClass {
        let (ec2, iam) = (aws_sdk_ec2::Client::new(&self.config), aws_sdk_iam::Client::new(&self.config));
        let subnets = ec2.describe_subnets().send().await.unwrap().subnets.unwrap();
        for subnet in subnets.iter().filter(|it| it.availability_zone() != Some("eu-south-1c")) {
            let tag = Tag::builder().key("discovery").value(CLUSTER).build();
            ec2.create_tags().resources(subnet.subnet_id().unwrap()).tags(tag).send().await.unwrap();
        }
        ec2.create_security_group().group_name("nodes").description("nodes").send().await.unwrap();
        iam.create_role().role_name("prod-node").assume_role_policy_document("{}").send().await.unwrap();
        iam.create_instance_profile().instance_profile_name("profile").send().await.unwrap();
        iam.add_role_to_instance_profile()
            .instance_profile_name("profile")
            .role_name("prod-node")
            .send()
            .await
            .unwrap();
        let named = |name: &str| ResourceTerm { name: Some(name.to_owned()), ..ResourceTerm::default() };
        NodeClass {
            name: "default".into(),
            subnets: vec![ResourceTerm {
                tags: [("discovery".into(), "*".into())].into(),
                ..ResourceTerm::default()
            }],
            security_groups: vec![named("nodes")],
            images: vec![ImageTerm::Search { term: named("al2023-ami-*"), owner: None }],
            identity: Some(NodeIdentity::Role("prod-node".to_owned())),
            ..NodeClass::default()
        }
    }
}

#[tokio::test]
#[ignore = "needs moto"]
async fn the_embedded_catalogue_is_what_moto_serves() {
    let moto = Moto::start();
    let catalogue = moto.cloud.catalogue().await.unwrap();
    let mut embedded = (*embedded_market(&REGION.into()).unwrap().catalogue).clone();
    let is_current =
        |name: &spotlevel_core::model::TypeName| !["a1", "dl1", "f1", "g4ad", "p3"].contains(&name.family());
    embedded.types.retain(|name, _| is_current(name));
    embedded.offered.values_mut().for_each(|names| names.retain(is_current));
    assert!(catalogue == embedded, "regenerate it; see docs/aws.md");
    let prices = moto.cloud.spot_prices(&["m6g.xlarge".into()].into()).await.unwrap();
    assert!(prices["eu-south-1a"]["m6g.xlarge"].0 > 0.0);
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_class_resolves_and_its_fleet_is_launched_listed_and_ended_in_moto() {
    let moto = Moto::start();
    let (cloud, class) = (&moto.cloud, moto.set_up_class().await);
    let resolved = cloud.resolve_class(&class, None).await.unwrap();
    let zones: BTreeSet<_> = resolved.subnets.iter().map(|it| it.zone.as_str()).collect();
    assert_eq!(zones, ["eu-south-1a", "eu-south-1b"].into());
    assert_eq!((resolved.security_groups.len(), resolved.instance_profile.as_deref()), (1, Some("profile")));
    let minimal =
        cloud.resolve_class(&NodeClass { images: vec![ImageTerm::Minimal], ..class.clone() }, None).await;
    assert_eq!(minimal.unwrap().images.iter().map(|it| it.arch).collect::<Vec<_>>(), Arch::ALL);
    // moto has none of EKS's parameters.
    let eks_images = cloud.resolve_class(&NodeClass { images: Vec::new(), ..class }, Some("1.34")).await;
    assert_eq!(eks_images.unwrap_err().code, NO_MATCH);

    let subnet = &resolved.subnets[0];
    let mut request = FleetRequest { zone: subnet.zone.clone(), subnet: subnet.id.clone(), ..fleet("a") };
    request.template.image = resolved.images[0].id.clone();
    request.template.security_groups = resolved.security_groups;
    request.template.instance_profile = resolved.instance_profile;
    let (mut ids, mut names) = (Vec::new(), BTreeSet::new());
    for (token, capacity_type) in
        [("a", CapacityType::Spot), ("b", CapacityType::OnDemand), ("c", CapacityType::Spot)]
    {
        let request = FleetRequest { capacity_type, token: token.into(), ..request.clone() };
        names.insert(request.template_name());
        // A new client each time, so that the last finds its template already there.
        let reply = Aws::new(&moto.config).unwrap().launch(&request).await.unwrap();
        assert_eq!((reply.launched.len(), reply.refused.len()), (2, 0));
        ids.extend(reply.launched.into_iter().map(|(id, _)| id));
    }
    let listed = cloud.instances(&InstanceFilter::OwnedBy(CLUSTER.into())).await.unwrap();
    assert_eq!(listed.iter().map(|it| &it.id).collect::<BTreeSet<_>>(), ids.iter().collect());
    for instance in &listed {
        assert_eq!(
            (&instance.offering.zone, instance.ownership.as_ref()),
            (&request.zone, Some(&request.ownership))
        );
    }
    assert!(!cloud.console_output(&ids[0]).await.unwrap().is_empty());

    assert!(
        cloud
            .terminate(&["i-0123456789abcdef0".into()], Shutdown::Graceful)
            .await
            .unwrap_err()
            .is_unknown_instance()
    );
    cloud.terminate(&ids, Shutdown::Immediate).await.unwrap();
    let ended = cloud.instances(&InstanceFilter::Ids(ids)).await.unwrap();
    assert_eq!(ended.iter().filter(|it| matches!(it.state, InstanceState::Ended(_))).count(), 6);

    let templates = cloud.templates(&CLUSTER.into()).await.unwrap();
    assert_eq!(templates.iter().map(|it| it.name.clone()).collect::<BTreeSet<_>>(), names);
    for name in &names {
        cloud.delete_template(name).await.unwrap();
    }
    assert_eq!(cloud.templates(&CLUSTER.into()).await.unwrap(), []);
}

#[tokio::test]
#[ignore = "needs moto"]
async fn a_warning_and_a_clusters_details_are_read_from_moto() {
    let moto = Moto::start();
    let sqs = aws_sdk_sqs::Client::new(&moto.config);
    let missing = moto.cloud.receive("interruptions").await.unwrap_err();
    assert!(missing.fix().unwrap().contains("interruptionQueue"), "{missing}");
    let url = sqs.create_queue().queue_name("interruptions").send().await.unwrap().queue_url.unwrap();
    let warning = r#"{"source": "aws.ec2", "detail-type": "EC2 Spot Instance Interruption Warning",
        "detail": {"instance-id": "i-0a", "instance-action": "terminate"}}"#;
    sqs.send_message().queue_url(&url).message_body(warning).send().await.unwrap();
    let message = moto.cloud.receive("interruptions").await.unwrap().remove(0);
    assert_eq!(message.notices().unwrap()[0].kind, NoticeKind::SpotWarning);
    moto.cloud.acknowledge(&url, &[message.receipt]).await.unwrap();
    let in_flight = aws_sdk_sqs::types::QueueAttributeName::ApproximateNumberOfMessagesNotVisible;
    let attributes =
        sqs.get_queue_attributes().queue_url(url).attribute_names(in_flight.clone()).send().await;
    assert_eq!(attributes.unwrap().attributes.unwrap()[&in_flight], "0");

    let missing = moto.cloud.cluster_info(&CLUSTER.into()).await.unwrap_err();
    assert!(missing.fix().unwrap().contains("cluster.name"), "{missing}");
    let network =
        aws_sdk_eks::types::KubernetesNetworkConfigRequest::builder().service_ipv4_cidr("10.100.0.0/16");
    let cluster = aws_sdk_eks::Client::new(&moto.config).create_cluster().name(CLUSTER).version("1.34");
    let cluster =
        cluster.role_arn("arn:aws:iam::123456789012:role/eks").kubernetes_network_config(network.build());
    cluster
        .resources_vpc_config(aws_sdk_eks::types::VpcConfigRequest::builder().build())
        .send()
        .await
        .unwrap();
    // Its endpoint is made up, and nothing here dials it.
    let info = moto.cloud.cluster_info(&CLUSTER.into()).await.unwrap();
    assert_eq!((info.version.as_str(), info.service_cidr.as_str()), ("1.34", "10.100.0.0/16"));
}

#[tokio::test]
#[ignore = "needs moto"]
async fn cloudwatch_data_reads_back_from_moto() {
    let moto = Moto::start();
    let datum = |zone: &str, value| Datum {
        name: "ZoneWeight".to_owned(),
        dimensions: vec![("Zone".to_owned(), zone.to_owned())],
        value,
    };
    // Enough for two calls, the first of them compressed.
    let mut data = vec![datum("eu-south-1a", 0.5); 1001];
    data.extend([datum("eu-south-1a", f64::NAN), datum("eu-south-1b", 0.25)]);
    let start = SystemTime::now() - std::time::Duration::from_secs(600);
    moto.cloud.put_metrics("spotlevel", &data).await.unwrap();

    for (zone, sum) in [("eu-south-1a", 500.5), ("eu-south-1b", 0.25)] {
        let query = aws_sdk_cloudwatch::Client::new(&moto.config)
            .get_metric_statistics()
            .namespace("spotlevel")
            .metric_name("ZoneWeight")
            .dimensions(Dimension::builder().name("Zone").value(zone).build())
            .start_time(start.into())
            .end_time((start + std::time::Duration::from_secs(3600)).into())
            .period(3600)
            .statistics(Statistic::Sum);
        let points = query.send().await.unwrap().datapoints.unwrap();
        assert_eq!(points.iter().filter_map(|point| point.sum()).sum::<f64>(), sum);
    }
}
