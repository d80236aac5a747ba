//! Which zone a claim gets, and when it passes unchanged.

use std::sync::Arc;

use itertools::Itertools;
use spotlevel_config::kubernetes::Kind;
use spotlevel_core::{
    model::{Brake, Brakes, Pause, Requirement, labels},
    plan::{Balance, steer::Outcome},
};
use spotlevel_engine::{
    cluster::Doubt,
    status::{Action, Mode},
};
use spotlevel_sim::{CloudFault, CloudOp, Fault};

use super::{A, B, C, claim, claim_with, config, play, values, zones_of};
use crate::{MINUTE, SECOND};

#[test]
fn a_batch_fills_the_short_zones_and_each_claim_counts_once_at_every_stage() {
    play(config(), false, async |rig| {
        rig.add_nodes(&[A, A, A, B], claim()).await;
        let batch = (0..4).map(|_| rig.admit(claim())).collect_vec();
        let counts = batch.iter().flat_map(|claim| values(claim, labels::ZONE)).counts();
        let short = if counts[B] == 2 { C } else { B };
        assert_eq!((counts.get(A), counts[B] + counts[C], counts[short] < 3), (None, 4, true), "{counts:?}");
        assert!(batch[0].steering_reason().unwrap().contains("us-east-2c is furthest below its share"));

        assert_eq!(rig.next_zones(&claim()), [short], "just admitted");
        let stored = batch.into_iter().map(|claim| rig.store(claim)).collect_vec();
        rig.world.run_for(MINUTE).await;
        assert_eq!(rig.next_zones(&claim()), [short], "created");
        for claim in &stored {
            rig.launch(claim.clone(), values(claim, labels::ZONE)[0]);
        }
        rig.settle().await;
        assert_eq!(rig.next_zones(&claim()), [short], "launched");
        let reason = rig.admit(claim()).steering_reason().unwrap().to_owned();
        assert!(reason.contains("(16 of 64 vCPUs"), "{reason}");
        assert_eq!(rig.daemon.status().mode, Mode::Steer);
        assert_eq!(rig.world.region.call_count(CloudOp::Launch), 0);
    });
}

#[test]
fn a_trial_counts_for_nothing_and_a_claim_that_never_appears_stops_counting() {
    play(config(), false, async |rig| {
        rig.add_nodes(&[A, B], claim()).await;
        assert!((0..5).all(|_| rig.next_zones(&claim()) == [C]));
        rig.settle().await;
        assert!(rig.report().reviews.is_empty());

        (0..2).for_each(|_| drop(rig.admit(claim_with(labels::ZONE, &[C]))));
        rig.world.run_for(10 * SECOND).await;
        assert_ne!(rig.next_zones(&claim()), [C]);
        rig.world.run_for(30 * SECOND).await;
        assert_eq!(rig.next_zones(&claim()), [C]);
        assert_eq!(rig.report().reviews[&Outcome::OneZone], 2);
    });
}

#[test]
fn a_claim_is_never_widened_and_keeps_its_min_values() {
    play(config(), false, async |rig| {
        rig.add_nodes(&[A, A, B], claim()).await;
        assert_eq!(rig.next_zones(&claim_with(labels::ZONE, &[A, B])), [B]);

        let catalogue = rig.world.region.catalogue_now();
        let ids = [A, B].map(|zone| catalogue.zones[zone].id.as_str());
        assert_eq!(rig.next_zones(&claim_with(labels::ZONE_ID, &ids)), [B]);
        let mut both = claim_with(labels::ZONE_ID, &ids);
        both.requirements.extend(claim_with(labels::ZONE, &[A, C]).requirements.pop());
        assert!(rig.next_zones(&both).is_empty(), "only one zone has both its name and its ID allowed");

        let needing = |key: &str, least| {
            let mut claim = claim_with(labels::ZONE, &[A, B, C]);
            claim.min_values.insert(key.to_owned(), least);
            rig.next_zones(&claim)
        };
        assert_eq!(needing(labels::ZONE, 2), [B, C]);
        assert_eq!(needing(labels::INSTANCE_TYPE, 4), [C]);
        for (key, least) in [(labels::ZONE, 3), (labels::CAPACITY_TYPE, 2), (labels::INSTANCE_TYPE, 5)] {
            assert!(needing(key, least).is_empty(), "{key}");
        }
    });
}

#[test]
fn what_is_in_doubt_passes_unchanged() {
    play(config(), false, async |rig| {
        let mut of_another_pool = claim();
        of_another_pool.pool = "other".into();
        for (claim, outcome) in [
            (of_another_pool, Outcome::Unknown),
            (claim_with(labels::INSTANCE_TYPE, &["z9z.large"]), Outcome::Unknown),
            (claim_with(labels::CAPACITY_TYPE, &["reserved"]), Outcome::Reserved),
            (claim_with("karpenter.k8s.aws/capacity-reservation-id", &["cr-1"]), Outcome::Reserved),
        ] {
            let before = rig.report().reviews.get(&outcome).copied().unwrap_or(0);
            assert_eq!(rig.admit(claim.clone()), claim);
            rig.settle().await;
            assert_eq!(rig.report().reviews[&outcome], before + 1);
        }
        for kind in [Kind::Node, Kind::NodeClaim, Kind::CapacityError, Kind::KarpenterPool, Kind::Brakes] {
            rig.world.cluster.stall_watch(kind, 10 * SECOND, Some(Doubt::Listing));
            rig.settle().await;
            assert!(rig.next_zones(&claim()).is_empty() && !rig.report().active, "{kind:?}");
            rig.world.run_for(10 * SECOND).await;
            assert_eq!(rig.next_zones(&claim()).len(), 1);
        }
        let mut narrower = config();
        narrower.settings.region = Some("us-east-2".into());
        narrower.settings.steer.pools.insert("genral".into());
        rig.daemon.reload(Ok(narrower));
        rig.settle().await;
        assert!(rig.next_zones(&claim()).is_empty());
        assert!(rig.daemon.status().problems.iter().any(|it| it.contains("steer.pools names genral")));
    });
}

#[test]
fn a_daemon_that_has_crashed_steers_nothing() {
    play(config(), false, async |rig| {
        assert_eq!(rig.next_zones(&claim()).len(), 1);
        rig.daemon.crash();
        rig.settle().await;
        assert!(rig.next_zones(&claim()).is_empty());
    });
}

#[test]
fn the_brakes_apply_to_the_cluster_and_to_one_pool() {
    play(config(), false, async |rig| {
        rig.add_nodes(&[A, A, B], claim()).await;
        for pool in [None, Some("general".into())] {
            rig.set_brakes(Brake { pool: pool.clone(), ..Brake::exclude(C.into()) }).await;
            assert_eq!(rig.next_zones(&claim()), [B]);
            assert_eq!(rig.next_zones(&claim_with(labels::ZONE, &[A, C])), [A]);
            assert!(
                rig.next_zones(&claim_with(labels::ZONE, &[C])).is_empty(),
                "its pods can go nowhere else"
            );
            let mut unpinnable = claim();
            unpinnable.min_values.insert(labels::CAPACITY_TYPE.to_owned(), 2);
            assert_eq!(rig.next_zones(&unpinnable), [A, B]);

            rig.set_brakes(Brake { pool: pool.clone(), ..Brake::pause(Pause::All) }).await;
            assert!(rig.next_zones(&claim()).is_empty());
            rig.set_brakes(Brake { pool, ..Brake::pause(Pause::Disruption) }).await;
            assert_eq!(rig.next_zones(&claim()), [C]);
            rig.set_brakes(Brakes::default()).await;
        }
    });
}

#[test]
fn a_claim_that_bypassed_the_webhook_is_reported_until_one_passes_through() {
    play(config(), false, async |rig| {
        rig.store(claim());
        rig.settle().await;
        assert_eq!(rig.report().missed, 1);
        assert!(rig.daemon.status().problems.iter().any(|it| it.contains("without the webhook's answer")));
        rig.create(claim());
        rig.create(claim_with(labels::ZONE, &[A]));
        rig.settle().await;
        assert_eq!((rig.report().missed, rig.daemon.status().problems.len()), (1, 0));
    });
}

#[test]
fn a_dry_run_changes_no_claim_and_shows_the_zones_as_they_would_be() {
    let mut config = config();
    config.settings.steer.rebalance = true;
    play(config, true, async |rig| {
        let mut created = Vec::new();
        for _ in 0..6 {
            let claim = rig.create(claim());
            created.push(rig.launch(claim, A));
            rig.settle().await;
        }
        assert!(zones_of(&created).is_empty());
        let vcpus = |balances: &[Balance]| balances[0].zones.values().map(|it| it.other_vcpus).collect_vec();
        assert_eq!(vcpus(&rig.daemon.status().balance), [48, 0, 0]);
        assert_eq!(vcpus(&rig.report().balance_if_steered.unwrap()), [16, 16, 16]);

        rig.add_nodes(&[A, A, A], claim()).await;
        rig.world.run_for(40 * MINUTE).await;
        let actions = rig.daemon.journal().iter().map(|it| it.action).dedup().collect_vec();
        assert_eq!(actions, [Action::WouldSteer, Action::WouldMark]);
        assert_eq!((rig.daemon.status().mode, rig.world.cluster.writes()), (Mode::DryRun, Vec::new()));
    });
}

#[test]
fn a_zone_under_a_zonal_shift_gets_no_claim_until_the_shift_ends() {
    let mut config = config();
    config.settings.cluster.name = Some("prod".into());
    play(config, false, async |rig| {
        rig.add_nodes(&[A, A, B], claim()).await;
        rig.shift_away_from(&[C]).await;
        assert_eq!(rig.next_zones(&claim()), [B]);
        rig.shift_away_from(&[]).await;
        assert_eq!(rig.next_zones(&claim()), [C]);
    });
}

#[test]
fn steering_needs_no_right_to_describe_the_cluster() {
    let mut config = config();
    config.settings.cluster.name = Some("prod".into());
    play(config.clone(), false, async |rig| {
        rig.daemon.stop().await.unwrap();
        rig.world.region.inject(Fault::on(CloudOp::ClusterInfo, CloudFault::Fail("AccessDeniedException")));
        rig.daemon = rig.world.start(&config);
        rig.world.run_for(5 * MINUTE).await;
        assert_eq!((rig.next_zones(&claim()).len(), &rig.daemon.status().problems), (1, &Vec::new()));
    });
}

#[test]
fn a_follower_is_ready_only_while_its_leader_steers() {
    play(config(), false, async |rig| {
        let follower = rig.world.start(&config());
        for steers in [false, true, false] {
            follower.admissions.set_leader_steers(steers);
            rig.world.run_for(5 * MINUTE).await;
            assert_eq!((follower.status().leader, follower.status().ready), (false, steers));
        }
    });
}

#[test]
fn a_claim_that_allows_spot_keeps_it_where_none_is_known() {
    let mut config = config();
    let on_demand = Requirement::one_of(labels::CAPACITY_TYPE, ["on-demand"]);
    Arc::make_mut(&mut config.pools[0]).requirements.push(on_demand);
    play(config, false, async |rig| {
        assert_eq!(rig.admit(claim()), claim());
        assert_eq!(rig.next_zones(&claim_with(labels::CAPACITY_TYPE, &["on-demand"])).len(), 1);
    });
}

#[test]
fn the_provisioners_list_of_pools_does_not_limit_steering() {
    let mut config = config();
    config.settings.provisioner.pools.insert("batch".into());
    play(config, false, async |rig| assert_eq!(rig.next_zones(&claim()).len(), 1));
}
