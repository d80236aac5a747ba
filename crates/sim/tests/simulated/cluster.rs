use futures::StreamExt;
use spotlevel_config::{WatchScope, kubernetes::Kind};
use spotlevel_core::model::*;
use spotlevel_engine::{clock::Clock, cluster::*};
use spotlevel_sim::*;
use tokio::time::sleep;

use super::{MINUTE, SECOND};

/// With one Ready node of four vCPUs for each name, in the zone that its first letter gives.
fn cluster(nodes: &[&str]) -> SimCluster {
    let cluster = SimCluster::new(Clock::starting_at(EPOCH, 1), 1);
    for name in nodes {
        let labels = [(labels::HOSTNAME, *name), (labels::ZONE, &name[..1])];
        cluster.add_node(Node {
            name: (*name).into(),
            labels: labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
            ready: true,
            allocatable: Resources {
                cpu_millis: 4000,
                memory_bytes: 16 * GIB,
                pods: 58,
                ..Resources::default()
            },
            ..Node::default()
        });
    }
    cluster
}

fn pods_by_node(cluster: &SimCluster) -> Vec<usize> {
    cluster.inspect(|state| state.nodes.keys().map(|name| state.pods_on(name).count()).collect())
}

#[tokio::test(start_paused = true)]
async fn pods_go_only_where_they_fit_and_are_tolerated() {
    let cluster = cluster(&["a1", "a2", "a3"]);
    cluster.edit_node(&"a1".into(), |node| node.taints.push(Taint::no_schedule("team")));
    cluster.edit_node(&"a2".into(), |node| node.cordoned = true);
    cluster.deploy(Workload::new("web", 6));
    sleep(MINUTE).await;
    assert_eq!((pods_by_node(&cluster), cluster.pending_pods()), (vec![0, 0, 4], 2));
    assert_eq!(cluster.tally().pending.as_secs(), 2 * 60 + 4 * 5);
}

#[tokio::test(start_paused = true)]
async fn hard_spread_and_anti_affinity_leave_pods_waiting() {
    let (spread, apart) = (cluster(&["a1", "a2", "a3", "b1"]), cluster(&["a1", "a2"]));
    let web = Workload::new("web", 12);
    let selector = web.selector();
    let term =
        PodTerm { topology_key: labels::HOSTNAME.into(), selector: selector.clone(), ..PodTerm::default() };
    let rule =
        Spread { topology_key: labels::ZONE.into(), max_skew: 1, hard: true, selector, ..Spread::default() };
    spread.deploy(web.clone().with(|spec| spec.spread.push(rule)));
    apart.deploy(web.with(|spec| spec.anti_affinity.push(term)));
    sleep(MINUTE).await;
    assert_eq!(pods_by_node(&spread), [2, 2, 1, 4]);
    assert_eq!(pods_by_node(&apart), [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_budget_refuses_evictions_until_the_replacement_is_ready() {
    let (cluster, web) = (cluster(&["a1"]), Workload::new("web", 2));
    cluster.protect(&web, Protection::MaxUnavailable(1));
    cluster.deploy(web);
    sleep(MINUTE).await;
    let pods = Vec::from_iter(cluster.state().pods.into_values());
    assert_eq!(cluster.evict(&pods[0]).await, Ok(Eviction::Accepted));
    assert!(matches!(cluster.evict(&pods[1]).await, Ok(Eviction::Refused(why)) if why.contains("web")));
    sleep(MINUTE).await;
    assert_eq!(cluster.evict(&pods[1]).await, Ok(Eviction::Accepted));
}

#[tokio::test(start_paused = true)]
async fn a_finalizer_holds_a_node_and_a_stale_list_patch_conflicts() {
    let cluster = cluster(&["a1"]);
    let seen = cluster.nodes().remove(0);
    let finalizers = |names: &[&str]| NodePatch {
        finalizers: Some(names.iter().map(ToString::to_string).collect()),
        ..NodePatch::default()
    };
    cluster.patch_node(&seen, &finalizers(&[FINALIZER])).await.unwrap();
    cluster.delete_node(&seen.name, &seen.uid).await.unwrap();
    assert_eq!(cluster.patch_node(&seen, &finalizers(&[])).await, Err(ClusterError::Conflict));
    let held =
        cluster.patch_node(&seen, &NodePatch { cordoned: Some(true), ..NodePatch::default() }).await.unwrap();
    assert!(held.deleting);
    cluster.patch_node(&held, &finalizers(&[])).await.unwrap();
    assert!(cluster.nodes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_document_is_written_by_compare_and_swap_even_if_the_reply_is_lost() {
    let (cluster, key) = (cluster(&[]), ObjectKey::new("kube-system", "notes"));
    cluster.inject(Fault::on(ClusterOp::WriteDocument, ClusterFault::LoseReply).times(1));
    assert!(matches!(cluster.write_document(&key, "one", None).await, Err(ClusterError::Unavailable(_))));
    assert_eq!(cluster.write_document(&key, "two", None).await, Err(ClusterError::Conflict));
    assert_eq!(cluster.read_document(&key).await.unwrap().unwrap().value, "one");
}

#[tokio::test(start_paused = true)]
async fn a_stalled_watch_says_so_and_then_catches_up() {
    let cluster = cluster(&["a1"]);
    let watch = cluster.watch(WatchScope::Nodes);
    cluster.stall_watches(30 * SECOND, false);
    cluster.remove_node(&"a1".into());
    let events: Vec<_> = watch.skip(4).take(4).collect().await;
    use ClusterEvent::{Changed, Current, Unknown};
    let [Unknown(Kind::Node, _), Unknown(Kind::Brakes, _), Changed(gone), Current(Kind::Node)] = &events[..]
    else {
        panic!("{events:?}")
    };
    assert_eq!(*gone, Change::Node("a1".into(), None));
}

#[tokio::test(start_paused = true)]
async fn a_fault_strikes_only_for_its_span() {
    let cluster = cluster(&[]);
    let about = Subject::Node("a1".into(), Uid::default());
    let event = KubeEvent { about, warning: false, reason: "Launched", message: String::new() };
    cluster.inject(Fault::on_every_call(ClusterFault::Fail(ClusterError::NotFound)).lasting(MINUTE));
    assert_eq!(cluster.publish(&event).await, Err(ClusterError::NotFound));
    sleep(MINUTE).await;
    cluster.publish(&event).await.unwrap();
    assert_eq!(cluster.published_events(), [event]);
}
