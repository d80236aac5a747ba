//! Every count in a file has a limit, and the refusal states it.

use spotlevel_config::{Settings, parse_strict};

use super::{assert_has, error_of, group, node_pool, parsed, text_of};

#[test]
fn a_count_past_its_limit_is_refused_with_the_limit() {
    let class = |more| format!("{}  {more}", text_of("node-class.yaml"));
    for (text, field, most) in [
        (group("minSize: 4000000000"), "minSize", "20000"),
        (group("desiredCapacity: 99999999999999999999999"), "desiredCapacity", "20000"),
        (group("maxSize: 4000000000"), "maxSize", "2000000000"),
        (group("minSize: 15000}, {name: h, minSize: 15000"), "least sizes", "20000"),
        (group("maxPodsPerNode: 100001"), "maxPodsPerNode", "100000"),
        (group("volumeSize: 65537"), "volumeSize", "65536"),
        (group("volumeIOPS: 4000000000"), "volumeIOPS", "2000000000"),
        (node_pool("", "replicas: 20001"), "replicas", "20000"),
        (node_pool("", "limits: {nodes: 4G}"), "nodes", "2000000000"),
        (node_pool("", "disruption: {budgets: [{nodes: 4000000000}]}"), "nodes", "2000000000"),
        (node_pool("{key: a, operator: Exists, minValues: 101}", ""), "minValues", "100"),
        (class("kubelet: {podsPerCore: 100001}"), "podsPerCore", "100000"),
        (class("metadataOptions: {httpPutResponseHopLimit: 65}"), "HopLimit", "64"),
        (class("blockDeviceMappings: [{deviceName: a, ebs: {volumeSize: 65Ti}}]"), "volumeSize", "65536"),
    ] {
        assert_has(error_of(&text), &[field, most]);
        assert_has(include_str!("../../../docs/pool-files.md").replace(',', ""), &[&format!("| {most} ")]);
    }
    assert_eq!(parsed(&group("minSize: 20000, maxSize: 999999999")).pools[0].min_nodes, 20_000);
    let error = parse_strict::<Settings>("in", "metrics: {maxOfferings: 4000000000}").unwrap_err();
    assert_has(error.to_string(), &["metrics.maxOfferings", "the most is 2000000000"]);
}
