//! Whole files, from their text to a checked plan.

use std::sync::Arc;

use itertools::Itertools;
use spotlevel_config::parse_inputs;
use spotlevel_core::{catalogue::embedded_market, model::*, plan::*};

use crate::support::process::input;

fn case(name: &str) -> String {
    std::fs::read_to_string(input(&format!("cases/{name}.yaml"))).unwrap()
}

#[track_caller]
fn read(text: &str) -> (Snapshot, Vec<String>) {
    let inputs = parse_inputs("in.yaml", text).unwrap();
    let snapshot = Snapshot {
        cluster: Arc::new(inputs.objects.into_iter().collect()),
        pools: inputs.pools,
        market: Arc::new(embedded_market(&"us-west-2".into()).unwrap()),
        ..Snapshot::default()
    };
    (snapshot, inputs.warnings)
}

#[track_caller]
fn checked(snapshot: &Snapshot) -> Plan {
    let plan = plan(snapshot);
    assert_eq!(check(snapshot, &plan), [""; 0]);
    plan
}

/// The nodes for a file that draws no warning, and whose pods all get a place.
#[track_caller]
fn nodes(text: &str) -> Vec<PlannedNode> {
    let (snapshot, warnings) = read(text);
    let plan = checked(&snapshot);
    assert_eq!((warnings, plan.waiting), (Vec::new(), Vec::new()));
    assert_ne!(plan.nodes, []);
    plan.nodes
}

/// The class of a file whose user data is `user_data`, with `more` in its spec.
fn class_with(family: &str, user_data: &str, more: &str) -> (Arc<NodeClass>, Vec<String>) {
    let spec = format!(
        "amiFamily: {family}\n  userData: {}\n  {more}\n  amiSelectorTerms:\n  - {{id: ami-1}}",
        serde_json::json!(user_data)
    );
    let (snapshot, warnings) =
        read(&case("efa").replace("amiSelectorTerms:\n  - {alias: al2023@latest}", &spec));
    (snapshot.pools[0].class.clone().unwrap(), warnings)
}

fn workload(kind: &str, name: &str, spec: &str, pod_spec: &str) -> String {
    let group = if kind == "Job" { "batch" } else { "apps" };
    format!(
        "---\n{{apiVersion: {group}/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {{{spec} template: \
         {{metadata: {{labels: {{app: web}}}}, spec: {{{pod_spec} containers: [{{name: c}}]}}}}}}}}\n"
    )
}

#[test]
fn each_pod_gets_the_type_that_really_holds_it() {
    for (name, expected) in [
        ("big-mem", "m6i.16xlarge"),
        ("ds-mutated", "m6i.2xlarge"),
        ("live-daemonset-limitrange", "m6g.2xlarge"),
        ("userdata-system-reserved", "m6i.2xlarge"),
    ] {
        assert_eq!(
            nodes(&case(name)).iter().map(|it| it.types[0].as_str()).collect_vec(),
            [expected],
            "{name}"
        );
    }
    assert!(nodes(&case("maxpods-overlay-cni"))[0].vcpus <= 2);
}

#[test]
fn pods_with_extended_resources_get_nodes_that_have_them() {
    assert!(nodes(&case("efa"))[0].custom_labels.contains_key(labels::EFA));
    let catalogue = embedded_market(&"us-west-2".into()).unwrap().catalogue;
    let types = nodes(&case("pod-eni")).into_iter().flat_map(|node| node.types);
    assert!(types.map(|name| &catalogue.types[&name]).all(|it| it.hypervisor.as_deref() == Some("nitro")));
    assert_eq!(nodes(&case("overlay-capacity")).iter().map(|node| node.pods.len()).sum::<usize>(), 2);
}

#[test]
fn overlays_keep_to_their_pools_yield_by_weight_and_set_no_price() {
    let text = case("overlay-capacity");
    let elsewhere = checked(&read(&text.replace("values: [main]", "values: [other]")).0);
    assert_eq!(elsewhere.waiting.iter().map(|it| it.reason).collect_vec(), [WaitReason::MissingResource; 2]);

    let heavier = "---\n{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: a}, spec: \
                   {weight: 5, requirements: [], priceAdjustment: '-10%', capacity: {example.com/fuse: 0}}}";
    let (snapshot, warnings) = read(&format!("{text}{heavier}"));
    assert_eq!(checked(&snapshot).waiting.iter().map(|it| it.pod.name.as_str()).collect_vec(), ["fs-0"]);
    assert!(
        matches!(&warnings[..], [only] if only.contains("spec.priceAdjustment: not honoured")),
        "{warnings:?}"
    );

    let refused = parse_inputs("in.yaml", &text.replace("hugepages-2Mi: 1Gi", "memory: 1Gi")).unwrap_err();
    assert!(refused.to_string().contains("only extended resources"), "{refused}");
}

#[test]
fn the_memory_overhead_can_be_set() {
    let with = |share: &str| {
        let metadata =
            format!("metadata: {{name: default, annotations: {{spotlevel/memory-overhead: '{share}'}}}}");
        case("big-mem").replace("metadata: {name: default}", &metadata)
    };
    assert!(checked(&read(&with("7.5%")).0).waiting[0].message.contains("at most 241028Mi"));
    assert_eq!(nodes(&with("3%").replace("240Gi", "246Gi")).len(), 1);
    assert!(parse_inputs("in.yaml", &with("0.075")).unwrap_err().to_string().contains("like 4.5%"));
}

#[test]
fn limits_and_reservations_in_user_data_count_in_every_form() {
    let node_config = |kubelet: &str| {
        format!("apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet: {kubelet}\n")
    };
    let config = node_config("{config: {maxPods: 20, systemReserved: {cpu: 1}}}");
    let flags = node_config("{flags: ['--max-pods=20', '--system-reserved=cpu=1,memory=1Gi']}");
    let mime = format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: text/x-shellscript\n\n\
         #!/bin/bash\n# --max-pods=3\n--B\nContent-Type: application/node.eks.aws\n\n{config}--B--\n"
    );
    let toml = "[settings.kubernetes]\nmax-pods = 20\n[settings.kubernetes.system-reserved]\ncpu = \"1\"";
    let script =
        "#!/bin/bash\n/etc/eks/bootstrap.sh c --kubelet-extra-args '--max-pods 20 --system-reserved=cpu=1'";
    let it = embedded_market(&"us-west-2".into()).unwrap().catalogue.types["m6i.xlarge"].clone();
    for (family, user_data, more, expected) in [
        ("AL2023", &config[..], "", (20, 2920)),
        ("AL2023", &mime[..], "", (20, 2920)),
        ("AL2023", &config[..], "kubelet: {maxPods: 30}", (30, 2920)),
        ("AL2023", &flags[..], "kubelet: {maxPods: 30}", (20, 2920)),
        ("AL2023", &node_config("{config: {reservedSystemCPUs: '0-1'}}")[..], "", (58, 2000)),
        ("Bottlerocket", toml, "", (20, 2920)),
        ("Custom", &config[..], "kubelet: {maxPods: 30}", (20, 2920)),
        ("Custom", script, "", (20, 2920)),
    ] {
        let (class, warnings) = class_with(family, user_data, more);
        let allocatable = class.allocatable(&it);
        assert_eq!(
            ((allocatable.pods, allocatable.cpu_millis), warnings),
            (expected, Vec::new()),
            "{user_data}"
        );
    }
    let (_, warnings) = class_with("Custom", &script.replace("20", "$PODS"), "");
    assert!(
        matches!(&warnings[..], [only] if only.contains("maxPods in the user data cannot be read")),
        "{warnings:?}"
    );
}

#[test]
fn pods_take_no_address_from_the_nodes_subnet_under_custom_networking() {
    let waiting = |text: &str| {
        let mut snapshot = read(text).0;
        let subnet =
            |zone: &ZoneName| Subnet { id: zone.as_str().into(), zone: zone.clone(), free_addresses: 9 };
        let subnets = snapshot.market.catalogue.zones.keys().take(3).map(subnet).collect();
        let images = vec![Image {
            id: "ami-1".into(),
            arch: Arch::Arm64,
            variant: None,
            root_device: "/dev/xvda".into(),
        }];
        snapshot
            .classes
            .insert("default".into(), Arc::new(ResolvedClass { subnets, images, ..Default::default() }));
        checked(&snapshot).waiting.len()
    };
    let text = case("live-node-subnet-addresses");
    assert_eq!(waiting(&text), 0);
    for (variable, value, expected) in [
        ("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", "true", 0),
        ("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", "false", 76),
        ("ENABLE_IPv6", "true", 0),
        ("ENABLE_PREFIX_DELEGATION", "true", 100),
    ] {
        let container = format!("name: c, env: [{{name: {variable}, value: '{value}'}}]");
        let plugin =
            workload("DaemonSet", "aws-node", "", "hostNetwork: true,").replace("name: c", &container);
        assert_eq!(waiting(&format!("{text}{plugin}")), expected, "{variable}={value}");
    }
}

#[test]
fn a_pod_that_asks_for_on_demand_in_ekss_words_gets_it() {
    assert_eq!(nodes(&case("eks-capacitytype"))[0].capacity_type, CapacityType::OnDemand);
}

#[test]
fn a_pod_that_selects_on_a_misspelt_label_waits_and_is_told_the_key() {
    let selecting = "nodeSelector: {karpenter.sh/capacity_type: on-demand}";
    let plan = checked(&read(&case("volcano").replace("schedulerName: batch-scheduler", selecting)).0);
    assert_eq!((plan.nodes.len(), plan.waiting[0].reason), (0, WaitReason::NoMatchingPool));
    assert!(plan.waiting[0].message.contains("karpenter.sh/capacity_type"));
}

#[test]
fn the_pods_of_another_scheduler_get_a_node_unless_they_are_fargates() {
    assert_eq!(nodes(&case("volcano")).iter().map(|node| node.pods.len()).sum::<usize>(), 2);
    assert_eq!(checked(&read(&case("volcano").replace("batch-scheduler", "fargate-scheduler")).0).nodes, []);
}

#[test]
fn priority_classes_count_wherever_they_are_in_the_files() {
    let text = case("priorityclass-limit");
    let reversed = text.split("---\n").collect_vec().into_iter().rev().join("---\n");
    let built_in = text.replace("priorityClassName: high", "priorityClassName: system-cluster-critical");
    let by_default = text
        .replace("value: 1000", "value: 1000\nglobalDefault: true")
        .replace("ClassName: high", "ClassName: low")
        + "---\n{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 5}";
    for (text, first) in
        [(text, "z-high-0"), (reversed, "z-high-0"), (built_in, "z-high-0"), (by_default, "a-low-0")]
    {
        let (snapshot, warnings) = read(&text);
        assert_eq!(
            (&checked(&snapshot).nodes[0].pods[..], warnings.len()),
            (&[ObjectKey::new("default", first)][..], 0)
        );
    }
}

#[test]
fn a_runtime_class_adds_its_overhead_and_selector() {
    let class = "---\n{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: kata}, handler: kata, \
                 overhead: {podFixed: {cpu: 250m}}, scheduling: {nodeSelector: {runtime: kata}}}";
    let cluster = read(&(workload("Deployment", "web", "", "runtimeClassName: kata,") + class)).0.cluster;
    let spec = &cluster.pods[&ObjectKey::new("default", "web-0")].spec;
    assert_eq!(
        (spec.requests.cpu_millis, &spec.node_selector.0[..]),
        (250, &[Requirement::one_of("runtime", ["kata"])][..])
    );
}

#[test]
fn replicas_get_the_labels_that_their_controllers_give() {
    let real = "---\n{apiVersion: v1, kind: Pod, metadata: {name: old-abc-x, labels: {app: web, pod-template-hash: abc}, \
                ownerReferences: [{kind: ReplicaSet, name: old-abc, controller: true}]}, spec: {containers: [{name: c}]}}";
    let text = [
        workload("Deployment", "old", "replicas: 2,", ""),
        workload("Deployment", "one", "replicas: 2,", ""),
        workload("Deployment", "two", "", ""),
        workload("StatefulSet", "db", "replicas: 2,", ""),
        workload("Job", "run", "parallelism: 2, completionMode: Indexed,", ""),
        real.to_owned(),
    ];
    let cluster = read(&text.concat()).0.cluster;
    let label = |pod: &str, key: &str| cluster.pods[&ObjectKey::new("default", pod)].labels[key].clone();
    let [old, one, twin, two] =
        ["old-0", "one-0", "one-1", "two-0"].map(|pod| label(pod, "pod-template-hash"));
    assert!(old == "abc" && one == twin && one != two);
    assert_eq!(label("db-1", "statefulset.kubernetes.io/pod-name"), "db-1");
    assert_eq!(label("db-1", "apps.kubernetes.io/pod-index"), "1");
    assert_eq!(label("run-1", "batch.kubernetes.io/job-completion-index"), "1");
    assert_eq!(label("run-1", "job-name"), "run");
}
