//! No field is dropped in silence: it is honoured, it stops its pool's launches, or it is harmless and named.

use itertools::Itertools;
use serde_json::{Value, json};
use spotlevel_config::{
    Inputs, load, parse_strict,
    unhonoured::{Object, UNHONOURED, Unhonoured, Verdict},
};
use spotlevel_core::launch::refusal;

use super::{Folder, assert_has, error_of, group, node_pool, parsed, text_of};
use crate::support::process::{finish, spotlevel};

fn with_class(pool: &str, more: &str) -> String {
    format!("{pool}---\n{}  {more}\n", text_of("node-class.yaml"))
}

fn manual_row(Unhonoured { object, paths, when, verdict, note }: &Unhonoured) -> String {
    let object = match object {
        Object::NodePool => "NodePool",
        Object::NodeClass => "EC2NodeClass",
        Object::NodeGroup => "Node group",
        Object::ClusterConfig => "ClusterConfig",
        Object::Any => "Any",
    };
    let fields = format!("`{}` {when}", paths.join("`, `"));
    format!("| {object} | {} | {verdict:?} | {note} |\n", fields.trim_end())
}

#[test]
fn the_manual_prints_the_table_of_fields() {
    let manual = include_str!("../../../docs/pool-files.md");
    let table = format!("|---|---|---|---|\n{}\n", UNHONOURED.iter().map(manual_row).join(""));
    assert!(manual.contains(&table), "docs/pool-files.md should hold:\n{table}");
}

#[test]
fn each_field_that_is_never_honoured_has_the_effect_that_the_table_gives() {
    for row in UNHONOURED.iter().filter(|row| row.when.is_empty()) {
        for path in row.paths {
            let disk = "blockDeviceMappings: [{deviceName: /dev/xvda}]";
            let text = with_class(&group("instanceType: m5.large, maxSize: 2"), disk);
            let mut objects: Value =
                text.split("---\n").map(|it| parse_strict::<Value>("in", it).unwrap()).collect();
            let start = match row.object {
                Object::ClusterConfig => &mut objects[0],
                Object::NodeGroup => &mut objects[0]["nodeGroups"][0],
                _ => &mut objects[1],
            };
            let field = path.split('.').fold(start, |at, step| match step.strip_suffix("[]") {
                Some(list) => &mut at[list][0],
                None => &mut at[step],
            });
            *field = json!(["x"]);
            let inputs = parsed(&objects.to_string());
            let written = path.replace("[]", "[0]");
            assert_eq!(inputs.warnings.len(), 1, "{:?}", inputs.warnings);
            assert_has(&inputs.warnings[0], &[&written, row.note]);
            let named = refusal(&inputs.pools[0]).map(|it| it.contains(&written));
            assert_eq!(named, (row.verdict == Verdict::Refused).then_some(true), "{path}");
        }
    }
}

#[test]
fn each_value_that_is_not_honoured_has_the_effect_that_the_table_gives() {
    let pool = |from: &str, to: &str| with_class(&node_pool("", "").replace(from, to), "");
    let requiring = |requirement| with_class(&node_pool(requirement, ""), "");
    let class = |more| with_class(&node_pool("", ""), more);
    let of_group = |fields| with_class(&group(fields), "");
    let annotated = |key: &str| pool("{name: p}", &format!("{{name: p, annotations: {{{key}: x}}}}"));
    let mut examples = vec![
        pool("      requirements", "      kubelet: {maxPods: 7}\n      requirements"),
        annotated("compatibility.karpenter.sh/v1beta1-kubelet-conversion"),
        pool("{name: default}", "{name: default, kind: NodeClass}"),
        requiring("{key: karpenter.sh/capacity-type, operator: In, values: [reserved, spot]}"),
        requiring("{key: a, operator: Exists, values: [b]}"),
        requiring("{key: topology.kubernetes.io/zone, operator: Exists, minValues: 2}"),
        with_class(&node_pool("", "disruption: {consolidationPolicy: Balanced}"), ""),
        class("amiFamily: Custom").replace("al2023@", "al2@"),
        class("userData: kubelet --max-pods=$PODS"),
        of_group("ami: golden"),
        of_group("instancesDistribution: {onDemandPercentageAboveBaseCapacity: 50}"),
        of_group("instancesDistribution: {onDemandPercentageAboveBaseCapacity: 0, maxPrice: 0.02}"),
        of_group("iam: {instanceRolePermissionsBoundary: arn}"),
        of_group("securityGroups: {withShared: false}"),
        of_group("amiFamily: Bottlerocket, preBootstrapCommands: [harden]"),
        of_group("bottlerocket: {enableAdminContainer: true}"),
        of_group("containerRuntime: dockerd"),
        of_group("asgSuspendProcesses: [Terminate]"),
        of_group("iam: {attachPolicy: {Version: '2012-10-17'}}"),
        of_group("minSize: 1, desiredCapacity: 2, maxSize: 3"),
        text_of("cases/kubelet-cel.yaml"),
        class("kubelet: {reservedSystemCPUs: '0'}"),
        class("kubelet: {registerWithTaints: [{key: a, effect: NoSchedule}]}"),
        requiring("{key: karpenter.k8s.aws/instance-colour, operator: NotIn, values: [red]}"),
        requiring("{key: eks.amazonaws.com/colour, operator: In, values: [red]}"),
        class("tags: {'aws:x': y}"),
        annotated("spotlevel/colour"),
        class("") + "---\n{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: o}, spec: {price: '1'}}",
    ]
    .into_iter()
    .map(|text| parsed(&text))
    .collect_vec();
    for row in UNHONOURED.iter().filter(|row| !row.when.is_empty()) {
        let at = examples.iter().position(|inputs| inputs.warnings.iter().any(|it| it.contains(row.note)));
        let inputs = examples.remove(at.unwrap_or_else(|| panic!("no example draws {row:?}")));
        let named = refusal(&inputs.pools[0]).map(|it| it.contains(row.note));
        assert_eq!(named, (row.verdict == Verdict::Refused).then_some(true), "{row:?}");
    }
    assert_eq!(examples.len(), 0);
}

#[test]
fn a_refused_field_stops_only_its_own_group_and_is_named_by_check_and_plan() {
    let groups = group(
        "instanceType: m6g.large, minSize: 0, maxSize: 99, launchTemplate: {id: lt-1}}, {name: h, minSize: 0",
    );
    let text = with_class(&groups, "");
    assert_eq!(refusal(&parsed(&text).pools[1]), None);
    let (folder, named) = (Folder::new(), "nodeGroups[0].launchTemplate is not honoured");
    assert_has(
        finish(&mut folder.command_on("check", &text)).success().stderr,
        &["pool `g` cannot be", named],
    );

    let workload = format!("{text}---\n{}", text_of("arm64-160.yaml"));
    let plan = finish(folder.command_on("plan", workload).args(["-o", "json"])).json();
    assert_eq!(plan["nodes"], json!([]));
    assert_has(plan["unschedulable"].to_string(), &["pool-blocked", named]);

    let config =
        folder.write("c.yaml", "{pools: [in.yaml], cluster: {name: a}, provisioner: {enabled: true}}");
    assert_eq!(load(&config).unwrap().pools.len(), 2, "a daemon goes on with the other pool");
    let run = finish(spotlevel().args(["check", "-c"]).arg(config));
    assert_eq!(run.code, Some(2));
    assert_has(run.stderr, &["error: pool `g` would launch nothing", named]);
}

#[test]
fn a_key_that_is_one_slip_from_a_known_one_is_an_error() {
    let class = |more| with_class("", more);
    for (text, meant) in [
        (class("blockDeviceMappings: [{deviceName: a, ebs: {encypted: true}}]"), "encrypted"),
        (class("blockDeviceMappings: [{deviceName: a, ebs: {kmsKeyId: k}}]"), "kmsKeyID"),
        (class("placementGroupSelecter: {name: a}"), "placementGroupSelector"),
        (class("kubelet: {maxPod: 5}"), "maxPods"),
        (class("kubelet: {systemReserved: {memroy: 1Gi}}"), "memory"),
        (class("kubelet: {evictionHard: {memory.availble: 1Gi}}"), "memory.available"),
        (node_pool("", "disruption: {budget: [{nodes: 0}]}"), "budgets"),
        (node_pool("", "disruption: {budgets: [], budget: [{nodes: 0}]}"), "budgets"),
        (node_pool("", "wieght: 3"), "weight"),
        (node_pool("", "limits: {cpus: 3}"), "cpu"),
        (node_pool("", "limits: {nvidia.com/gpus: 3}"), "nvidia.com/gpu"),
        (group("volumeEncryptd: true"), "volumeEncrypted"),
        (group("private_networking: true"), "privateNetworking"),
    ] {
        assert_has(error_of(&text), &[&format!("did you mean `{meant}`?")]);
    }
}

#[test]
fn a_key_at_the_wrong_depth_is_an_error() {
    let disk = with_class("", "blockDeviceMappings: [{deviceName: a, encrypted: true}]");
    assert_has(
        error_of(&disk),
        &["encrypted is in the wrong place; move it to spec.blockDeviceMappings[0].ebs"],
    );
    assert_has(error_of(&node_pool("", "budgets: []")), &["in.yaml:9:", "move it to spec.disruption"]);
    assert_has(error_of(&group("maxPrice: 1")), &["move it to nodeGroups[0].instancesDistribution"]);
}

#[test]
fn a_wholly_unknown_key_is_only_a_warning() {
    let inputs = parsed(&with_class(&node_pool("", "colour: red"), ""));
    assert_eq!(inputs.warnings, ["in.yaml:9: spec.colour is not a field that spotlevel knows"]);
    assert_eq!(refusal(&inputs.pools[0]), None);
}

#[test]
fn keys_that_only_look_like_well_known_labels_are_refused_with_the_one_meant() {
    assert_has(
        refusal(&parsed(&text_of("cases/misspelt-label.yaml")).pools[0]).unwrap(),
        &[
            "mean `karpenter.k8s.aws/instance-family`",
            "mean `karpenter.sh/capacity-type`",
            "mean `node.kubernetes.io/instance-type`",
        ],
    );
    for key in [
        "node-role.kubernetes.io/os",
        "node.kubernetes.io/lifecycle",
        "example.com/zone",
        "beta.kubernetes.io/arch",
    ] {
        assert_eq!(parsed(&node_pool(&format!("{{key: {key}, operator: Exists}}"), "")).warnings, [""; 0]);
    }
}

#[test]
fn an_unknown_name_among_known_ones_is_a_warning() {
    let requirements = "{key: topology.kubernetes.io/zone, operator: In, values: [aa-east-2b, us-east-2a]}, \
        {key: topology.k8s.aws/zone-id, operator: NotIn, values: [use2-az9]}, \
        {key: karpenter.sh/capacity-type, operator: In, values: [spot, ondemand]}, \
        {key: karpenter.k8s.aws/instance-family, operator: In, values: [m5, m99], minValues: 2}, \
        {key: node.kubernetes.io/instance-type, operator: NotIn, values: [m5.lrage]}";
    let report =
        finish(Folder::new().command_on("check", node_pool(requirements, "")).args(["-o", "json"])).json();
    assert_eq!(report["pools"][0]["zones"], json!(["us-east-2a"]));
    assert_has(
        report["warnings"].to_string(),
        &["names aa-east-2b", "offer: use2-az9", "offer: ondemand", "offer: m99", "offer: m5.lrage"],
    );
}

fn with_user_data(alias: &str, more: &str) -> Inputs {
    parsed(&with_class(&node_pool("", ""), more).replace("al2023@", alias))
}

#[test]
fn taints_in_user_data_are_refused_in_each_spelling() {
    for (alias, text) in [
        (
            "al2023@",
            "{apiVersion: node.eks.aws/v1alpha1, spec: {kubelet: {config: {registerWithTaints: []}}}}",
        ),
        (
            "al2023@",
            "{apiVersion: node.eks.aws/v1alpha1, spec: {kubelet: {flags: [--register-with-taints=a]}}}",
        ),
        ("bottlerocket@", r#"settings.kubernetes.node-taints.a = ["b:NoSchedule"]"#),
    ] {
        let inputs = with_user_data(alias, &format!("userData: '{text}'"));
        assert_has(refusal(&inputs.pools[0]).unwrap(), &["spec.userData", "move the taints"]);
    }
}

#[test]
fn a_comment_in_user_data_sets_nothing() {
    let inputs = with_user_data("al2023@", r##"userData: "# registerWithTaints\necho hi # maxPods""##);
    assert_eq!(inputs.pools[0].field_refusal(), None);
}

#[test]
fn a_pod_limit_that_a_custom_script_writes_out_is_read() {
    let inputs =
        with_user_data("al2023@", "amiFamily: Custom\n  userData: \"cat <<EOF\\n  maxPods: 10\\nEOF\"");
    let pool = &inputs.pools[0];
    let read = pool.class.as_ref().unwrap().user_data_kubelet.as_ref().unwrap();
    assert_eq!((pool.field_refusal(), read.config.max_pods), (None, Some(10)));
}

#[test]
fn a_limit_that_user_data_works_out_is_taken_from_the_kubelet_settings() {
    let more = "userData: kubelet --max-pods=$PODS\n  kubelet: {maxPods: 20}";
    let inputs = parsed(&with_class(&node_pool("", ""), more));
    assert_eq!((inputs.pools[0].field_refusal(), inputs.warnings), (None, Vec::new()));
}
