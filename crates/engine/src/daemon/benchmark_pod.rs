//! The free benchmark: one short pod at a time, on a node that has just joined and is still empty.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use spotlevel_bench::Summary;
use spotlevel_config::kubernetes::Kind;
use spotlevel_core::model::{Node, NodeName, ObjectKey, Pause, Pod, PodOwner, TypeName, labels};

use crate::{
    cluster::{BENCHMARK_POD_LIFE, BenchmarkOutcome, BenchmarkPod, Cluster, ClusterResult},
    jobs::Jobs,
    probe::{Observation, Prober},
    provision::Context,
};

const JUST_JOINED: Duration = Duration::from_mins(10);
/// By then kube-scheduler has placed any pod that the node was launched for.
const EMPTY_FOR: Duration = Duration::from_secs(10);
const POLL_EVERY: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(15);
/// The next empty node, which would show whether a failure is cured, may be weeks away.
const PROBLEM_SHOWN_FOR: Duration = Duration::from_hours(1);

pub enum Reply {
    Started(ClusterResult<()>),
    Polled(ClusterResult<Option<BenchmarkOutcome>>),
    Removed(ClusterResult<()>),
}

#[derive(Default)]
enum Stage {
    /// An earlier leader may have left a pod.
    #[default]
    Unknown,
    /// Since then.
    Idle(Timestamp),
    Running(Run),
    Removing(ObjectKey),
}

struct Run {
    pod: ObjectKey,
    node: NodeName,
    instance_type: TypeName,
    began: Timestamp,
}

pub struct BenchmarkPods {
    /// `None` in a dry run.
    cluster: Option<Arc<dyn Cluster>>,
    stage: Stage,
    calls: Jobs<Reply>,
    next_call: Timestamp,
    /// The new nodes that are free, and since when.
    free_since: BTreeMap<NodeName, Timestamp>,
    /// A node gets one try.
    tried: BTreeSet<NodeName>,
}

impl BenchmarkPods {
    pub fn new(cluster: Option<Arc<dyn Cluster>>) -> Self {
        Self {
            cluster,
            stage: Stage::default(),
            calls: Jobs::default(),
            next_call: Timestamp::MIN,
            free_since: BTreeMap::new(),
            tried: BTreeSet::new(),
        }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Reply {
        self.calls.next().await
    }

    pub fn tick(&mut self, prober: &mut Prober, cx: &Context<'_>) {
        let Some(cluster) = self.cluster.clone() else { return };
        let settings = &cx.config.settings;
        let is_on = settings.probes.benchmark.pod.enabled;
        let may_run = is_on && cx.views.incomplete(&[Kind::Node, Kind::Pod, Kind::Brakes]).is_none();
        match &self.stage {
            Stage::Unknown if is_on => self.stage = Stage::Removing(settings.benchmark_pod()),
            Stage::Idle(since) if !is_on || cx.now >= *since + PROBLEM_SHOWN_FOR => {
                prober.set_benchmark_pod_problem(None)
            }
            // The right to delete it may have gone with the setting. Its deadline ends it.
            Stage::Removing(_) if !is_on && cx.now < self.next_call => self.stage = Stage::Idle(cx.now),
            Stage::Running(run) => {
                let is_late = cx.now >= run.began + BENCHMARK_POD_LIFE;
                if is_late {
                    let cause = format!(
                        "no result came in time; check that nodes can pull {}",
                        settings.probes.benchmark.pod.image
                    );
                    prober.set_benchmark_pod_problem(Some(failure(&cause)));
                }
                if is_late
                    || !may_run
                    || !cx.cluster.nodes.get(&run.node).is_some_and(|node| is_free(node, cx))
                {
                    self.remove_soon();
                }
            }
            _ => {}
        }
        if !self.calls.is_empty() || cx.now < self.next_call {
            return;
        }
        match &self.stage {
            Stage::Idle(_) if may_run => self.start(cluster, prober, cx),
            Stage::Running(Run { pod, .. }) => {
                let pod = pod.clone();
                self.calls.start(async move {
                    Reply::Polled(
                        cluster.read_benchmark(&pod).await.map(|found| found.map(|(_, outcome)| outcome)),
                    )
                });
            }
            Stage::Removing(pod) => {
                let pod = pod.clone();
                self.calls.start(async move { Reply::Removed(remove(cluster.as_ref(), pod).await) });
            }
            Stage::Idle(_) | Stage::Unknown => {}
        }
    }

    pub fn handle(&mut self, reply: Reply, prober: &mut Prober, now: Timestamp) {
        let mut fail = |cause: &str| prober.set_benchmark_pod_problem(Some(failure(cause)));
        match (reply, &self.stage) {
            (Reply::Removed(Ok(())), _) => self.stage = Stage::Idle(now),
            (Reply::Removed(Err(error)), _) => {
                fail(&format!("it could not be deleted: {error}"));
                self.next_call = now + RETRY_AFTER;
            }
            // A call that got no answer may still have made the pod.
            (Reply::Started(Err(error)) | Reply::Polled(Err(error)), _) => {
                fail(&error.to_string());
                self.remove_soon();
            }
            (
                Reply::Started(Ok(())) | Reply::Polled(Ok(Some(BenchmarkOutcome::Running))),
                Stage::Running(_),
            ) => {
                self.next_call = now + POLL_EVERY;
            }
            (Reply::Polled(Ok(Some(BenchmarkOutcome::Succeeded(text)))), Stage::Running(run)) => {
                match read_result(&text) {
                    Ok(result) => {
                        tracing::info!(
                            noisy = result.noisy,
                            "benchmarked {} on {}",
                            run.instance_type,
                            run.node
                        );
                        prober.set_benchmark_pod_problem(None);
                        prober.observe(Observation::Benchmark(run.instance_type.clone(), Box::new(result)));
                    }
                    Err(cause) => fail(&cause),
                }
                self.remove_soon();
            }
            (Reply::Polled(Ok(Some(BenchmarkOutcome::Failed(cause)))), Stage::Running(_)) => {
                fail(&crate::cause::excerpt(&cause));
                self.remove_soon();
            }
            // It is gone, or its run was given up while the call was under way.
            _ => self.remove_soon(),
        }
    }

    fn remove_soon(&mut self) {
        if let Stage::Running(run) = &self.stage {
            (self.stage, self.next_call) = (Stage::Removing(run.pod.clone()), Timestamp::MIN);
        }
    }

    fn start(&mut self, cluster: Arc<dyn Cluster>, prober: &Prober, cx: &Context<'_>) {
        self.tried.retain(|name| cx.cluster.nodes.contains_key(name));
        let type_of = |node: &Node| node.label(labels::INSTANCE_TYPE).map(TypeName::from);
        let free = cx.cluster.nodes.values().filter(|node| {
            cx.now < node.created + JUST_JOINED
                && !self.tried.contains(&node.name)
                && is_free(node, cx)
                && type_of(node).is_some_and(|name| prober.wants_benchmark(&name))
        });
        let since = |node: &Node| self.free_since.get(&node.name).copied().unwrap_or(cx.now);
        self.free_since = free.map(|node| (node.name.clone(), since(node))).collect();
        let settled = self.free_since.iter().find(|(_, since)| cx.now >= **since + EMPTY_FOR);
        let Some(node) = settled.and_then(|(name, _)| cx.cluster.nodes.get(name)) else { return };
        let Some(instance_type) = type_of(node) else { return };

        let settings = &cx.config.settings;
        let pod = BenchmarkPod {
            key: settings.benchmark_pod(),
            image: settings.probes.benchmark.pod.image.clone(),
            node: node.name.clone(),
            node_uid: node.uid.clone(),
        };
        self.tried.insert(node.name.clone());
        self.free_since.clear();
        self.stage = Stage::Running(Run {
            pod: pod.key.clone(),
            node: node.name.clone(),
            instance_type,
            began: cx.now,
        });
        self.calls.start(async move { Reply::Started(cluster.start_benchmark(&pod).await) });
    }
}

/// In a pool of spotlevel's that is not paused, and open to pods, with none of a workload on it and no DaemonSet's still starting.
fn is_free(node: &Node, cx: &Context<'_>) -> bool {
    let pool = node.label(labels::POOL).and_then(|name| cx.pool(&name.into()));
    let pool = pool.filter(|pool| !cx.is_frozen() && cx.pause_of(&pool.name) != Some(Pause::All));
    let is_quiet = |pod: &Arc<Pod>| {
        pod.spec.owner == PodOwner::Node || (pod.spec.owner == PodOwner::DaemonSet && pod.ready)
    };
    node.ready
        && !node.cordoned
        && !node.deleting
        && pool.is_some_and(|pool| node.taints.iter().all(|taint| pool.taints.contains(taint)))
        && cx.cluster.pods_on(&node.name).all(is_quiet)
}

fn read_result(text: &str) -> Result<Summary, String> {
    let result: Summary = serde_json::from_str(text)
        .map_err(|_| "it gave no result that this build can read; use the daemon's own image".to_owned())?;
    result.scores().map_err(|unusable| format!("its result is left out: {unusable}"))?;
    Ok(result.without_extras())
}

fn failure(cause: &str) -> String {
    format!("the benchmark pod failed: {cause}")
}

async fn remove(cluster: &dyn Cluster, key: ObjectKey) -> ClusterResult<()> {
    let Some((uid, _)) = cluster.read_benchmark(&key).await? else { return Ok(()) };
    cluster.delete_pod(&Pod { key, uid, ..Pod::default() }, Duration::ZERO).await
}
