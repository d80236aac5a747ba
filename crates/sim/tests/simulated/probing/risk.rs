//! Offerings at risk, the depth probes that find them, and weights that one family's shortage leaves alone.

use std::sync::Arc;

use spotlevel_config::Config;
use spotlevel_core::model::{Arch, Evidence, FailureReason, RiskCause, Usd};
use spotlevel_sim::Offerings;

use super::rig::*;

fn at_risk(rig: &mut Rig) -> Vec<(String, u32, RiskCause)> {
    let rows = rig.prober().report().at_risk.into_iter();
    rows.map(|it| (format!("{} {}", it.zone, it.instance_type), it.nodes, it.risk.cause)).collect()
}

fn fail(rig: &mut Rig, zone: &str, names: &[&str]) {
    names.iter().for_each(|name| rig.prober().observe(launch(zone, name, Some(FailureReason::Capacity))));
}

#[tokio::test(start_paused = true)]
async fn a_reclaim_marks_its_offering_for_six_hours_through_a_success_and_a_restart() {
    let mut rig = Rig::started(&observing()).await;
    rig.prober().set_activity(running(&[(A, "m6g.xlarge", 4), (B, "m6g.xlarge", 4)]));
    rig.prober().observe(Evidence::Reclaimed(spot(A, "m6g.xlarge")));
    rig.run_for(minutes(10)).await;
    rig.prober().observe(launch(A, "m6g.xlarge", None));
    assert_eq!(at_risk(&mut rig), [(format!("{A} m6g.xlarge"), 4, RiskCause::Reclaim)]);
    rig.stop().await;
    rig.start(&observing()).await;
    rig.run_for(hours(5)).await;
    assert_eq!(at_risk(&mut rig), [(format!("{A} m6g.xlarge"), 0, RiskCause::Reclaim)]);
    rig.run_for(hours(1)).await;
    assert_eq!(at_risk(&mut rig), []);
}

#[tokio::test(start_paused = true)]
async fn the_marks_of_a_zone_wide_shortage_end_with_it() {
    let mut rig = Rig::started(&observing()).await;
    fail(&mut rig, A, &ARM_TYPES);
    rig.run_for(minutes(10)).await;
    assert_eq!(at_risk(&mut rig).len(), 3);
    rig.prober().observe(launch(A, "c6g.2xlarge", None));
    assert_eq!(at_risk(&mut rig), []);
}

#[tokio::test(start_paused = true)]
async fn a_falling_score_marks_its_types_until_one_launches_but_a_low_or_wobbling_one_does_not() {
    let mut rig = Rig::new();
    let catalogue = rig.region.catalogue_now();
    let score = |rig: &Rig, scores: [u8; 3]| {
        let ids = [A, B, C].map(|zone| catalogue.zones[zone].id.clone());
        rig.region.configure(|it| it.fixed_scores.extend(ids.into_iter().zip(scores.map(Some))));
    };
    score(&rig, [9, 9, 1]);
    rig.start(&with_pools(observing(), &[&ARM_TYPES])).await;
    rig.run_for(hours(1)).await;
    score(&rig, [5, 7, 1]);
    rig.run_for(minutes(6)).await;
    let marks = ARM_TYPES.map(|name| (format!("{A} {name}"), 0, RiskCause::Score));
    assert_eq!(at_risk(&mut rig), marks);
    rig.prober().observe(launch(A, ARM_TYPES[0], None));
    assert_eq!(at_risk(&mut rig), marks[1..]);
}

#[tokio::test(start_paused = true)]
async fn depth_probes_ask_for_two_more_where_nodes_run_and_stop_once_fewer_come() {
    let mut rig = Rig::started(&with_pools(probing(), &[&ARM_TYPES])).await;
    rig.prober().set_activity(running(&[(A, "m6g.xlarge", 8), (B, "m6g.xlarge", 1)]));
    let depth_probes = async |rig: &mut Rig| {
        let fleets = rig.fleets_during(hours(2) - minutes(1)).await;
        [A, B, C].map(|zone| fleets.iter().filter(|it| it.count == 2 && it.zone.as_str() == zone).count())
    };
    assert_eq!(depth_probes(&mut rig).await, [12, 3, 0], "few nodes are not worth many probes");
    assert_eq!(at_risk(&mut rig), []);

    rig.region.set_depth(&Offerings::spot_in(A).of_type("m6g.xlarge"), Some(1));
    assert_eq!(depth_probes(&mut rig).await[0], 1);
    assert_eq!(at_risk(&mut rig), [(format!("{A} m6g.xlarge"), 8, RiskCause::Depth)]);
}

#[tokio::test(start_paused = true)]
async fn depth_probes_are_spaced_so_that_a_small_budget_lasts_the_day() {
    let mut config = with_pools(probing(), &[&["m6g.xlarge"]]);
    config.settings.probes.launch.daily_budget_usd = Usd(0.4);
    let mut rig = Rig::started(&config).await;
    rig.prober().set_activity(running(&[A, B, C].map(|zone| (zone, "m6g.xlarge", 20))));
    rig.run_for(hours(23)).await;
    let last_hour = rig.fleets_during(minutes(59)).await;
    let report = rig.prober().report();
    assert!(last_hour.iter().any(|it| it.count == 2) && !report.budget_exhausted);
    assert!((0.28..0.4).contains(&report.spent_today.unwrap().0), "{:?}", report.spent_today);
}

const GPU_TYPES: [&str; 3] = ["g4dn.xlarge", "g4dn.2xlarge", "g4dn.4xlarge"];
const M5_TYPES: [&str; 3] = ["m5.large", "m5.xlarge", "m5.2xlarge"];

/// A pool for each list of types, each in a balance group named after its pool.
fn with_groups(lists: &[&[&str]]) -> Config {
    let mut config = with_pools(observing(), lists);
    for pool in config.pools.iter_mut().map(Arc::make_mut) {
        pool.balance_group = Some(pool.name.as_str().into());
    }
    config
}

#[tokio::test(start_paused = true)]
async fn a_shortage_of_one_family_lowers_only_the_weights_of_the_groups_that_have_no_other() {
    let mixed = [&GPU_TYPES[..], &M5_TYPES, &["c5.xlarge", "r5.xlarge"]].concat();
    for (short_family, short_group, profile) in [(GPU_TYPES, 0, "special"), (M5_TYPES, 1, "general")] {
        let mut rig = Rig::started(&with_groups(&[&GPU_TYPES, &M5_TYPES, &mixed])).await;
        fail(&mut rig, B, &short_family);
        let weights = rig.prober().weights();
        for nth in 0..3 {
            let group = weights.group(&B.into(), Arch::Amd64, &format!("pool-{nth}").into());
            let expected = if nth == short_group { 0.0..0.1 } else { 0.85..1.0 };
            assert!(
                group.short == (nth == short_group) && expected.contains(&group.weight),
                "{nth} {group:?}"
            );
        }
        let report = rig.prober().report();
        assert!(report.weights.iter().all(|row| row.weight > 0.85 && !row.short), "{:?}", report.weights);
        let low: Vec<_> = report.zones.iter().filter(|row| row.weight < 0.5).collect();
        assert!(
            low.iter().all(|row| row.zone.as_str() == B && row.profile.as_str().contains(profile)),
            "{low:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn each_profile_has_the_weight_of_its_own_types() {
    let mut config = observing();
    let profile = |name: &str, types: [&str; 3]| spotlevel_config::Profile {
        name: name.into(),
        arch: Arch::Amd64,
        target_vcpus: 64,
        types: types.map(Into::into).into(),
    };
    config.profiles = vec![profile("gpu", GPU_TYPES), profile("general", M5_TYPES)];
    let mut rig = Rig::started(&config).await;
    fail(&mut rig, B, &GPU_TYPES);
    let rows = rig.prober().report().zones;
    let weight =
        |name| rows.iter().find(|it| it.zone.as_str() == B && it.profile.as_str() == name).unwrap().weight;
    assert!(weight("gpu") < 0.1 && weight("general") > 0.9, "{rows:?}");
}
