//! The benchmark's pod, and what its status says.

use serde_json::{Value, json};
use spotlevel_engine::cluster::{BENCHMARK_POD_LIFE, BenchmarkOutcome, BenchmarkPod};

/// The kubelet copies this file into the pod's status, so no right to logs is needed.
const RESULT_FILE: &str = "/dev/termination-log";

pub fn manifest(pod: &BenchmarkPod) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": pod.key.name,
            "labels": {"app.kubernetes.io/name": "spotlevel-benchmark", "app.kubernetes.io/managed-by": "spotlevel"},
            "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"},
            // A Node's own pods are no workload to spotlevel or Karpenter, and go with the Node.
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "Node", "name": pod.node, "uid": pod.node_uid, "controller": true},
            ],
        },
        "spec": {
            // Past kube-scheduler, so that it neither preempts a pod nor calls for a node.
            "nodeName": pod.node,
            "tolerations": [{"operator": "Exists"}],
            "restartPolicy": "Never",
            "activeDeadlineSeconds": BENCHMARK_POD_LIFE.as_secs(),
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "benchmark",
                "image": pod.image,
                "args": ["bench", "--summary-file", RESULT_FILE],
                // Stated, so that no LimitRange fills them in. Any other pod then comes first for CPU and memory.
                "resources": {"requests": {"cpu": "0", "memory": "0"}},
                "terminationMessagePath": RESULT_FILE,
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"]},
                },
            }],
        },
    })
}

pub fn outcome(pod: &Value) -> BenchmarkOutcome {
    let status = &pod["status"];
    let ended = &status["containerStatuses"][0]["state"]["terminated"];
    let said = [&ended["message"], &status["message"], &ended["reason"]].into_iter().find_map(Value::as_str);
    let said = said.unwrap_or("it ended with no message").to_owned();
    match status["phase"].as_str() {
        Some("Succeeded") => BenchmarkOutcome::Succeeded(said),
        Some("Failed") => BenchmarkOutcome::Failed(said),
        _ => BenchmarkOutcome::Running,
    }
}
