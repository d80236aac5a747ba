//! Several regions, on one allowance and one budget.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;
use spotlevel_config::Config;
use spotlevel_core::{
    catalogue::embedded_market,
    model::{Arch, RegionName, Usd},
};
use spotlevel_engine::{
    cloud::{Cloud, Regions},
    probe::Activity,
    state::Document,
};
use spotlevel_sim::{CloudFault, CloudOp, Fault, Offerings, SimRegion};

use super::rig::*;
use crate::provisioning::scene::{Scene, big_pods};

const OTHERS: [&str; 2] = ["eu-north-1", "eu-west-3"];

fn others(rig: &Rig) -> [SimRegion; 2] {
    OTHERS.map(|name| SimRegion::new(embedded_market(&name.into()).unwrap(), rig.clock, 1))
}

fn clouds(others: &[SimRegion]) -> Regions {
    let others = others.to_vec();
    Arc::new(move |name: &RegionName| {
        let position = OTHERS.iter().position(|it| *it == name.as_str()).unwrap();
        Ok(Arc::new(others[position].clone()) as Arc<dyn Cloud>)
    })
}

async fn start(rig: &mut Rig, config: &Config, others: &[SimRegion]) {
    start_with_only(&OTHERS, rig, config, others).await;
}

async fn start_with_only(listed: &[&str], rig: &mut Rig, config: &Config, others: &[SimRegion]) {
    let mut config = config.clone();
    config.settings.probes.regions = listed.iter().map(|name| (*name).into()).collect();
    rig.start(&config).await;
    rig.prober().open_regions(clouds(others)).unwrap();
}

/// Returns while a probe that will not power itself off runs in the second of them.
async fn with_a_probe_elsewhere(config: &Config) -> (Rig, [SimRegion; 2]) {
    let mut rig = Rig::new();
    let others = others(&rig);
    others[1].configure(|it| it.probe_lifetime = hours(1000));
    start(&mut rig, config, &others).await;
    for _ in 0..300 {
        if others[1].live_instances().is_empty() {
            rig.run_for(seconds(1) / 10).await;
        }
    }
    assert!(!others[1].live_instances().is_empty());
    (rig, others)
}

fn scored_zones(rig: &mut Rig) -> usize {
    let rows = rig.prober().report().zones;
    rows.iter().filter(|row| row.score.is_some()).map(|row| &row.zone).collect::<BTreeSet<_>>().len()
}

#[tokio::test(start_paused = true)]
async fn regions_share_the_allowance_across_restarts_and_changes() {
    let (mut rig, mut config) = (Rig::new(), observing());
    let others = others(&rig);
    let asked = |rig: &Rig| [&rig.region, &others[0], &others[1]].map(|it| it.score_queries().len());
    for _ in 0..2 {
        start(&mut rig, &config, &others).await;
        rig.run_for(minutes(20)).await;
        assert_eq!((asked(&rig), scored_zones(&mut rig), rig.problems()), ([3; 3], 9, String::new()));
    }
    // The two other regions ask at the same moment, for the one query that is left.
    let mut pooled = with_pools(observing(), &[&ARM_TYPES]);
    pooled.settings.probes.regions = OTHERS.map(Into::into).into();
    rig.prober().reconfigure(Arc::new(pooled));
    rig.run_for(minutes(20)).await;
    config.settings.probes.target_vcpus = Some(8);
    start(&mut rig, &config, &others).await;
    rig.run_for(minutes(20)).await;
    assert_eq!(asked(&rig).iter().sum::<usize>(), 10);
    assert!(rig.problems().contains("eu-west-3: no score for"), "{}", rig.problems());
}

#[tokio::test(start_paused = true)]
async fn a_type_that_one_region_rejects_is_still_scored_in_the_others() {
    let mut rig = Rig::new();
    let others = others(&rig);
    rig.region.configure(|it| it.unscorable_types.insert("m5.xlarge".into()));
    start(&mut rig, &observing(), &others).await;
    rig.run_for(minutes(10)).await;
    let scores_it =
        |region: &SimRegion| region.score_queries().iter().any(|it| it.types.contains("m5.xlarge"));
    assert_eq!([&rig.region, &others[0]].map(scores_it), [false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_region_that_fails_or_hangs_holds_up_no_other_and_is_found_again() {
    let mut rig = Rig::new();
    let others = others(&rig);
    others[0].inject(Fault::on_every_call(CloudFault::Fail("AuthFailure")).lasting(hours(3)));
    others[1].configure(|it| it.latency = hours(100));
    start(&mut rig, &probing(), &others).await;
    assert!(!rig.fleets_during(hours(3)).await.is_empty());
    assert_eq!(scored_zones(&mut rig), 3);
    assert!(rig.problems().starts_with("eu-north-1: no catalogue"), "{}", rig.problems());
    rig.run_for(minutes(6)).await;
    assert_eq!(scored_zones(&mut rig), 6);
    assert!(!rig.problems().contains("eu-north-1") && !others[0].known_instances().is_empty());
}

/// A command waits for every region's first round.
#[tokio::test(start_paused = true)]
async fn a_round_of_scores_waits_out_only_one_time_out() {
    let mut rig = Rig::new();
    rig.region.inject(Fault::on(CloudOp::Scores, CloudFault::TimeOut));
    rig.start(&observing()).await;
    assert_eq!(rig.region.call_count(CloudOp::Scores), 1);
}

#[tokio::test(start_paused = true)]
async fn regions_share_the_budget_and_the_pause_and_are_swept_after_a_crash() {
    let (mut rig, mut config) = (Rig::new(), with_pools(probing(), &[&ARM_TYPES]));
    let others = others(&rig);
    others.iter().for_each(|it| it.configure(|it| it.probe_lifetime = hours(1000)));
    config.settings.probes.launch.daily_budget_usd = Usd(0.1);
    start(&mut rig, &config, &others).await;
    rig.prober().set_activity(Activity { paused: true, ..Activity::default() });
    rig.run_for(minutes(5)).await;
    assert!(others.iter().all(|it| it.known_instances().is_empty()));

    rig.prober().set_activity(Activity::default());
    for _ in 0..300 {
        if others[1].live_instances().is_empty() {
            rig.run_for(seconds(1) / 10).await;
        }
    }
    assert!(!others[1].live_instances().is_empty());
    start(&mut rig, &config, &others).await;
    rig.run_for(seconds(50)).await;
    assert!(others.iter().all(|it| it.live_instances().is_empty()));

    rig.run_for(hours(12)).await;
    let bills = [&rig.region, &others[0], &others[1]].map(|it| it.bill().probes.0);
    assert!(bills.iter().all(|bill| *bill > 0.01) && bills.iter().sum::<f64>() <= 0.1, "{bills:?}");
    assert!(rig.prober().report().budget_exhausted);
}

#[tokio::test(start_paused = true)]
async fn a_shortage_elsewhere_moves_no_weight_at_home_and_outlives_a_run_without_that_region() {
    let (mut rig, config) = (Rig::new(), with_pools(probing(), &[&ARM_TYPES]));
    let others = others(&rig);
    others[0].set_depth(&Offerings::spot_in("eu-north-1a"), Some(0));
    let is_short = |rig: &mut Rig| {
        rig.prober().report().weights.iter().any(|it| it.short && it.zone.as_str() == "eu-north-1a")
    };
    start(&mut rig, &config, &others).await;
    rig.run_for(minutes(1)).await;
    assert!(is_short(&mut rig) && rig.zone(A, Arch::Arm64).weight > 0.9);
    assert!(rig.prober().weights().zones.keys().all(|(zone, _)| [A, B, C].contains(&zone.as_str())));
    rig.stop().await;
    rig.start(&config).await;
    rig.stop().await;
    others[0].inject(Fault::on(CloudOp::Launch, CloudFault::Fail("RequestLimitExceeded")));
    start(&mut rig, &config, &others).await;
    rig.run_for(seconds(5)).await;
    assert!(is_short(&mut rig));
}

#[tokio::test(start_paused = true)]
async fn no_node_is_launched_in_another_region_and_its_zones_count_for_no_balance() {
    let mut scene = Scene::new();
    let other = SimRegion::new(embedded_market(&OTHERS[0].into()).unwrap(), scene.world.clock, 1);
    scene.config.settings.probes.regions = [OTHERS[0].into()].into();
    scene.world.region.set_depth(&Offerings::spot_in(A), Some(0));
    scene.world.cluster.deploy(big_pods("web", 6));
    let daemon = scene.world.start_with(&scene.config, |it| {
        it.other_regions = Some(clouds(std::slice::from_ref(&other)));
    });
    scene.world.run_for(minutes(10)).await;
    let status = daemon.status();
    assert_eq!((scene.world.cluster.ready_pods(), other.call_count(CloudOp::Launch)), (6, 0));
    assert_eq!(status.balance[0].zones.keys().map(|it| it.as_str()).collect::<Vec<_>>(), [A, B, C]);
    assert_eq!(status.capacity.other_zones.len(), 3);
    let counted = status.aws_calls.iter().filter(|it| it.operation == "catalogue");
    assert_eq!(counted.map(|it| it.calls).collect::<Vec<_>>(), [2]);
}

#[tokio::test(start_paused = true)]
async fn a_crashs_probe_is_swept_once_its_region_is_no_longer_listed_or_launched_in() {
    let config = with_pools(probing(), &[&ARM_TYPES]);
    let mut provisioning = config.clone();
    (provisioning.settings.probes.launch.enabled, provisioning.settings.provisioner.enabled) = (false, true);
    for (listed, next) in [(&OTHERS[..1], &config), (&OTHERS[..], &provisioning)] {
        let (mut rig, others) = with_a_probe_elsewhere(&config).await;
        start_with_only(listed, &mut rig, next, &others).await;
        let launches = others[1].call_count(CloudOp::Launch);
        rig.run_for(minutes(2)).await;
        assert!(others[1].live_instances().is_empty());

        // Neither this process nor the next asks again.
        let listings = others[1].call_count(CloudOp::Instances);
        rig.run_for(minutes(30)).await;
        start_with_only(listed, &mut rig, next, &others).await;
        rig.run_for(minutes(2)).await;
        let calls = [CloudOp::Launch, CloudOp::Instances].map(|it| others[1].call_count(it));
        assert_eq!((calls, rig.problems()), ([launches, listings], String::new()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_former_region_that_denies_the_sweep_is_a_problem_for_a_day_and_only_after_a_crash() {
    for crashes in [false, true] {
        let mut config = with_pools(probing(), &[&ARM_TYPES]);
        let (mut rig, others) = with_a_probe_elsewhere(&config).await;
        if !crashes {
            rig.run_for(minutes(2)).await;
            rig.stop().await;
        }
        others[1].inject(Fault::on_every_call(CloudFault::Fail("UnauthorizedOperation")));
        config.settings.probes.launch.interval = hours(12);
        start_with_only(&[], &mut rig, &config, &others).await;
        rig.run_for(hours(1)).await;
        assert_eq!(rig.problems().starts_with("eu-west-3: no sweep"), crashes, "{}", rig.problems());
        rig.run_for(hours(24)).await;
        assert_eq!(rig.problems(), "");
    }
}

/// Never edit the file.
#[test]
fn every_field_of_a_state_with_other_regions_is_read_and_written_back() {
    let stored = include_str!("state-v1-regions.json");
    let document = Document::parse(stored.as_bytes()).unwrap();
    assert_eq!(document.to_json().parse::<Value>().unwrap(), stored.parse::<Value>().unwrap());
}

/// Never edit the text.
#[test]
fn the_unswept_regions_are_read_and_written_back() {
    let spend =
        r#"{"day":"2026-01-05","usd":0.5,"forfeited":false,"unswept":{"eu-west-3":"2026-01-05T10:00:00Z"}}"#;
    let document = Document::parse(format!(r#"{{"version":1,"spend":{spend}}}"#).as_bytes()).unwrap();
    assert_eq!(document.to_json().parse::<Value>().unwrap()["spend"], spend.parse::<Value>().unwrap());
}
