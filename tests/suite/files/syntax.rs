//! What kubectl reads, loads.

use serde_json::{Value, json};
use spotlevel_config::{parse_strict, read_inputs};
use spotlevel_core::model::ClusterState;

use super::{Folder, assert_has, error_of, node_pool, parsed, text_of};

#[test]
fn lists_and_quotes_may_wrap_at_any_indentation() {
    let pool = &parsed(&text_of("cases/yaml-closing-bracket.yaml")).pools[0];
    assert_eq!(pool.requirements[0].to_string(), "karpenter.k8s.aws/instance-family In [c6i, m6i]");
    for (text, value) in [
        ("a:\n  b: [\n  c,\n  d\n  ]", json!(["c", "d"])),
        ("a:\n  b: \"c\n  d\"", json!("c d")),
        ("a:\n  b: [c]# note", json!(["c"])),
        ("a:\n  b: 'c'# note", json!("c")),
        ("a:\n  b:\tc\t# note", json!("c")),
        ("a:\n  b: |\n    c", json!("c\n")),
        ("%YAML 1.1\n--- # note\na:\n  b: yes", json!(true)),
        ("a:\n  b: !!str 1", json!("1")),
        ("a:\n  b: c\n  b: c", json!("c")),
    ] {
        assert_eq!(parse_strict::<Value>("in", text).unwrap()["a"]["b"], value, "{text}");
    }
}

#[test]
fn json_may_hold_any_escape_and_objects_that_follow_one_another() {
    let pool = |name: &str, weight: &str| {
        format!(
            r#"{{"apiVersion": "karpenter.sh\/v1", "kind"
            : "NodePool", "metadata": {{"name": "{name}"}}, "spec": {{
            "weight": {weight}, "template": {{"spec": {{}}, "metadata": {{"annotations": {{"a": "\ud83d\ude00"}}}}}}}}}}"#
        )
    };
    let pools = parsed(&format!("\t{}\n{}", pool("a", "1"), pool("b", "2"))).pools;
    assert_eq!((pools[1].priority, pools[1].annotations["a"].as_str()), (2, "\u{1F600}"));
    assert_has(error_of(&format!("{}\n{}", pool("a", "1"), pool("b", "true"))), &["in.yaml:6: spec.weight"]);
    assert_has(error_of(&("[".repeat(100_000) + &"]".repeat(100_000))), &["more than 64 levels"]);
}

#[test]
fn the_last_of_a_workloads_repeated_keys_wins() {
    let text = text_of("arm64-160.yaml").replace("replicas: 160", "replicas: 160\n  replicas: 2");
    assert_eq!(parsed(&text).objects.into_iter().collect::<ClusterState>().pods.len(), 2);
}

#[test]
fn utf_16_is_read_by_its_mark() {
    let text = format!("\u{FEFF}{}", node_pool("", "weight: 7"));
    let folder = Folder::new();
    let file = folder.write("in.yaml", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    assert_eq!(read_inputs(&[file]).unwrap().pools[0].priority, 7);
}

#[test]
fn what_no_parser_reads_is_placed_on_its_line() {
    assert_has(error_of("a: b\nc: [!d, e]"), &["in.yaml:2:", "in quotes"]);
    assert_has(error_of("a: b\nc: *d"), &["in.yaml:2:", "`&d`"]);
    assert_has(error_of("a: b\nc: \u{1B}[0m"), &["in.yaml:2:", "control characters"]);
    assert_has(error_of("a: b\nc: 'd\ne: f\ng: h\n"), &["in.yaml:2:", "quotes"]);
}
