//! Listing and watching a real API server, through everything that can happen to a watch.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use serde_json::{Value, json};
use spotlevel_config::{WatchScope, kubernetes::Kind};
use spotlevel_core::model::{ClusterState, ObjectKey, Pause, Placement};
use spotlevel_engine::cluster::{Cluster, ClusterError, ClusterEvent, Doubt};

use super::fixtures::{NODE_POOLS, PODS, ZONE_A, foreign_node, install_node_pool_crd, node_pool, pod};
use crate::support::kube::{ChartMode, ControlPlane, NODES};

struct Watcher<'a> {
    plane: &'a ControlPlane,
    events: BoxStream<'static, ClusterEvent>,
    state: ClusterState,
    behind: BTreeSet<Kind>,
    errors: Vec<(Kind, ClusterError)>,
}

impl<'a> Watcher<'a> {
    fn start(plane: &'a ControlPlane, mode: ChartMode, scope: WatchScope) -> Self {
        let cluster = plane.seam(&plane.install_chart_rights(mode));
        let events = plane.block_on(async { cluster.watch(scope) });
        Self {
            plane,
            events,
            state: ClusterState::default(),
            behind: Kind::in_scope(scope).iter().copied().collect(),
            errors: Vec::new(),
        }
    }

    #[track_caller]
    fn until(&mut self, what: &str, reached: impl Fn(&Self) -> bool) {
        while !reached(self) {
            let next = async { tokio::time::timeout(Duration::from_secs(180), self.events.next()).await };
            match self.plane.block_on(next).ok().flatten() {
                Some(ClusterEvent::Changed(change)) => self.state.apply(change),
                Some(ClusterEvent::BrakesUnreadable(_)) => {}
                Some(ClusterEvent::Current(kind)) => drop(self.behind.remove(&kind)),
                Some(ClusterEvent::Unknown(kind, doubt)) => {
                    self.behind.insert(kind);
                    if let Doubt::Failing(error) = doubt {
                        self.errors.push((kind, error));
                    }
                }
                None => panic!("gave up waiting for {what}; errors: {:?}", self.errors),
            }
        }
    }
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_watch_follows_a_real_cluster_through_denials_new_crds_and_outages() {
    let plane = ControlPlane::start();
    let mut watcher = Watcher::start(&plane, ChartMode::Observe, WatchScope::Everything);
    watcher.until("the Nodes, and the denial of pods", |it| {
        let denied = it.errors.iter().any(|error| matches!(error, (Kind::Pod, ClusterError::Denied(_))));
        denied && !it.behind.contains(&Kind::Node)
    });
    plane.install_chart_rights(ChartMode::DryRun);
    watcher.until("the rights to arrive", |it| it.behind.is_empty());

    pods_are_followed_until_they_finish(&mut watcher);
    node_pools_are_found_when_their_crd_appears(&mut watcher);
    brakes_that_cannot_be_read_stop_everything(&mut watcher);
    what_vanishes_unseen_is_reported_gone(&mut watcher);
    changes_flow_again(&mut watcher);
    drop(watcher);
    a_long_list_comes_whole_and_shares_its_specs(&plane);
}

fn pods_are_followed_until_they_finish(watcher: &mut Watcher<'_>) {
    let (plane, key) = (watcher.plane, ObjectKey::new("default", "job"));
    let placement = |it: &Watcher<'_>| it.state.pods.get(&key).map(|pod| pod.placement.clone());
    plane.call("POST", PODS, &pod("job", None));
    watcher.until("the scheduler to give up", |it| placement(it) == Some(Placement::Unschedulable));
    plane.add_node(&foreign_node("first", ZONE_A));
    watcher.until("the binding", |it| placement(it) == Some(Placement::Bound("first".into())));
    plane.call("PATCH", &format!("{PODS}/job/status"), &json!({"status": {"phase": "Succeeded"}}));
    watcher.until("the pod to leave the model", |it| placement(it).is_none());
}

fn node_pools_are_found_when_their_crd_appears(watcher: &mut Watcher<'_>) {
    let plane = watcher.plane;
    install_node_pool_crd(plane);
    let mut held = node_pool("held");
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    plane.call("POST", NODE_POOLS, &held);
    plane.call("POST", NODE_POOLS, &node_pool("web"));
    watcher.until("both pools", |it| it.state.karpenter_pools.len() == 2);
    assert_eq!(watcher.state.karpenter_pools["web"].requirements.len(), 4);

    plane.call("DELETE", &format!("{NODE_POOLS}/held"), &Value::Null);
    watcher.until("a pool being deleted to count as gone", |it| it.state.karpenter_pools.len() == 1);
    plane.call("PATCH", &format!("{NODE_POOLS}/held"), &json!({"metadata": {"finalizers": null}}));
    plane.kubectl("delete crd nodepools.karpenter.sh");
    watcher.until("the pools to go with their CRD", |it| {
        it.state.karpenter_pools.is_empty() && it.behind.is_empty()
    });
}

fn brakes_that_cannot_be_read_stop_everything(watcher: &mut Watcher<'_>) {
    watcher.plane.kubectl("-n kube-system create configmap spotlevel-brakes --from-literal document=stop!");
    watcher.until("the pause", |it| it.state.brakes.pause(jiff::Timestamp::now()) == Some(Pause::All));
    watcher.plane.kubectl("-n kube-system delete configmap spotlevel-brakes");
    watcher.until("the release", |it| it.state.brakes.pause(jiff::Timestamp::now()).is_none());
}

/// Without its rights the watcher cannot come back after the restart until the Node has gone.
fn what_vanishes_unseen_is_reported_gone(watcher: &mut Watcher<'_>) {
    let plane = watcher.plane;
    plane.kubectl("delete clusterrolebinding spotlevel");
    plane.outage(|| watcher.until("the outage", |it| it.behind.contains(&Kind::Node)));
    plane.call("DELETE", &format!("{NODES}/first"), &Value::Null);
    plane.add_node(&foreign_node("second", ZONE_A));
    plane.install_chart_rights(ChartMode::DryRun);
    watcher.until("the recovery", |it| it.behind.is_empty());
    assert_eq!(watcher.state.nodes.keys().map(|name| name.as_str()).collect::<Vec<_>>(), ["second"]);
}

fn changes_flow_again(watcher: &mut Watcher<'_>) {
    watcher.plane.add_node(&foreign_node("third", ZONE_A));
    watcher.until("a change after the outage", |it| it.state.nodes.contains_key("third"));
}

fn a_long_list_comes_whole_and_shares_its_specs(plane: &ControlPlane) {
    const MORE_THAN_A_PAGE: usize = 520;
    for number in 0..MORE_THAN_A_PAGE {
        plane.call("POST", PODS, &pod(&format!("web-{number}"), Some("second")));
    }
    let mut watcher = Watcher::start(plane, ChartMode::DryRun, WatchScope::Everything);
    watcher.until("the list", |it| it.behind.is_empty());
    let pods: Vec<_> = watcher.state.pods.values().collect();
    assert_eq!(pods.len(), MORE_THAN_A_PAGE);
    assert!(
        pods.iter()
            .all(|pod| Arc::ptr_eq(&pod.spec, &pods[0].spec) && Arc::ptr_eq(&pod.labels, &pods[0].labels))
    );
}
