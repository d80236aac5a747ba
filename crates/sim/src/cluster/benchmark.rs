//! The benchmark's pod, which gives whatever result a test has set.

use std::{sync::Arc, time::Duration};

use spotlevel_core::model::{ObjectKey, Placement, Pod, PodOwner, PodSpec, Resources, Uid};
use spotlevel_engine::cluster::{BenchmarkOutcome, BenchmarkPod, ClusterError, ClusterResult};

use super::{ClusterOp, Kubernetes, SimCluster};

const RUNS_FOR: Duration = Duration::from_secs(35);

impl Kubernetes {
    pub(super) fn start_benchmark(&mut self, pod: &BenchmarkPod) -> ClusterResult<()> {
        if self.state.pods.contains_key(&pod.key) {
            return Err(ClusterError::Conflict);
        }
        self.log(ClusterOp::StartBenchmark, &pod.node);
        let requests = Resources { pods: 1, ..Resources::default() };
        self.add_pod(Pod {
            key: pod.key.clone(),
            spec: Arc::new(PodSpec { requests, owner: PodOwner::Node, ..PodSpec::default() }),
            placement: Placement::Bound(pod.node.clone()),
            ready: true,
            ..Pod::default()
        });
        Ok(())
    }

    pub(super) fn read_benchmark(&self, key: &ObjectKey) -> Option<(Uid, BenchmarkOutcome)> {
        let pod = self.state.pods.get(key)?;
        let has_ended = self.agenda.now >= pod.created + RUNS_FOR;
        Some((
            pod.uid.clone(),
            if has_ended { self.benchmark_outcome.clone() } else { BenchmarkOutcome::Running },
        ))
    }
}

impl SimCluster {
    /// Until this is set, a benchmark's pod never ends.
    pub fn set_benchmark_outcome(&self, outcome: BenchmarkOutcome) {
        self.0.look(|cluster| cluster.benchmark_outcome = outcome);
    }
}
