//! What cannot be read ends the command with exit code 2 and one message: file, line, cause and fix.

use super::{Folder, assert_has, node_pool, text_of};
use crate::support::process::{finish, spotlevel};

#[track_caller]
fn refused(content: impl AsRef<[u8]>, parts: &[&str]) {
    let run = finish(Folder::new().command_on("check", content).args(["--region", "us-east-2"]));
    assert_eq!((run.code, run.stdout.as_str()), (Some(2), ""), "{}", run.stderr);
    let errors: Vec<_> = run.stderr.lines().filter(|line| !line.starts_with("warning: ")).collect();
    assert_eq!(errors.len(), 1, "{}", run.stderr);
    assert_has(errors[0], parts);
}

#[test]
fn a_flattened_paste_is_told_of_its_lost_indentation_and_separator() {
    refused(text_of("flattened-paste.yaml"), &["in.yaml:5:", "indent `name`", "`---`"]);
    let first_pool: Vec<_> = text_of("flattened-paste.yaml").lines().take(44).map(str::to_owned).collect();
    refused(first_pool.join("\n"), &["in.yaml:5:", "indentation was lost"]);
    refused(node_pool("", "").repeat(2), &["in.yaml:10:", "second object", "`---`"]);
}

#[test]
fn an_unrendered_helm_template_is_recognised_wherever_it_stands() {
    let fix = "helm template";
    refused(node_pool("", "weight: {{ .Values.weight }}"), &["in.yaml:9:", fix]);
    refused(node_pool("", "weight: \"{{ .Values.weight }}\""), &["in.yaml:9:", fix]);
    refused(node_pool("", "limits:\n    {{- toYaml .Values.limits | nindent 4 }}"), &["in.yaml:10:", fix]);
    refused(
        format!("{{{{- if .Values.enabled }}}}\n{}{{{{- end }}}}\n", node_pool("", "")),
        &["in.yaml:1:", fix],
    );
}

#[test]
fn an_unset_variable_is_named() {
    refused(
        node_pool("", "weight: ${WEIGHT}"),
        &["in.yaml:9: spec.weight", "WEIGHT is not set", "export it"],
    );
    refused(text_of("arm64-160.yaml").replace("160", "${COUNT}"), &["in.yaml:6:", "COUNT is not set"]);
}

#[test]
fn a_pool_that_matches_no_type_is_told_which_requirement_emptied_it() {
    let arm = "{key: kubernetes.io/arch, operator: In, values: [arm64]}";
    let with = |key: &str, value: &str| {
        node_pool(&format!("{arm},\n        {{key: {key}, operator: In, values: [{value}]}}"), "")
    };
    refused(
        with("karpenter.k8s.aws/instance-family", "m5"),
        &["in.yaml:9:", "instance-family In [m5]", "earlier requirements"],
    );
    refused(with("node.kubernetes.io/instance-type", "m6g.lagre"), &["in.yaml:9:", "`m6g.large`"]);
    refused(with("karpenter.k8s.aws/instance-famly", "m6g"), &["`karpenter.k8s.aws/instance-family`"]);
    refused(with("karpenter.k8s.aws/instance-hypervisor", "Nitro"), &["the values there are nitro, xen"]);
    refused(with("topology.kubernetes.io/zone", "eu-west-1a"), &["in.yaml:9:", "has no zone", "us-east-2a"]);
    refused(with("karpenter.sh/capacity-type", "Spot"), &["in.yaml:9:", "neither spot nor on-demand"]);
    refused(node_pool(&arm.replace('}', ", minValues: 2}"), ""), &["in.yaml:8:", "lower minValues"]);
}

#[test]
fn a_bad_value_is_named_by_its_path() {
    refused(node_pool("", "weight: high"), &["in.yaml:9: spec.weight", "whole number", "`high`"]);
    refused(node_pool("", "limits: {memory: 10GB}"), &["spec.limits.memory", "4Gi"]);
    refused(node_pool("", "limits: [cpu]"), &["spec.limits", "found a list"]);
    refused(node_pool("", "disruption: never"), &["in.yaml:9: spec.disruption", "keys and values"]);
    refused(
        node_pool("", "disruption: {budgets: [{nodes: 1, schedule: '@daily'}]}"),
        &["budgets[0]", "give both"],
    );
    refused(node_pool("{key: a, operator: in, values: [b]}", ""), &["in.yaml:8:", "not an operator"]);
    refused(
        node_pool("{key: a, operator: In, values: ['b --max-pods=1']}", ""),
        &["not a valid label value"],
    );
    refused(text_of("arm64-160.yaml").replace("1Gi", "1GB"), &["in.yaml:2:", "1GB"]);
}

#[test]
fn bad_syntax_is_placed_on_its_line() {
    refused(node_pool("", "weight: 1\n  weight: 2"), &["in.yaml:10:", "`weight` is given twice"]);
    refused(node_pool("", "limits:\n\tcpu: 1"), &["in.yaml:10:", "spaces, not tabs"]);
    refused(node_pool("", "weight:\u{A0}1\n  replicas: 1"), &["line 9 has a no-break space"]);
    refused(format!("```yaml\n{}```\n", node_pool("", "")), &["in.yaml:1:", "code fence"]);
    refused(b"a: b\nc: \xff\xfe", &["in.yaml:2:", "UTF-8"]);
}

#[test]
fn a_slip_in_a_pools_heading_does_not_make_it_vanish() {
    refused(node_pool("", "").replace("NodePool", "Nodepool"), &["in.yaml:1:", "`Nodepool` is not a kind"]);
    refused(
        node_pool("", "").replace("karpenter.sh/v1", "karpenter.io/v1"),
        &["not the apiVersion of NodePool"],
    );
    refused(node_pool("", "").replace("kind: NodePool\n", ""), &["kind is missing"]);
    refused(node_pool("", "").replace("NodePool", "Provisioner"), &["convert it"]);
}

#[test]
fn two_pools_of_one_name_are_both_pointed_at() {
    refused(format!("{0}---\n{0}", node_pool("", "")), &["in.yaml:11:", "in.yaml:1 too"]);
}

#[test]
fn files_past_a_limit_are_refused() {
    refused("- ".repeat(100_000), &["more than 64 levels"]);
    refused("[".repeat(100_000), &["in.yaml:1:"]);
    let laughs: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    refused(format!("a0: &a0 x\n{laughs}"), &["aliases expand to more than 16 MiB"]);
    let tower: String = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    refused(format!("a0: &a0 x\n{tower}"), &["more than 64 levels"]);

    let folder = Folder::new();
    std::fs::File::create(folder.path("big.yaml")).unwrap().set_len(65 << 20).unwrap();
    let run = finish(spotlevel().args(["check", "-f"]).arg(folder.path("big.yaml")));
    assert_eq!(run.code, Some(2));
    assert_has(run.stderr, &["larger than 64 MiB"]);
}

#[test]
fn files_with_no_pool_or_no_existence_are_refused() {
    refused("", &["define no pool"]);
    let run = finish(spotlevel().args(["plan", "-f", "/nonexistent/pools.yaml"]));
    assert_eq!(run.code, Some(2));
    assert_has(run.stderr, &["/nonexistent/pools.yaml: cannot be read"]);
}
