//! Placement scores, and the account's small allowance of queries.

use std::{collections::BTreeSet, sync::Arc};

use spotlevel_config::{Config, Profile};
use spotlevel_core::model::{Arch, Zone};
use spotlevel_engine::probe::ScoreState;
use spotlevel_sim::{CloudFault, CloudOp, Fault};

use super::rig::*;

fn states(rig: &mut Rig) -> BTreeSet<ScoreState> {
    rig.prober().report().zones.iter().map(|row| row.score_state).collect()
}

fn with_profile(mut config: Config, target_vcpus: u32, types: &[&str]) -> Config {
    let types = types.iter().map(|name| (*name).into()).collect();
    config.profiles = vec![Profile { name: "own".into(), arch: Arch::Arm64, target_vcpus, types }];
    config
}

#[tokio::test(start_paused = true)]
async fn observing_scores_the_built_in_profiles_in_any_region_and_changes_nothing() {
    for region in ["eu-south-1", "us-east-1", "af-south-1", "ap-southeast-4"] {
        let mut rig = Rig::in_region(region);
        rig.start(&Config::default()).await;
        rig.run_for(hours(1)).await;
        let queries = rig.region.score_queries();
        assert!(queries.len() >= 4 && queries.iter().all(|it| it.types.len() >= 3), "{region}: {queries:?}");
        assert_eq!(rig.problems(), "", "{region}");
        let reads = [CloudOp::Catalogue, CloudOp::SpotPrices, CloudOp::OnDemandPrices, CloudOp::Scores];
        assert!(rig.region.calls().iter().all(|call| reads.contains(&call.operation)));
    }
}

#[tokio::test(start_paused = true)]
async fn sixty_pools_make_a_few_queries_that_stay_the_same_across_cycles_reloads_and_restarts() {
    let mut rig = Rig::in_region("us-east-1");
    let catalogue = rig.region.catalogue_now();
    let names =
        catalogue.types.values().filter(|it| it.is_ordinary() && it.vcpus == 8).map(|it| [it.name.as_str()]);
    let names: Vec<_> = names.take(61).collect();
    let lists: Vec<&[&str]> = names.iter().map(|it| it.as_slice()).collect();
    rig.start(&with_pools(observing(), &lists[1..])).await;
    let first = rig.region.score_queries();
    assert!((2..=10).contains(&first.len()) && first.iter().all(|it| it.types.len() >= 3), "{first:?}");
    rig.run_for(hours(1)).await;
    let grown = with_pools(observing(), &[lists.as_slice(), &[&["c5.xlarge", "m6g.xlarge"]]].concat());
    rig.prober().reconfigure(Arc::new(grown.clone()));
    rig.run_for(hours(1)).await;
    rig.start(&grown).await;
    rig.run_for(hours(25)).await;
    let new: Vec<_> = rig.region.score_queries().into_iter().filter(|it| !first.contains(it)).collect();
    assert!(new.iter().all(|it| it.types.contains("m6g.xlarge")), "only a new shape is a new query: {new:?}");
    assert_eq!(rig.problems(), "");
}

#[tokio::test(start_paused = true)]
async fn a_pool_of_one_type_is_scored_with_similar_ones() {
    let rig = Rig::started(&with_pools(observing(), &[&["m6g.xlarge"]])).await;
    let [query] = rig.region.score_queries().try_into().unwrap();
    let catalogue = rig.region.catalogue_now();
    assert!(query.types.len() == 3 && query.types.contains("m6g.xlarge"));
    assert!(query.types.iter().all(|name| catalogue.types[name].arch == Arch::Arm64));
}

#[tokio::test(start_paused = true)]
async fn a_config_that_keeps_changing_cannot_use_more_than_the_allowance_even_across_restarts() {
    let mut rig = Rig::new();
    rig.region.configure(|it| it.score_query_limit = 100);
    for target in 1..=15 {
        rig.start(&with_profile(observing(), target, &ARM_TYPES)).await;
        rig.run_for(minutes(1)).await;
    }
    assert_eq!(rig.region.score_queries().len(), 10);
    assert_eq!(states(&mut rig), [ScoreState::Refused].into());
    assert!(rig.problems().contains("probes.maxScoreQueries"));
    rig.run_for(hours(24) + minutes(5)).await;
    assert_eq!(states(&mut rig), [ScoreState::Fresh].into());
}

#[tokio::test(start_paused = true)]
async fn after_a_refusal_known_queries_go_on_and_new_ones_stop() {
    let mut rig = Rig::new();
    rig.region.configure(|it| it.score_query_limit = 2);
    rig.start(&observing()).await;
    rig.run_for(hours(1)).await;
    rig.start(&observing()).await;
    rig.run_for(hours(1)).await;
    assert_eq!(rig.region.calls().iter().filter(|call| call.error.is_some()).count(), 1);
    let rows = rig.prober().report().zones;
    let scored: BTreeSet<_> =
        rows.iter().filter(|row| row.score.is_some()).map(|row| row.profile.as_str()).collect();
    assert_eq!(scored, ["amd64-general", "arm64-general"].into());
    assert_eq!(states(&mut rig), [ScoreState::Fresh, ScoreState::Refused].into());
    assert!(rig.problems().contains("takes no new score queries"));
}

#[tokio::test(start_paused = true)]
async fn scores_go_stale_while_the_call_fails_and_stop_counting() {
    let mut rig = Rig::started(&observing()).await;
    let scored = rig.arm_weight(A);
    rig.region.inject(Fault::on(CloudOp::Scores, CloudFault::Fail("InternalError")).lasting(minutes(30)));
    rig.run_for(minutes(20)).await;
    assert_eq!(states(&mut rig), [ScoreState::Stale].into());
    assert!(rig.prober().report().zones.iter().all(|row| row.score.is_none()));
    assert!((0.8..scored).contains(&rig.arm_weight(A)), "stale is not low");
    rig.run_for(minutes(16)).await;
    assert_eq!((states(&mut rig), rig.problems()), ([ScoreState::Fresh].into(), String::new()));
}

#[tokio::test(start_paused = true)]
async fn equal_low_scores_give_equal_weights_and_an_absent_zone_is_unknown_rather_than_low() {
    let mut rig = Rig::new();
    let zones = rig.region.catalogue_now().zones.clone();
    let scores = [(A, Some(1)), (B, Some(1)), (C, None)].map(|(zone, score)| (zones[zone].id.clone(), score));
    rig.region.configure(|it| it.fixed_scores = scores.into());
    rig.start(&observing()).await;
    assert_eq!(rig.zone(A, Arch::Arm64), rig.zone(B, Arch::Arm64));
    assert!(!rig.zone(A, Arch::Arm64).short && rig.arm_weight(A) > 0.3 && rig.arm_weight(C) > 0.8);
    let rows = rig.prober().report().zones;
    assert!(rows.iter().all(|row| (row.zone.as_str() == C) == (row.score_state == ScoreState::Unknown)));
}

#[tokio::test(start_paused = true)]
async fn scores_reach_zones_by_id_not_by_name() {
    let mut rig = Rig::new();
    rig.region.edit_market(|market| {
        let zones = &mut Arc::make_mut(&mut market.catalogue).zones;
        for (name, id) in [(A, "eus1-az3"), (B, "eus1-az2"), (C, "eus1-az1")] {
            zones.get_mut(name).unwrap().id = id.into();
        }
    });
    rig.region.configure(|it| {
        it.fixed_scores = [("eus1-az1".into(), Some(9)), ("eus1-az3".into(), Some(1))].into()
    });
    rig.start(&observing()).await;
    let rows = rig.prober().report().zones;
    let of =
        |zone| rows.iter().find(|row| row.zone.as_str() == zone).map(|row| (row.zone_id.as_str(), row.score));
    assert_eq!((of(A), of(C)), (Some(("eus1-az3", Some(1))), Some(("eus1-az1", Some(9)))));
    assert!(rig.arm_weight(A) < rig.arm_weight(C));
}

#[tokio::test(start_paused = true)]
async fn a_local_zone_is_watched_only_when_named_and_its_score_is_unknown() {
    let mut rig = Rig::new();
    let local = Zone { name: "eu-south-1-xyz-1a".into(), id: "eus1-xyz1-az1".into(), local: true };
    rig.region.edit_market(|market| {
        let catalogue = Arc::make_mut(&mut market.catalogue);
        catalogue.zones.insert(local.name.clone(), local.clone());
        catalogue.offered.insert(local.name.clone(), ["m5.xlarge".into()].into());
    });
    rig.start(&observing()).await;
    assert!(rig.prober().report().zones.iter().all(|row| row.zone != local.name));
    let mut named = observing();
    named.settings.cluster.zones = [local.name.clone()].into();
    rig.start(&named).await;
    assert_eq!(states(&mut rig), [ScoreState::Unknown].into());
    assert!(rig.zone(local.name.as_str(), Arch::Amd64).weight > 0.8);
}

#[tokio::test(start_paused = true)]
async fn a_type_that_is_not_offered_is_left_out_and_one_that_is_rejected_is_dropped_once() {
    let mut rig = Rig::new();
    rig.region.configure(|it| it.unscorable_types.insert("c6g.2xlarge".into()));
    let config =
        with_profile(observing(), 64, &[ARM_TYPES.as_slice(), &["c6g.2xlarge", "z9g.xlarge"]].concat());
    for _ in 0..2 {
        rig.start(&config).await;
        assert_eq!(states(&mut rig), [ScoreState::Fresh].into());
        rig.run_for(minutes(20)).await;
    }
    assert_eq!(rig.region.calls().iter().filter(|call| call.error.is_some()).count(), 1);
    assert_eq!(rig.region.score_queries()[0].types, ARM_TYPES.map(Into::into).into());
    assert!(rig.problems().contains("z9g.xlarge"));
}

#[tokio::test(start_paused = true)]
async fn a_target_beyond_the_accounts_limit_is_refused_with_its_fix() {
    let mut rig = Rig::new();
    rig.region.inject(Fault::on(CloudOp::Scores, CloudFault::Fail("TargetCapacityLimitExceededException")));
    rig.start(&observing()).await;
    assert_eq!(states(&mut rig), [ScoreState::Refused].into());
    assert!(rig.problems().contains("lower the target vCPUs"));
}

#[tokio::test(start_paused = true)]
async fn an_allowance_of_zero_turns_scores_off() {
    let mut config = observing();
    config.settings.probes.max_score_queries = 0;
    let mut rig = Rig::started(&config).await;
    rig.run_for(hours(1)).await;
    assert_eq!(rig.region.call_count(CloudOp::Scores), 0);
    assert_eq!((states(&mut rig), rig.problems()), ([ScoreState::Unknown].into(), String::new()));
}

#[tokio::test(start_paused = true)]
async fn a_denied_score_call_is_fatal_only_with_nothing_else_to_do() {
    let mut rig = Rig::new();
    rig.region.inject(Fault::on(CloudOp::Scores, CloudFault::Fail("UnauthorizedOperation")));
    let error = rig.try_start(&observing(), rig.store(&observing())).await.unwrap_err();
    assert_eq!(error.action, "ec2:GetSpotPlacementScores");
    rig.start(&probing()).await;
    assert!(!rig.fleets_during(minutes(1)).await.is_empty());
    assert!(rig.problems().contains("ec2:GetSpotPlacementScores"));
}

#[tokio::test(start_paused = true)]
async fn start_waits_out_an_ec2_outage_and_needs_no_pricing_api() {
    let mut rig = Rig::new();
    rig.region.inject(Fault::on_every_call(CloudFault::Fail("Unavailable")).lasting(minutes(10)));
    rig.region.inject(Fault::on(CloudOp::OnDemandPrices, CloudFault::Fail("AccessDeniedException")));
    rig.start(&observing()).await;
    rig.run_for(minutes(1)).await;
    let market = rig.prober().market();
    assert!(market.on_demand.is_empty() && market.price(&spot(A, "m6g.xlarge")).is_some());
    assert_eq!(rig.problems(), "");
}
