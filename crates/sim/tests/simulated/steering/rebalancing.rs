//! Marking claims for Karpenter to replace, and taking marks back.

use spotlevel_config::{Config, kubernetes::Kind};
use spotlevel_core::model::{Brake, Brakes, Change, NodeClaim, Pause, Placement, Pod, Selector, labels};
use spotlevel_engine::cluster::{ClusterError, Doubt};
use spotlevel_sim::Workload;

use super::{A, B, C, Rig, claim, config, play, values};
use crate::{MINUTE, SECOND};

fn rebalancing() -> Config {
    let mut config = config();
    config.settings.region = Some("us-east-2".into());
    config.settings.steer.rebalance = true;
    config.settings.provisioner.steady_for = MINUTE;
    config
}

impl Rig {
    async fn until_marked(&self) -> NodeClaim {
        assert!(self.world.run_until(5 * MINUTE, |_| !self.drifted().is_empty()).await, "nothing was marked");
        self.settle().await;
        let [marked] = <[_; 1]>::try_from(self.drifted()).expect("one at a time");
        marked
    }

    async fn assert_nothing_is_marked(&self) {
        assert!(
            !self.world.run_until(20 * MINUTE, |_| !self.drifted().is_empty()).await,
            "{:?}",
            self.drifted()
        );
    }

    /// As Karpenter does, with the replacement wherever `zone` says, or else where it is steered.
    async fn replace(&mut self, old: NodeClaim, zone: Option<&str>) {
        let old = self.store(NodeClaim { disrupting: true, ..old });
        self.settle().await;
        let new = self.create(claim());
        self.launch(new.clone(), zone.unwrap_or(values(&new, labels::ZONE)[0]));
        self.settle().await;
        self.world.cluster.remove_node(old.node.as_ref().unwrap());
        self.world.cluster.apply(Change::NodeClaim(old.name, None));
    }

    /// Gives each Node a pod that fills it.
    fn fill_nodes(&self, selector: Selector) {
        let workload = Workload::new("web", 0)
            .with(|spec| (spec.requests.cpu_millis, spec.node_selector) = (7000, selector));
        for node in self.world.cluster.nodes() {
            let key = format!("default/web-{}", node.name).parse().unwrap();
            let placement = Placement::Bound(node.name.clone());
            self.world.cluster.add_pod(
                Pod { key, spec: workload.spec.clone(), placement, ready: true, ..Pod::default() },
                false,
            );
        }
    }
}

#[test]
fn claims_are_marked_one_at_a_time_until_the_zones_are_level() {
    play(rebalancing(), false, async |rig| {
        rig.add_nodes(&[A; 6], claim()).await;
        rig.fill_nodes(Selector::default());
        for _ in 0..4 {
            let marked = rig.until_marked().await;
            rig.replace(marked, None).await;
        }
        rig.assert_nothing_is_marked().await;
        assert_eq!((rig.daemon.status().balance[0].skew, rig.report().marks), (0.0, 4));
    });
}

#[test]
fn claims_are_marked_without_the_right_to_autoscalers() {
    play(rebalancing(), false, async |rig| {
        let denied = Doubt::Failing(ClusterError::Denied("list horizontalpodautoscalers".to_owned()));
        rig.world.cluster.stall_watch(Kind::Autoscaler, 600 * MINUTE, Some(denied));
        rig.add_nodes(&[A; 6], claim()).await;
        rig.fill_nodes(Selector::default());
        rig.until_marked().await;
    });
}

#[test]
fn nothing_is_marked_by_default_or_with_a_grace_period_or_for_pods_that_cannot_move() {
    let mut by_default = rebalancing();
    by_default.settings.steer.rebalance = config().settings.steer.rebalance;
    let tied = Selector::exactly(&[(labels::ZONE.to_owned(), A.to_owned())].into());
    for (config, like, selector) in [
        (by_default, claim(), Selector::default()),
        (rebalancing(), NodeClaim { has_termination_grace_period: true, ..claim() }, Selector::default()),
        (rebalancing(), claim(), tied),
    ] {
        play(config, false, async |rig| {
            rig.add_nodes(&[A; 4], like).await;
            rig.fill_nodes(selector);
            rig.assert_nothing_is_marked().await;
        });
    }
}

#[test]
fn a_mark_is_taken_back_when_it_is_not_wanted_or_nothing_follows() {
    play(rebalancing(), false, async |rig| {
        rig.add_nodes(&[A; 3], claim()).await;
        let untouched = rig.world.cluster.state().node_claims;

        rig.until_marked().await;
        rig.set_brakes(Brake::pause(Pause::Disruption)).await;
        assert_eq!(rig.world.cluster.state().node_claims, untouched);
        rig.assert_nothing_is_marked().await;
        rig.set_brakes(Brakes::default()).await;

        let held = rig.until_marked().await;
        rig.world.run_for(11 * MINUTE).await;
        assert_ne!(rig.until_marked().await.name, held.name);

        rig.add_nodes(&[B, B, C, C], claim()).await;
        assert!(rig.drifted().is_empty(), "new demand has levelled the zones");

        rig.add_nodes(&[A; 3], claim()).await;
        rig.until_marked().await;
        rig.daemon.stop().await.unwrap();
        assert!(rig.drifted().is_empty(), "nobody is left to take it back");
    });
}

#[test]
fn the_next_leader_takes_back_the_mark_of_one_that_crashed() {
    play(rebalancing(), false, async |rig| {
        rig.add_nodes(&[A; 3], claim()).await;
        rig.until_marked().await;
        rig.daemon = rig.world.start(&config());
        assert!(rig.world.run_until(MINUTE, |_| rig.drifted().is_empty()).await);
    });
}

#[test]
fn marking_stops_when_a_replacement_lands_in_the_same_zone() {
    play(rebalancing(), false, async |rig| {
        rig.add_nodes(&[A; 4], claim()).await;
        let marked = rig.until_marked().await;
        rig.replace(marked, Some(A)).await;
        rig.assert_nothing_is_marked().await;
    });
}

#[test]
fn a_mark_is_taken_back_while_claims_cannot_be_steered_and_in_a_shifted_zone() {
    let mut config = rebalancing();
    config.settings.cluster.name = Some("prod".into());
    play(config, false, async |rig| {
        rig.add_nodes(&[A; 3], claim()).await;
        for kind in [Kind::NodeClaim, Kind::Node, Kind::Brakes] {
            rig.until_marked().await;
            rig.world.cluster.stall_watch(kind, 21 * MINUTE, Some(Doubt::Listing));
            rig.settle().await;
            assert!(rig.drifted().is_empty(), "{kind:?}");
            rig.assert_nothing_is_marked().await;
        }
        rig.until_marked().await;
        rig.shift_away_from(&[A]).await;
        rig.assert_nothing_is_marked().await;
    });
}

#[test]
fn a_mark_that_the_watch_has_not_shown_stays_the_only_one_and_is_taken_back_at_a_stop() {
    play(rebalancing(), false, async |rig| {
        rig.add_nodes(&[A; 6], claim()).await;
        rig.world.cluster.stall_watch(Kind::NodeClaim, 60 * MINUTE, None);
        let marked = rig.until_marked().await;
        rig.store(NodeClaim { drifted: true, ..marked });
        let writes = rig.report().marks;
        rig.world.run_for(90 * SECOND).await;
        assert_eq!((rig.drifted().len(), rig.report().marks), (1, writes));
        rig.daemon.stop().await.unwrap();
        assert!(rig.drifted().is_empty());
    });
}
