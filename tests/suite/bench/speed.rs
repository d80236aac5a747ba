//! Which pods make the planner pay for a faster core.

use std::fs;

use crate::support::process::{finish, input, spotlevel};

const POOL: &str = "
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: main, annotations: {ANNOTATIONS}}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c6a.xlarge, c7a.xlarge]}
";

fn deployment(name: &str, replicas: u32, annotations: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}}}\nspec:\n  replicas: {replicas}\n  template:
    metadata: {{annotations: {{{annotations}}}}}
    spec: {{{spec} containers: [{{name: c, resources: {{requests: {{cpu: 3}}}}}}]}}\n"
    )
}

fn autoscaled(version: &str, fields: &str, status: &str) -> String {
    format!(
        "{}---\napiVersion: autoscaling/{version}\nkind: HorizontalPodAutoscaler\nmetadata: {{name: scaler}}
spec: {{scaleTargetRef: {{kind: Deployment, name: web}}, maxReplicas: 9, {fields}}}\nstatus: {{{status}}}\n",
        deployment("web", 1, "", "")
    )
}

/// The first node's type and reason, where c7a is dearer than c6a and twice as fast.
fn planned(pool_annotations: &str, workloads: &str) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    let config = format!(
        "region: us-east-2\npools: [pool.yaml, {:?}]\nhardware: {{results: [speed.csv]}}",
        input("node-class.yaml")
    );
    for (name, text) in [
        ("c.yaml", config.as_str()),
        ("pool.yaml", &POOL.replace("ANNOTATIONS", pool_annotations)),
        ("speed.csv", "type,score\nc6a.xlarge,100\nc7a.xlarge,200"),
        ("workloads.yaml", workloads),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let arguments = "plan -c c.yaml -f workloads.yaml -o json".split(' ');
    let plan = finish(spotlevel().current_dir(folder.path()).args(arguments)).json();
    (plan["nodes"][0]["instanceType"].as_str().unwrap().to_owned(), plan["nodes"][0]["reason"].to_string())
}

#[test]
fn speed_is_bought_only_for_pods_that_follow_their_load_or_a_pool_that_asks() {
    let metrics = |names: &[&str]| {
        let metrics = names.iter().map(|name| format!("{{type: Resource, resource: {{name: {name}}}}}"));
        format!("metrics: [{}]", metrics.collect::<Vec<_>>().join(", "))
    };
    let (fixed, on_cpu) = (deployment("web", 1, "", ""), autoscaled("v2", &metrics(&["cpu"]), ""));
    let cases = [
        ("", fixed.clone(), false),
        ("spotlevel/fast-cores: 'true'", fixed.clone(), true),
        ("", deployment("web", 1, "spotlevel/follows-load: 'true'", ""), true),
        ("", on_cpu.clone(), true),
        ("", autoscaled("v1", "targetCPUUtilizationPercentage: 70", ""), true),
        ("", autoscaled("v2", &metrics(&["cpu", "memory"]), ""), false),
        ("", autoscaled("v2", "minReplicas: 2", "desiredReplicas: 2"), false),
        ("", format!("{on_cpu}{}", deployment("batch", 9, "", "")), false),
        ("", format!("{on_cpu}{}", deployment("batch", 9, "", "nodeSelector: {team: other},")), true),
    ];
    for (pool, workloads, is_fast) in cases {
        let (chosen, reason) = planned(pool, &workloads);
        assert_eq!(chosen, if is_fast { "c7a.xlarge" } else { "c6a.xlarge" }, "{pool} {workloads} {reason}");
    }
    assert!(planned("", &fixed).1.contains("speed not counted"));
}
