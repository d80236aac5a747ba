//! What manifests come to in the model.

use std::sync::Arc;

use serde_json::{Value, json};
use spotlevel_config::kubernetes::ManifestReader;
use spotlevel_core::model::{
    ClusterState, GIB, Labels, MIB, ObjectKey, Placement, Pod, PodOwner, Resources, Taint, labels,
};

fn try_read(objects: &[Value]) -> Result<ClusterState, String> {
    let mut reader = ManifestReader::default();
    let changes: Result<Vec<_>, _> = objects.iter().map(|object| reader.read(object.clone())).collect();
    Ok(changes?.into_iter().flatten().flatten().collect())
}

fn read(objects: &[Value]) -> ClusterState {
    try_read(objects).unwrap()
}

fn names(state: &ClusterState) -> Vec<&str> {
    state.pods.keys().map(|key| key.name.as_str()).collect()
}

fn template(mut spec: Value) -> Value {
    if spec["containers"].is_null() {
        spec["containers"] = json!([{"name": "main"}]);
    }
    json!({"metadata": {"labels": {"app": "web", "track": "stable"}}, "spec": spec})
}

fn workload(kind: &str, mut spec: Value) -> Value {
    if spec["template"].is_null() {
        spec["template"] = template(json!({}));
    }
    json!({"kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

fn pod_object(spec: Value, status: Value) -> Value {
    let mut object = template(spec);
    (object["kind"], object["metadata"]["name"], object["status"]) = ("Pod".into(), "one".into(), status);
    object
}

fn pod(spec: Value) -> Arc<Pod> {
    read(&[pod_object(spec, Value::Null)]).pods.pop_first().unwrap().1
}

fn asking(cpu: &str) -> Value {
    json!({"name": cpu, "resources": {"requests": {"cpu": cpu}}})
}

fn sidecar(cpu: &str) -> Value {
    json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": cpu}}})
}

fn labelled(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

#[test]
fn a_limit_stands_in_only_for_a_request_that_is_missing() {
    let resources =
        json!({"requests": {"cpu": 0}, "limits": {"cpu": 2, "memory": "1Gi", "nvidia.com/gpu": 1}});
    let expected = Resources {
        memory_bytes: GIB,
        pods: 1,
        extended: [("nvidia.com/gpu".into(), 1)].into(),
        ..Resources::default()
    };
    assert_eq!(pod(json!({"containers": [{"resources": resources}]})).spec.requests, expected);
}

#[test]
fn an_init_container_runs_beside_the_sidecars_before_it_and_overhead_comes_on_top() {
    for (init, millis) in [
        (json!([asking("3")]), 3000),
        (json!([asking("100m")]), 1500),
        (json!([sidecar("1"), asking("3")]), 4000),
        (json!([asking("3"), sidecar("1")]), 3000),
        (json!([asking("3"), sidecar("2")]), 3500),
    ] {
        let spec = json!({"initContainers": init, "containers": [asking("1"), asking("500m")], "overhead": {"cpu": 0.25}});
        assert_eq!(pod(spec).spec.requests.cpu_millis, millis + 250, "{init}");
    }
}

#[test]
fn pod_level_resources_replace_or_fill_in_the_containers_total() {
    let with =
        |resources| pod(json!({"containers": [asking("1")], "resources": resources})).spec.requests.clone();
    assert_eq!(with(json!({"requests": {"cpu": 3}})).cpu_millis, 3000);
    let limited = with(json!({"limits": {"cpu": 4, "memory": "64Mi"}}));
    assert_eq!((limited.cpu_millis, limited.memory_bytes), (1000, 64 * MIB));
}

#[test]
fn a_pod_being_resized_holds_the_larger_amount_unless_the_resize_is_infeasible() {
    let holds = |wanted: &str, conditions: Value| {
        let granted = json!([{"name": wanted, "resources": {"requests": {"cpu": "2"}}}]);
        let status = json!({"containerStatuses": granted, "conditions": conditions});
        let mut state = read(&[pod_object(json!({"containers": [asking(wanted)]}), status)]);
        state.pods.pop_first().unwrap().1.spec.requests.cpu_millis
    };
    assert_eq!((holds("1", json!([])), holds("3", json!([]))), (2000, 3000));
    assert_eq!(holds("99", json!([{"type": "PodResizePending", "reason": "Infeasible"}])), 2000);
}

#[test]
fn only_a_pod_that_kube_scheduler_would_try_is_waiting() {
    for (spec, status, placement) in [
        (json!({}), json!({}), Some(Placement::Unschedulable)),
        (json!({"nodeName": "n"}), json!({}), Some(Placement::Bound("n".into()))),
        (json!({"schedulingGates": [{"name": "quota"}]}), json!({}), Some(Placement::Gated)),
        (json!({"schedulerName": "fargate-scheduler"}), json!({}), Some(Placement::OtherScheduler)),
        (json!({}), json!({"nominatedNodeName": "n"}), Some(Placement::Nominated("n".into()))),
        (json!({"nodeName": "n"}), json!({"phase": "Succeeded"}), None),
    ] {
        let state = read(&[pod_object(spec, status)]);
        assert_eq!(state.pods.values().next().map(|pod| pod.placement.clone()), placement);
    }
}

#[test]
fn label_keys_are_folded_into_selectors_and_an_absent_selector_matches_nothing() {
    let term = json!({"topologyKey": labels::ZONE, "labelSelector": {}, "mismatchLabelKeys": ["track"]});
    let spec = &pod(json!({
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        "topologySpreadConstraints": [
            {"topologyKey": labels::ZONE, "maxSkew": 1, "labelSelector": {}, "matchLabelKeys": ["track", "absent"]},
            {"topologyKey": labels::ZONE, "maxSkew": 2, "whenUnsatisfiable": "ScheduleAnyway"},
        ],
    }))
    .spec;
    let tracks = [labelled(&[("track", "stable")]), labelled(&[("track", "canary")])];
    let selectors = [&spec.anti_affinity[0].selector, &spec.spread[0].selector, &spec.spread[1].selector];
    let matched = selectors.map(|selector| tracks.each_ref().map(|track| selector.matches(track)));
    assert_eq!(matched, [[false, true], [true, false], [false, false]]);
    assert_eq!(spec.anti_affinity[0].namespaces, ["default".into()]);
    assert_eq!((spec.spread[0].hard, spec.spread[1].hard), (true, false));
}

#[test]
fn on_the_hosts_network_every_container_port_is_taken() {
    let ports = |host_network| {
        let ports = json!([{"containerPort": 80}, {"containerPort": 53, "hostPort": 53, "protocol": "UDP"}]);
        let pod = pod(json!({"hostNetwork": host_network, "containers": [{"ports": ports}]}));
        pod.spec.host_ports.iter().map(|it| format!("{}/{}", it.port, it.protocol)).collect::<Vec<_>>()
    };
    assert_eq!(ports(false), ["53/UDP"]);
    assert_eq!(ports(true), ["80/TCP", "53/UDP"]);
}

#[test]
fn each_kind_of_workload_gives_the_pods_that_run_at_once() {
    let job = workload("Job", json!({"parallelism": 5, "completions": 2}));
    for (object, count) in [
        (workload("Deployment", json!({})), 1),
        (workload("Deployment", json!({"replicas": 0})), 0),
        (workload("ReplicaSet", json!({"replicas": 3})), 3),
        (job.clone(), 2),
        (workload("CronJob", json!({"jobTemplate": job})), 2),
        (workload("CronJob", json!({"jobTemplate": job, "suspend": true})), 0),
        (json!({"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}), 0),
    ] {
        let state = read(std::slice::from_ref(&object));
        assert_eq!(names(&state), ["web-0", "web-1", "web-2"][..count], "{object}");
        assert!(state.pods.values().all(|pod| pod.is_waiting()));
    }
}

#[test]
fn workloads_of_one_name_replace_each_other_only_if_they_are_of_one_kind() {
    let deployment = |replicas: u32| workload("Deployment", json!({"replicas": replicas}));
    let state = read(&[deployment(3), workload("Job", json!({})), deployment(1)]);
    assert_eq!(names(&state), ["web-0", "web-job-0"]);
}

#[test]
fn a_dump_of_a_cluster_counts_each_replica_once_in_either_order() {
    let owned_by = |kind, name| json!([{"kind": kind, "name": name, "controller": true}]);
    let mut replica_set = workload("ReplicaSet", json!({"replicas": 2}));
    replica_set["metadata"] = json!({"name": "web-5d9", "ownerReferences": owned_by("Deployment", "web")});
    let mut running = pod_object(json!({"nodeName": "n"}), Value::Null);
    running["metadata"]["ownerReferences"] = owned_by("ReplicaSet", "web-5d9");
    running["metadata"]["labels"]["pod-template-hash"] = "5d9".into();
    let mut dump = [workload("Deployment", json!({"replicas": 2})), replica_set, running];
    assert_eq!(names(&read(&dump)), ["one", "web-0"]);
    dump.reverse();
    assert_eq!(names(&read(&dump)), ["one", "web-0"]);
}

#[test]
fn a_job_gives_pods_only_for_the_work_that_is_left() {
    let ended = |kind, status| json!({"conditions": [{"type": kind, "status": status}]});
    for (completions, status, count) in [
        (json!(5), ended("Complete", "True"), 0),
        (json!(5), ended("Failed", "True"), 0),
        (json!(5), ended("Failed", "False"), 3),
        (json!(5), json!({"succeeded": 4}), 1),
        (json!(null), json!({"succeeded": 1}), 0),
    ] {
        let mut job = workload("Job", json!({"parallelism": 3, "completions": completions}));
        job["status"] = status;
        assert_eq!(read(std::slice::from_ref(&job)).pods.len(), count, "{job}");
    }
}

#[test]
fn a_cron_jobs_running_pods_stand_for_it_in_either_order() {
    let cron_job = workload("CronJob", json!({"jobTemplate": workload("Job", json!({}))}));
    let mut running = pod_object(json!({"nodeName": "n"}), Value::Null);
    running["metadata"]["ownerReferences"] =
        json!([{"kind": "Job", "name": "web-29460000", "controller": true}]);
    let mut dump = [cron_job, running];
    assert_eq!(names(&read(&dump)), ["one"]);
    dump.reverse();
    assert_eq!(names(&read(&dump)), ["one"]);
}

#[test]
fn a_claim_template_makes_claims_but_never_replaces_a_bound_one() {
    let bound = json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "data-web-0"}, "spec": {"volumeName": "pv"}});
    let templates = json!([{"metadata": {"name": "data"}, "spec": {"storageClassName": "gp3"}}]);
    let state =
        read(&[bound, workload("StatefulSet", json!({"replicas": 2, "volumeClaimTemplates": templates}))]);
    let claim_of = |name| {
        let pod = &state.pods[&ObjectKey::new("default", name)];
        &state.claims[&ObjectKey::new("default", pod.claims[0].clone())]
    };
    assert_eq!(claim_of("web-0").volume, Some("pv".into()));
    assert_eq!((&claim_of("web-1").volume, &claim_of("web-1").storage_class), (&None, &Some("gp3".into())));
}

#[test]
fn an_older_ebs_volume_keeps_its_zone_and_driver() {
    let metadata = json!({"name": "pv", "labels": {"failure-domain.beta.kubernetes.io/zone": "eu-south-1b"}});
    let state = read(&[
        json!({"kind": "PersistentVolume", "metadata": metadata, "spec": {"awsElasticBlockStore": {}}}),
    ]);
    let volume = &state.volumes["pv"];
    assert_eq!(volume.driver, Some("ebs.csi.aws.com".into()));
    let allows = |zone| volume.node_affinity[0].matches(&labelled(&[(labels::ZONE, zone)]));
    assert_eq!((allows("eu-south-1a"), allows("eu-south-1b")), (false, true));
}

#[test]
fn a_daemon_set_tolerates_a_cordon_as_its_controller_arranges() {
    let daemon_set = read(&[workload("DaemonSet", json!({}))]).daemon_sets.pop_first().unwrap().1;
    assert_eq!(daemon_set.spec.owner, PodOwner::DaemonSet);
    assert!(!Taint::no_schedule("node.kubernetes.io/unschedulable").repels(&daemon_set.spec.tolerations));
    assert!(Taint::no_schedule("dedicated").repels(&daemon_set.spec.tolerations));
}

#[test]
fn only_an_ec2_provider_id_links_a_node_to_an_instance() {
    for (provider, instance) in [
        ("aws:///eu-south-1a/i-0abc", Some("i-0abc")),
        ("aws:///eu-south-1a/9f3/fargate-ip-10-0-0-1", None),
        ("", None),
    ] {
        let status = json!({"capacity": {"cpu": 4}});
        let state = read(&[
            json!({"kind": "Node", "metadata": {"name": "n"}, "spec": {"providerID": provider}, "status": status}),
        ]);
        let node = &state.nodes["n"];
        assert_eq!(
            (&node.instance, node.ready, node.allocatable.cpu_millis),
            (&instance.map(Into::into), true, 4000)
        );
    }
}

#[test]
fn a_field_left_empty_is_absent() {
    let pod = pod(
        json!({"nodeSelector": null, "tolerations": null, "containers": [{"resources": {"requests": null}}]}),
    );
    assert_eq!(pod.spec.requests, Resources { pods: 1, ..Resources::default() });
}

#[test]
fn a_mistake_is_named_with_its_field_and_its_fix() {
    let with = |spec| workload("Deployment", json!({"template": template(spec)}));
    for (object, words) in [
        (
            with(json!({"containers": [asking("2 cores")]})),
            ["spec.template.spec.containers[0].resources.requests", "like 2, 500m"],
        ),
        (with(json!({"nodeSelector": {"size": 4}})), ["nodeSelector.size", "put it in quotes"]),
        (with(json!({"tolerations": [{"effect": "Never"}]})), ["`Never`", "NoSchedule"]),
        (with(json!({"containers": []})), ["no containers", "indentation"]),
        (workload("Deployment", json!({"replicas": -1})), ["spec.replicas", "-1"]),
        (workload("Deployment", json!({"replicas": 2_000_000_000})), ["150000 pods", "lower the count"]),
        (json!({"kind": "Pod"}), ["no name", "metadata.name"]),
    ] {
        let error = try_read(&[object]).unwrap_err();
        assert!(words.iter().all(|word| error.contains(word)), "{error}");
    }
}
