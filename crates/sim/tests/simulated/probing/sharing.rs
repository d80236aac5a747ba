//! The daemon and `spotlevel probe --launch` on one store.

use std::sync::Arc;

use rand::SeedableRng;
use spotlevel_core::{
    Random,
    model::{Arch, FailureReason, Usd},
};
use spotlevel_engine::{cloud::ScoreQuery, probe::Survey, state::QueryLog};
use spotlevel_sim::EPOCH;

use super::rig::*;

/// Another process brings the day's spending up to `usd`.
async fn spend_elsewhere(rig: &Rig, usd: f64) {
    let (store, now) = (rig.store(&observing()), rig.clock.now());
    let mut loaded = store.load(now).await.unwrap();
    loaded.document.spend.raise_to(Usd(usd), now);
    store.save(&loaded.document, loaded.revision).await.unwrap();
}

async fn survey(rig: &Rig) -> Survey {
    let (cloud, store) = (Arc::new(rig.region.clone()), rig.store(&probing()));
    let mut survey =
        Survey::open(probing(), cloud, store, rig.clock, Random::seed_from_u64(1)).await.unwrap();
    assert!(survey.look().await.is_none());
    survey
}

#[tokio::test(start_paused = true)]
async fn a_survey_does_not_report_the_daemons_launches_as_its_own() {
    let mut rig = Rig::started(&probing()).await;
    rig.run_for(minutes(2)).await;
    assert!(!rig.prober().report().offerings.is_empty());
    rig.stop().await;
    assert_eq!(survey(&rig).await.close().await.offerings, []);
}

#[tokio::test(start_paused = true)]
async fn stopping_keeps_the_newest_evidence_beside_what_another_process_wrote() {
    let mut rig = Rig::started(&observing()).await;
    rig.run_for(minutes(1)).await;
    for name in ARM_TYPES {
        rig.prober().observe(launch(A, name, Some(FailureReason::Capacity)));
    }
    spend_elsewhere(&rig, 1.0).await;
    rig.stop().await;
    rig.start(&observing()).await;
    assert!(rig.zone(A, Arch::Arm64).short);
    assert_eq!(rig.prober().report().spent_today, Some(Usd(1.0)));
}

#[tokio::test(start_paused = true)]
async fn a_survey_launches_though_another_process_writes_before_each_of_its_saves() {
    let rig = Rig::new();
    let mut survey = survey(&rig).await;
    spend_elsewhere(&rig, 1.0).await;
    let (probes, _) = survey.plan_launches().await.unwrap();
    spend_elsewhere(&rig, 2.0).await;
    assert_eq!(survey.launch(|_| {}).await, 0);
    assert_eq!(rig.region.known_instances().len(), probes);
    assert!(survey.close().await.spent_today > Some(Usd(2.0)));
}

#[tokio::test(start_paused = true)]
async fn a_survey_says_so_when_another_process_has_just_spent_the_budget() {
    let rig = Rig::new();
    let mut survey = survey(&rig).await;
    let (probes, _) = survey.plan_launches().await.unwrap();
    spend_elsewhere(&rig, probing().settings.probes.launch.daily_budget_usd.0).await;
    assert_eq!(survey.launch(|_| {}).await, probes);
    assert_eq!(rig.fleets(), []);
}

#[test]
fn a_score_query_counts_from_its_last_use_by_either_process() {
    let query = ScoreQuery { types: ARM_TYPES.map(Into::into).into(), target_vcpus: 64 };
    let used_at = |hour| {
        let mut log = QueryLog::default();
        log.record_use(&"own".into(), &query, EPOCH + hours(hour));
        log
    };
    for (own, stored) in [(0, 20), (20, 0)] {
        let mut log = used_at(own);
        log.merge(used_at(stored));
        log.expire(EPOCH + hours(30));
        assert_eq!(log.count(), 1, "{own} {stored}");
    }
}
