//! What the seam reads over the wire is what the simulated region holds.

use std::{collections::BTreeSet, sync::Arc};

use spotlevel_core::model::{
    Arch, Device, FailureReason, ImageFamily, ImageTerm, ImageVariant, NodeClass, NodeIdentity, ResourceTerm,
};
use spotlevel_engine::cloud::{Cloud, Datum, NO_MATCH, NoticeKind, ScoreQuery};
use spotlevel_sim::{CloudFault, CloudOp, Fault};

use super::{CLUSTER, REGION};
use crate::support::wire::Wire;

fn query(target_vcpus: u32) -> ScoreQuery {
    ScoreQuery { types: ["c6g.xlarge", "m6g.xlarge", "r6g.xlarge"].map(Into::into).into(), target_vcpus }
}

fn by_id(id: &str) -> ResourceTerm {
    ResourceTerm { id: Some(id.to_owned()), ..ResourceTerm::default() }
}

fn class() -> NodeClass {
    let tagged = ResourceTerm { tags: [("team".into(), "*".into())].into(), ..ResourceTerm::default() };
    NodeClass {
        name: "default".into(),
        subnets: vec![tagged.clone(), by_id("subnet-eu-south-1a")],
        security_groups: vec![tagged],
        identity: Some(NodeIdentity::Role("arn:aws:iam::000000000000:role/nodes/prod-node".to_owned())),
        ..NodeClass::default()
    }
}

#[tokio::test]
async fn the_catalogue_survives_many_pages_and_empty_ones() {
    let wire = Wire::in_region(REGION);
    wire.region.edit_market(|market| {
        Arc::make_mut(&mut market.catalogue).zones.get_mut("eu-south-1c").unwrap().local = true;
    });
    assert!(wire.cloud().catalogue().await.unwrap() == *wire.region.catalogue_now());
    assert!(wire.requests_for("ec2:DescribeInstanceTypes").len() > 5);
}

#[tokio::test]
async fn trainium_that_ec2_lists_as_a_gpu_is_a_neuron_device() {
    let wire = Wire::in_region("us-east-2");
    let embedded = wire.region.catalogue_now().types["trn3.48xlarge"].clone();
    wire.region.edit_market(|market| {
        let listed =
            Arc::make_mut(Arc::make_mut(&mut market.catalogue).types.get_mut("trn3.48xlarge").unwrap());
        listed.gpu =
            listed.accelerator.take().map(|it| Device { manufacturer: "Annapurna".to_owned(), ..it });
    });
    assert_eq!(wire.cloud().catalogue().await.unwrap().types["trn3.48xlarge"], embedded);
    assert_eq!(NodeClass::default().capacity(&embedded).get("aws.amazon.com/neuron"), 16);
}

#[tokio::test]
async fn a_listing_that_fails_on_a_later_page_is_an_error() {
    let wire = Wire::in_region(REGION);
    wire.deny_if(|request| request.params["NextToken"].is_string());
    assert!(wire.cloud().catalogue().await.unwrap_err().is_denied());
}

#[tokio::test]
async fn every_spot_price_is_the_newest_one_quoted() {
    let wire = Wire::in_region(REGION);
    let market = wire.region.market();
    let prices = wire.cloud().spot_prices(&market.catalogue.types.keys().cloned().collect()).await.unwrap();
    assert!(prices == market.spot);
}

#[tokio::test]
async fn asking_about_nothing_makes_no_call() {
    let wire = Wire::in_region(REGION);
    let cloud = wire.cloud();
    assert!(cloud.spot_prices(&BTreeSet::new()).await.unwrap().is_empty());
    cloud.acknowledge("queue", &[]).await.unwrap();
    cloud.put_metrics("spotlevel", &[]).await.unwrap();
    assert_eq!(wire.requests().len(), 0);
}

#[tokio::test]
async fn on_demand_prices_include_bare_metal_and_come_from_a_pricing_region() {
    let wire = Wire::in_region(REGION);
    let prices = wire.cloud().on_demand_prices().await.unwrap();
    assert!(prices.contains_key("m6g.metal") && prices == wire.region.market().on_demand);
    assert!(wire.requests().iter().all(|request| request.region == "eu-central-1"));
}

#[tokio::test]
async fn scores_are_keyed_by_zone_id_and_an_unscored_zone_is_absent() {
    let wire = Wire::in_region(REGION);
    wire.region.configure(|settings| {
        let scores = [("eus1-az1", Some(3)), ("eus1-az2", Some(9)), ("eus1-az3", None)];
        settings.fixed_scores = scores.map(|(id, score)| (id.into(), score)).into();
        settings.score_query_limit = 1;
    });
    let cloud = wire.cloud();
    let scores = cloud.placement_scores(&query(64)).await.unwrap();
    assert_eq!(scores, [("eus1-az1".into(), 3), ("eus1-az2".into(), 9)].into());
    assert!(cloud.placement_scores(&query(65)).await.unwrap_err().is_query_limit());
}

#[tokio::test]
async fn a_read_outlasts_a_blip_but_reports_an_outage() {
    let wire = Wire::in_region(REGION);
    let throttle = || Fault::on(CloudOp::Scores, CloudFault::Fail("RequestLimitExceeded"));
    wire.region.inject(throttle().times(1));
    assert_eq!(wire.cloud().placement_scores(&query(64)).await.unwrap().len(), 3);
    wire.region.inject(throttle());
    assert_eq!(wire.cloud().placement_scores(&query(64)).await.unwrap_err().reason, FailureReason::Throttled);
}

#[tokio::test]
async fn a_cluster_is_described_with_its_zonal_shifts() {
    let wire = Wire::in_region(REGION);
    wire.region.configure(|settings| settings.shifted_zones.insert("eus1-az2".into()));
    let cloud = wire.cloud();
    let info = cloud.cluster_info(&CLUSTER.into()).await.unwrap();
    assert_eq!(info, wire.region.configure(|settings| settings.cluster_info.clone()));
    assert_eq!(
        cloud.shifted_zones(&info.zonal_shift_arn.unwrap()).await.unwrap(),
        ["eus1-az2".into()].into()
    );
}

#[tokio::test]
async fn a_class_resolves_to_each_subnet_once_and_to_its_roles_profile() {
    let wire = Wire::in_region(REGION);
    let resolved = wire.cloud().resolve_class(&class(), Some("1.34")).await.unwrap();
    let zones: Vec<_> = resolved.subnets.iter().map(|subnet| subnet.zone.as_str()).collect();
    assert_eq!(zones, ["eu-south-1a", "eu-south-1b", "eu-south-1c"]);
    assert_eq!(resolved.security_groups, ["sg-simulated".into()]);
    assert_eq!(resolved.instance_profile.as_deref(), Some("prod-node"));
    assert_eq!(wire.changes(), [""; 0]);
}

#[tokio::test]
async fn each_type_gets_the_image_with_its_architecture_and_drivers() {
    let wire = Wire::in_region("us-west-2");
    let catalogue = wire.region.catalogue_now();
    for (family, for_neuron) in
        [(ImageFamily::Al2023, "ami-amd64-1-neuron"), (ImageFamily::Bottlerocket, "ami-amd64-1")]
    {
        let resolved =
            wire.cloud().resolve_class(&NodeClass { family, ..class() }, Some("1.34")).await.unwrap();
        let image = |name: &str| resolved.image_for(&catalogue.types[name]).unwrap().id.to_string();
        assert_eq!(
            ["m7g.large", "m7i.large", "g5g.xlarge", "g5.xlarge", "inf2.xlarge"].map(image),
            ["ami-arm64-1", "ami-amd64-1", "ami-arm64-1-nvidia", "ami-amd64-1-nvidia", for_neuron]
        );
    }
}

#[tokio::test]
async fn images_that_are_not_from_eks_need_no_kubernetes_version() {
    let wire = Wire::in_region(REGION);
    let images = async |term| {
        let resolved = wire.cloud().resolve_class(&NodeClass { images: vec![term], ..class() }, None).await;
        resolved
            .unwrap()
            .images
            .iter()
            .map(|it| (it.arch, it.variant))
            .collect::<Vec<(_, Option<ImageVariant>)>>()
    };
    assert_eq!(images(ImageTerm::Minimal).await, [(Arch::Arm64, None), (Arch::Amd64, None)]);
    assert_eq!(images(ImageTerm::SsmParameter("/aws/service/any/arm64".into())).await, [(Arch::Arm64, None)]);
    assert_eq!(
        images(ImageTerm::Search { term: by_id("ami-amd64-1"), owner: None }).await,
        [(Arch::Amd64, None)]
    );
}

#[tokio::test]
async fn an_image_chosen_by_name_alone_must_be_ours_or_amazons() {
    let wire = Wire::in_region(REGION);
    let term = ResourceTerm { name: Some("golden-*".to_owned()), ..ResourceTerm::default() };
    let class = NodeClass { images: vec![ImageTerm::Search { term, owner: None }], ..class() };
    wire.cloud().resolve_class(&class, None).await.unwrap();
    assert_eq!(
        wire.requests_for("ec2:DescribeImages")[0].params["Owner"],
        serde_json::json!(["self", "amazon"])
    );
}

#[tokio::test]
async fn a_selector_that_finds_nothing_is_an_error_that_names_the_class() {
    let wire = Wire::in_region(REGION);
    for (class, message) in [
        (NodeClass { subnets: vec![by_id("subnet-gone")], ..class() }, "selects no subnet"),
        (
            NodeClass { security_groups: vec![ResourceTerm::default()], ..class() },
            "selects no security group",
        ),
        (
            NodeClass { images: vec![ImageTerm::Search { term: by_id("ami-gone"), owner: None }], ..class() },
            "selects no image",
        ),
        (
            NodeClass { images: vec![ImageTerm::SsmParameter("/gone".to_owned())], ..class() },
            "names `/gone`, which does not exist",
        ),
    ] {
        let error = wire.cloud().resolve_class(&class, Some("1.34")).await.unwrap_err();
        assert_eq!(
            (error.code.as_str(), error.message),
            (NO_MATCH, format!("node class `default` {message}"))
        );
    }
}

#[tokio::test]
async fn messages_are_received_by_queue_name_and_acknowledged_in_batches() {
    let wire = Wire::in_region(REGION);
    let cloud = wire.cloud();
    (0..12).for_each(|n| wire.region.send_notice(&format!("i-{n}").into(), NoticeKind::SpotWarning));
    let mut messages = cloud.receive("interruptions").await.unwrap();
    messages.extend(cloud.receive("interruptions").await.unwrap());
    assert_eq!(messages[11].notices().unwrap()[0].instance.as_str(), "i-11");
    let receipts: Vec<_> = messages.into_iter().map(|message| message.receipt).collect();
    cloud.acknowledge("interruptions", &receipts).await.unwrap();
    assert_eq!(wire.region.queued_messages(), 0);
    assert_eq!(wire.requests_for("sqs:GetQueueUrl").len(), 1);
}

#[tokio::test]
async fn a_denial_in_any_protocol_names_its_action() {
    let wire = Wire::in_region(REGION);
    wire.deny_if(|_| true);
    let cloud = wire.cloud();
    let only_role = NodeClass { identity: class().identity, ..NodeClass::default() };
    let datum = Datum { name: "Score".to_owned(), dimensions: Vec::new(), value: 1.0 };
    let errors = [
        cloud.placement_scores(&query(64)).await.unwrap_err(),
        cloud.on_demand_prices().await.unwrap_err(),
        cloud.cluster_info(&CLUSTER.into()).await.unwrap_err(),
        cloud.resolve_class(&only_role, None).await.unwrap_err(),
        cloud.receive("interruptions").await.unwrap_err(),
        cloud.shifted_zones("arn:aws:eks:eu-south-1:0:cluster/prod").await.unwrap_err(),
        cloud.put_metrics("spotlevel", &[datum]).await.unwrap_err(),
    ];
    assert!(
        errors.iter().all(|error| error.is_denied() && error.reason == FailureReason::Auth),
        "{errors:#?}"
    );
    let asked: Vec<_> = wire.requests().into_iter().map(|request| request.action).collect();
    assert_eq!(asked, errors.map(|error| error.action));
}
