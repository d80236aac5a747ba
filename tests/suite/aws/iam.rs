//! The daemon keeps within the IAM policy of its mode, and the policies keep it from harm.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use aws_sdk_ec2::types::{
    FleetLaunchTemplateConfigRequest, FleetLaunchTemplateSpecificationRequest, Tag, TagSpecification,
};
use spotlevel_config::Config;
use spotlevel_core::{catalogue::embedded_market, model::labels::ARCH};
use spotlevel_engine::{
    clock::Clock,
    cloud::{Cloud, FleetRequest, Purpose, Shutdown},
};
use spotlevel_sim::{Replica, Workload, World};

use super::{
    CLUSTER, OBSERVE, PROBE, PROVISION, REGION, config, fleet,
    policy::{Refusals, enforce, granted},
};
use crate::support::{
    process::{finish, isolated, project_path, tool},
    wire::{Wire, sdk_config},
};

/// The daemon's own code on the real SDK, under a mode's policy, beside a simulated cluster.
struct Trial {
    world: World,
    wire: Wire,
    refusals: Refusals,
    daemon: Replica,
}

impl Trial {
    fn start(mode: &str, config: &Config, dry_run: bool) -> Self {
        // Sped up, so that the sweeps and polls that come minutes apart are seen too.
        let clock = Clock::starting_at(jiff::Timestamp::now(), 10);
        let mut world = World::new(embedded_market(&REGION.into()).unwrap(), clock, 1);
        let wire = Wire::serve(world.region.clone());
        let refusals = enforce(&wire, mode);
        world.cluster.deploy(Workload::new("web", 4).selecting(ARCH, "arm64"));
        let cluster = Arc::new(world.cluster.clone());
        let mut config = config.clone();
        // At this speed a busy machine could miss a renewal.
        config.settings.provisioner.lease_duration = Duration::from_secs(300);
        let daemon = world.start_with(&config, |daemon| {
            daemon.cloud = Arc::new(wire.cloud());
            daemon.cluster = Some(cluster);
            daemon.dry_run = dry_run;
        });
        Self { world, wire, refusals, daemon }
    }

    /// Runs until each of these calls has been made, and fails at the first that the policy refuses.
    async fn until_it_calls(&self, actions: &[&str]) {
        let unseen =
            || -> Vec<_> { actions.iter().filter(|it| self.wire.requests_for(it).is_empty()).collect() };
        let is_done = |_: &World| {
            assert_eq!(self.refusals.take(), [""; 0]);
            unseen().is_empty()
        };
        let limit = Duration::from_secs(1800);
        assert!(self.world.run_until(limit, is_done).await, "it never called {:?}", unseen());
    }

    async fn stop(mut self) -> Wire {
        self.daemon.stop().await.unwrap();
        assert_eq!(self.refusals.take(), [""; 0]);
        self.wire
    }
}

const MARKET: [&str; 3] =
    ["ec2:GetSpotPlacementScores", "ec2:DescribeSpotPriceHistory", "pricing:GetProducts"];

#[tokio::test]
async fn observing_keeps_within_the_observe_policy() {
    let mut config = config(&[OBSERVE]);
    config.settings.cluster.observe = true;
    let trial = Trial::start("observe", &config, false);
    trial.until_it_calls(&MARKET).await;
    trial.until_it_calls(&["cloudwatch:PutMetricData"]).await;
    trial.stop().await;
}

#[tokio::test]
async fn steering_reads_zonal_shifts_within_the_observe_policy() {
    let mut config = config(&[OBSERVE]);
    config.settings.steer.enabled = true;
    let trial = Trial::start("observe", &config, false);
    trial.until_it_calls(&["eks:DescribeCluster", "arc-zonal-shift:GetManagedResource"]).await;
    trial.stop().await;
}

#[tokio::test]
async fn a_dry_run_keeps_within_the_dry_run_policy_whatever_the_config_enables() {
    let trial = Trial::start("dry-run", &config(&[OBSERVE, PROBE, PROVISION]), true);
    trial.until_it_calls(&MARKET).await;
    trial
        .until_it_calls(&["eks:DescribeCluster", "ssm:GetParameter", "iam:ListInstanceProfilesForRole"])
        .await;
    trial.world.run_for(Duration::from_secs(20)).await;
    assert_eq!(trial.stop().await.changes(), [""; 0]);
}

#[tokio::test]
async fn probing_and_benchmarking_keep_within_the_probe_policy() {
    let trial = Trial::start("probe", &config(&[PROBE]), false);
    trial.until_it_calls(&["ec2:CreateFleet", "ec2:TerminateInstances", "ec2:GetConsoleOutput"]).await;
    trial.stop().await;
}

#[tokio::test]
async fn provisioning_keeps_within_the_provision_policy() {
    let trial = Trial::start("provision", &config(&[PROVISION]), false);
    trial.until_it_calls(&["ec2:CreateFleet", "arc-zonal-shift:GetManagedResource"]).await;
    assert!(trial.world.run_until(Duration::from_secs(1800), |world| world.cluster.ready_pods() == 4).await);
    let node = trial.world.region.live_instances().into_iter().find(|it| it.purpose() == Some(Purpose::Node));
    trial.world.region.reclaim(&node.unwrap().listed.id);
    trial.until_it_calls(&["sqs:DeleteMessage", "ec2:TerminateInstances"]).await;
    trial.stop().await;
}

#[tokio::test]
async fn only_provisioning_may_launch_an_instance_that_has_a_role() {
    for (mode, refused) in [
        ("observe", "ec2:CreateLaunchTemplate"),
        ("dry-run", "ec2:CreateLaunchTemplate"),
        ("probe", "iam:PassRole"),
    ] {
        let wire = Wire::in_region(REGION);
        let refusals = enforce(&wire, mode);
        assert!(wire.cloud().launch(&fleet("a")).await.unwrap_err().is_denied());
        assert!(refusals.take()[0].starts_with(refused), "{mode}");
    }
}

#[tokio::test]
async fn no_policy_reaches_another_clusters_instances_or_another_role() {
    let wire = Wire::in_region(REGION);
    wire.region.configure(|settings| settings.visible_after = Duration::ZERO);
    let mut theirs = fleet("theirs");
    theirs.ownership.cluster = "staging".into();
    let their_id = wire.region.launch(&theirs).await.unwrap().launched.remove(0).0;
    let foreign_id = wire.region.add_foreign_instance(&theirs.offering(&theirs.types[0])).unwrap();
    let mut as_admin = fleet("admin");
    as_admin.template.instance_profile = Some("admin".to_owned());
    enforce(&wire, "provision");
    let cloud = wire.cloud();

    for id in [their_id, foreign_id] {
        assert!(cloud.terminate(&[id], Shutdown::Graceful).await.unwrap_err().is_denied());
    }
    for request in [FleetRequest { token: "again".into(), ..theirs }, as_admin] {
        assert!(cloud.launch(&request).await.unwrap_err().is_denied());
    }
    let own_id = cloud.launch(&fleet("ours")).await.unwrap().launched.remove(0).0;
    cloud.terminate(&[own_id], Shutdown::Graceful).await.unwrap();
    cloud.delete_template(&fleet("ours").template_name()).await.unwrap();
}

#[tokio::test]
async fn no_policy_lets_a_fleet_name_or_delete_another_template() {
    let wire = Wire::in_region(REGION);
    let refusals = enforce(&wire, "provision");
    let ec2 = aws_sdk_ec2::Client::new(&sdk_config(&wire.url(), REGION));
    let theirs = FleetLaunchTemplateSpecificationRequest::builder().launch_template_name("theirs").build();
    let theirs = FleetLaunchTemplateConfigRequest::builder().launch_template_specification(theirs).build();
    let ours = Tag::builder().key("spotlevel/cluster").value(CLUSTER).build();
    let tagged = ["fleet", "instance", "volume", "network-interface"]
        .map(|kind| TagSpecification::builder().resource_type(kind.into()).tags(ours.clone()).build());
    let fleet =
        ec2.create_fleet().launch_template_configs(theirs).set_tag_specifications(Some(tagged.into()));
    fleet.send().await.unwrap_err();
    ec2.delete_launch_template().launch_template_name("theirs").send().await.unwrap_err();
    let on_template =
        |action| format!("ec2:{action} on arn:aws:ec2:{REGION}:000000000000:launch-template/any");
    assert_eq!(refusals.take(), ["CreateFleet", "DeleteLaunchTemplate"].map(on_template));
}

#[test]
fn the_manual_names_every_action_that_is_granted() {
    let manual = std::fs::read_to_string(project_path("docs/aws.md")).unwrap();
    let unnamed: BTreeSet<_> =
        granted("provision").into_iter().filter(|action| !manual.contains(&format!("`{action}`"))).collect();
    assert_eq!(unnamed, BTreeSet::new());
}

#[test]
#[ignore = "needs cfn-lint"]
fn the_cloudformation_template_passes_cfn_lint() {
    finish(isolated(tool("cfn-lint")).arg(project_path("deploy/cloudformation.yaml"))).success();
}
