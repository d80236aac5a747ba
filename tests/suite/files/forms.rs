//! The same pools, kept in the many ways that people keep them.

use std::fs::File;

use serde_json::json;
use spotlevel_config::{parse_strict, read_inputs};
use spotlevel_core::model::{ClusterState, GIB};

use super::{Folder, assert_has, column, node_pool, parsed, text_of};
use crate::support::process::{finish, input, spotlevel};

#[test]
fn line_endings_marks_indentation_and_json_change_nothing() {
    let plain = text_of("every-karpenter-field.yaml").replace("0042", "a42");
    let objects: Vec<serde_json::Value> = plain
        .replace("${", "$[")
        .split("---\n")
        .map(|document| parse_strict("in", document).unwrap())
        .collect();
    let json = |value| serde_json::to_string_pretty(&value).unwrap().replace("$[", "${");
    let forms = [
        plain.replace('\n', "\r\n"),
        format!("\u{FEFF}{plain}"),
        plain.lines().map(|line| format!("    {line}\n")).collect(),
        format!("---\n# nothing\n---\n{plain}...\n---\n"),
        json(json!({"apiVersion": "v1", "kind": "List", "items": objects})),
        json(json!(objects)).replace("\n  ", "\n\t"),
    ];
    let expected = parsed(&plain).pools;
    for form in forms {
        let inputs = parsed(&form);
        assert_eq!((&inputs.pools, inputs.warnings.len()), (&expected, 0), "{form}");
    }
}

#[test]
fn what_kubectl_adds_to_an_object_draws_no_warning() {
    let metadata = "metadata: {name: p, uid: x, generation: 2, resourceVersion: '9', creationTimestamp: null, \
                    annotations: {kubectl.kubernetes.io/last-applied-configuration: '${UNSET_X} {{ .y }}'}}\n\
                    status: {resources: {cpu: 4}}";
    assert_eq!(parsed(&node_pool("", "").replace("metadata: {name: p}", metadata)).warnings, [""; 0]);
}

#[test]
fn anchors_and_merge_keys_are_followed() {
    let text = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nnodeGroups:\n\
                - &base {name: a, instanceType: m5.large, maxSize: 4}\n- {name: b, <<: *base}\n";
    let pools = parsed(text).pools;
    assert_eq!((pools[1].name.as_str(), pools[1].max_nodes), ("b", Some(4)));
}

#[test]
fn a_folder_may_hold_other_kinds_and_a_class_apart_from_its_pools() {
    let folder = Folder::new();
    let pools = folder.write("a/pools.yml", text_of("two-zone-pools.yaml"));
    folder.write("z/class.yaml", text_of("node-class.yaml"));
    folder.write("z/class-again.yaml", text_of("node-class.yaml"));
    folder.write("web.yaml", text_of("arm64-160.yaml"));
    folder.write("map.yaml", "apiVersion: v1\nkind: ConfigMap\ndata: {script: '${UNSET_X} {{ .y }}'}");
    folder.write("values.yaml", "replicas: 2");
    folder.write("README.md", "{{ not yaml");
    folder.write(".git/broken.yaml", "{{ not yaml");
    let inputs = read_inputs(&[folder.path(""), pools]).unwrap();
    assert_eq!((inputs.pools.len(), inputs.objects.len()), (2, 160));
    assert!(inputs.pools.iter().all(|pool| pool.class.is_some()));
    assert_has(inputs.warnings.join("\n"), &["not used here: ConfigMap", "values.yaml:1: skipped"]);
}

#[test]
fn standard_input_is_read_for_a_dash() {
    let stdin = File::open(input("two-zone-pools.yaml")).unwrap();
    let report = finish(spotlevel().args(["check", "-f", "-", "-o", "json"]).stdin(stdin)).json();
    assert_eq!(column(&report["pools"], "name"), ["standard-az-a", "standard-az-b"]);
}

#[test]
fn variables_are_filled_in_as_values_and_never_as_syntax() {
    let pool = node_pool(
        "{key: topology.kubernetes.io/zone, operator: In, values: [${REGION}a, ${OTHER:-us-east-2b}]}",
        "weight: ${WEIGHT} # ${UNSET}",
    )
    .replace("{name: p}", "{name: p, annotations: {spotlevel/balance-group: ${GROUP}}}");
    let variables = [("REGION", "us-east-2"), ("WEIGHT", "7"), ("GROUP", "a: [b\n#")];
    let report = finish(Folder::new().command_on("check", pool).args(["-o", "json"]).envs(variables)).json();
    let pool = &report["pools"][0];
    assert_eq!(pool["zones"], json!(["us-east-2a", "us-east-2b"]));
    assert_eq!((&pool["priority"], &pool["balanceGroup"]), (&json!(7), &json!("a: [b\n#")));
}

#[test]
fn a_workloads_numbers_may_be_quoted_or_not_and_its_scripts_keep_their_variables() {
    let text = text_of("arm64-160.yaml").replace("replicas: 160", "replicas: \"3\"").replace(
        "{cpu: \"1\", memory: 1Gi}",
        "{cpu: 0.5, memory: 1073741824}\n          args: ['${UNSET_X}']",
    );
    let cluster: ClusterState = parsed(&text).objects.into_iter().collect();
    let requests = &cluster.pods.values().next().unwrap().spec.requests;
    assert_eq!((cluster.pods.len(), requests.cpu_millis, requests.memory_bytes), (3, 500, GIB));
}
