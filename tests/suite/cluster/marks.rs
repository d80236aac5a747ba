//! Reading the annotations that keep a pod from being evicted.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use spotlevel_config::{
    self as config,
    kubernetes::{PodObject, Shared},
};
use spotlevel_core::model::Pod;

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const STARTED: Timestamp = Timestamp::constant(1_767_571_200, 0);

fn pod(annotations: &Value, volume: &Value) -> Pod {
    let owner = json!({"kind": "ReplicaSet", "name": "web", "controller": true});
    let object = json!({
        "metadata": {"name": "web", "annotations": annotations, "ownerReferences": [owner]},
        "spec": {"containers": [{"name": "web"}], "volumes": [volume]},
        "status": {"startTime": STARTED},
    });
    serde_json::from_value::<PodObject>(object).unwrap().to_model(&mut Shared::default()).unwrap().unwrap()
}

#[test]
fn a_mark_spares_a_pod_for_as_long_as_its_author_means() {
    let karpenter = "karpenter.sh/do-not-disrupt";
    for (key, value, spared) in [
        (karpenter, "true", [true, true]),
        (karpenter, "4h", [true, false]),
        (karpenter, "1.5h", [true, false]),
        (karpenter, "false", [false, false]),
        (karpenter, "-4h", [false, false]),
        (SAFE_TO_EVICT, "false", [true, true]),
        (SAFE_TO_EVICT, "true", [false, false]),
    ] {
        let pod = pod(&json!({key: value}), &json!({"name": "none"}));
        let is_spared = |hours: u64| pod.why_spared(STARTED + Duration::from_secs(hours * 3600)).is_some();
        assert_eq!([1, 4].map(is_spared), spared, "{key}: {value}");
    }
}

#[test]
fn an_eksctl_pool_spares_the_local_storage_that_cluster_autoscaler_does() {
    let cluster = "{apiVersion: eksctl.io/v1alpha5, kind: ClusterConfig, metadata: {name: prod, region: eu-south-1}, \
                   nodeGroups: [{name: web, instanceType: m6g.xlarge}]}";
    let pool = config::parse_inputs("cluster.yaml", cluster).unwrap().pools.remove(0);
    let (on_disk, none) = (json!({"name": "cache", "emptyDir": {}}), json!({}));
    for (annotations, volume, spared) in [
        (&none, &on_disk, true),
        (&none, &json!({"name": "logs", "hostPath": {"path": "/var/log"}}), true),
        (&none, &json!({"name": "cache", "emptyDir": {"medium": "Memory"}}), false),
        (&json!({SAFE_TO_EVICT: "true"}), &on_disk, false),
        (&json!({format!("{SAFE_TO_EVICT}-local-volumes"): "logs,cache"}), &on_disk, false),
    ] {
        assert_eq!(
            pool.disruption.spares(&pod(annotations, volume)).is_some(),
            spared,
            "{annotations} {volume}"
        );
    }
}
