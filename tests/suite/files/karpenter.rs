use std::time::Duration;

use spotlevel_config::karpenter_pool;
use spotlevel_core::{
    catalogue::embedded_market,
    launch::refusal,
    model::{Allowance, BudgetReason, Consolidation, GIB, ImageFamily, ImageTerm, NodeIdentity, labels},
};

use super::{assert_has, node_pool, parsed, text_of};

#[test]
fn every_honoured_field_of_a_node_pool_is_read() {
    let inputs = parsed(&text_of("every-karpenter-field.yaml"));
    assert_eq!(inputs.warnings, [""; 0]);
    assert_eq!(inputs.region.unwrap().as_str(), "us-east-2");
    let pool = &inputs.pools[0];
    assert_eq!((pool.priority, pool.max_nodes, pool.group().as_str()), (10, Some(12), "jobs"));
    assert_eq!(Vec::from_iter(pool.limits.values().copied()), [100_000, 400 * GIB, 2]);
    assert_eq!((pool.labels["tier"].as_str(), pool.annotations["owner"].as_str()), ("1", "data"));
    assert_eq!(pool.taints[0].to_string(), "batch=true:NoSchedule");
    assert_eq!(pool.startup_taints[0].to_string(), "example.com/warming:NoExecute");
    assert_eq!(pool.min_values["karpenter.k8s.aws/instance-category"], 2);
    assert!(pool.auto_mode_labels);
    assert_eq!(pool.work_mix.0["json"], 3.0);

    let disruption = &pool.disruption;
    assert_eq!((disruption.consolidation, disruption.consolidate_after), (Consolidation::WhenEmpty, None));
    assert_eq!(disruption.expire_after, Some(Duration::from_hours(168)));
    assert_eq!(disruption.termination_grace_period, Some(Duration::from_mins(90)));
    assert_eq!(disruption.budgets[0].nodes, Allowance::Percent(20));
    let allowed = |time: &str| disruption.allowed(BudgetReason::Drifted, 10, time.parse().unwrap());
    assert_eq!((allowed("2026-01-05T10:00:00Z"), allowed("2026-01-04T10:00:00Z")), (0, 2));
}

#[test]
fn every_operator_narrows_the_types() {
    let pool = &parsed(&text_of("every-karpenter-field.yaml")).pools[0];
    let catalogue = embedded_market(&"us-east-2".into()).unwrap().catalogue;
    let permits = |name: &str| pool.permits_type(&catalogue.types[name]);
    assert!(permits("m6gd.xlarge") && permits("r7gd.2xlarge"));
    for name in ["m6gd.large", "m6gd.4xlarge", "m6g.xlarge", "m6id.xlarge", "x2gd.xlarge"] {
        assert!(!permits(name), "{name}");
    }
}

#[test]
fn every_honoured_field_of_a_node_class_is_read() {
    let pool = &parsed(&text_of("every-karpenter-field.yaml")).pools[0];
    assert_eq!(refusal(pool), None);
    let class = pool.class.as_ref().unwrap();
    assert_eq!(class.images[0], ImageTerm::Alias { release: Some("v20260101".into()), family: None });
    assert_eq!(class.images[2], ImageTerm::SsmParameter("/images/golden".into()));
    assert_eq!(class.identity, Some(NodeIdentity::InstanceProfile("batch-node".into())));
    assert_eq!((class.subnets.len(), class.security_groups.len()), (2, 1));
    assert_eq!(
        (class.disks[0].size_gib, class.disks[0].iops, class.disks[0].holds_pods),
        (Some(94), Some(4000), true)
    );
    assert_eq!((class.metadata.hop_limit, class.public_ip), (2, Some(false)));
    assert!(class.instance_store_raid0 && class.detailed_monitoring);
    assert_eq!(class.tags["cost-centre"], "0042");
    assert_eq!((class.kubelet.max_pods, class.kubelet.reserved_interfaces), (Some(40), 1));
    assert_eq!(class.kubelet.kube_reserved["cpu"], 200);
    assert_eq!(class.kubelet.other["imageGCLowThresholdPercent"], 60);
    assert_eq!(class.user_data.as_deref(), Some("#!/bin/bash\necho \"${NOT_FOR_SPOTLEVEL}\"\n"));
}

#[test]
fn a_v1beta1_pool_brings_its_own_kubelet_settings_and_expiry() {
    let pool = node_pool("", "disruption: {consolidationPolicy: WhenUnderutilized, expireAfter: Never}")
        .replace("karpenter.sh/v1", "karpenter.sh/v1beta1")
        .replace("      requirements", "      kubelet: {maxPods: 7}\n      requirements");
    let inputs = parsed(&format!("{pool}---\n{}", text_of("node-class.yaml")));
    assert_eq!(inputs.warnings, [""; 0]);
    assert_eq!(inputs.pools[0].class.as_ref().unwrap().kubelet.max_pods, Some(7));
    assert_eq!(inputs.pools[0].disruption.expire_after, None);
    assert_eq!(inputs.classes["default"].kubelet.max_pods, None);
}

#[test]
fn replicas_fix_a_pools_size() {
    let pool = &parsed(&node_pool("", "replicas: 3.0")).pools[0];
    assert_eq!((pool.min_nodes, pool.max_nodes), (3, Some(3)));
}

#[test]
fn a_label_that_describes_the_machine_acts_as_a_requirement() {
    let text = node_pool("", "")
        .replace("template:", "template:\n    metadata: {labels: {kubernetes.io/arch: arm64}}");
    let pool = &parsed(&text).pools[0];
    assert_eq!(pool.requirements[0].to_string(), "kubernetes.io/arch In [arm64]");
    assert!(!pool.labels.contains_key(labels::ARCH));
}

#[test]
fn a_field_that_is_not_honoured_is_named_with_its_line() {
    let warnings = parsed(&text_of("two-zone-pools.yaml")).warnings;
    assert_has(&warnings[0], &["in.yaml:25: spec.disruption.expireAfter", "spec.template.spec"]);
    assert_has(&warnings[1], &["in.yaml:26: spec.disruption.maxSurge"]);
    assert_has(&parsed(&node_pool("", "limits: {cores: 3}")).warnings[0], &["limits nothing"]);
}

#[test]
fn a_class_is_warned_of_what_will_not_reach_its_instances() {
    let extra = "  tags: {karpenter.sh/nodepool: x}\n  userData: '{apiVersion: node.eks.aws/v1alpha1, registerWithTaints: []}'\n  context: x\n";
    let inputs = parsed(&(text_of("node-class.yaml") + extra));
    assert!(inputs.classes["default"].tags.is_empty());
    assert_has(
        inputs.warnings.join("\n"),
        &[
            "karpenter.sh/nodepool: not honoured; it is left off",
            "plans would not know of its taints",
            "spec.context",
        ],
    );
}

#[test]
fn a_windows_pool_loads_for_probing_and_is_refused_for_launching() {
    let pool = &parsed(&node_pool("{key: kubernetes.io/os, operator: In, values: [windows]}", "")).pools[0];
    assert!(pool.types(&embedded_market(&"us-east-2".into()).unwrap().catalogue).count() > 100);
    assert_has(refusal(pool).unwrap(), &["Windows nodes can be probed for but not launched"]);
}

#[test]
fn an_object_from_the_cluster_cannot_read_the_daemons_environment() {
    let pool = karpenter_pool(&serde_json::json!({
        "apiVersion": "karpenter.sh/v1",
        "metadata": {"name": "live", "annotations": {"spotlevel/balance-group": "${PATH}$\u{FDD0}PATH\u{FDD1}"}},
        "spec": {"weight": 4, "template": {"spec": {"requirements": []}}},
    }))
    .unwrap();
    assert_eq!((pool.priority, pool.group().as_str()), (4, "${PATH}$PATH"));
}

#[test]
fn a_custom_class_takes_its_image_from_an_alias() {
    let inputs = parsed(&text_of("cases/custom-family-alias.yaml"));
    assert_eq!((refusal(&inputs.pools[0]), inputs.warnings.len()), (None, 0));
    let class = &inputs.classes["default"];
    assert_eq!(class.family, ImageFamily::Custom);
    assert_eq!(class.images, [ImageTerm::Alias { release: None, family: Some(ImageFamily::Al2023) }]);
}

#[test]
fn a_v1beta1_class_has_that_versions_hop_limit() {
    let text = text_of("node-class.yaml").replace("aws/v1", "aws/v1beta1");
    assert_eq!(parsed(&text).classes["default"].metadata.hop_limit, 2);
}

#[test]
fn schedules_fire_when_karpenters_would() {
    let is_open = |schedule: &str, time: &str| {
        let text = text_of("cases/budget-slashall.yaml").replace("0 0/2 * * *", &format!("'{schedule}'"));
        let disruption = &parsed(&text.replace("23h50m", "10m")).pools[0].disruption;
        disruption.allowed(BudgetReason::Empty, 10, format!("2026-02-{time}:05:00Z").parse().unwrap()) == 0
    };
    // The first is a Sunday.
    for (schedule, open, shut) in [
        ("0 0/2 * * *", "01T04", "01T05"),
        ("0 ? ? * MON", "02T07", "03T07"),
        ("0 0 * * 1/2", "04T00", "01T00"),
        ("0 0 */1 * tue", "03T00", "04T00"),
        ("0 0 */2 * wed", "04T00", "02T00"),
        ("0 9 * feb sun-sat", "07T09", "07T10"),
        ("0 1,,3 * * *", "01T03", "01T02"),
        ("@midnight", "01T00", "01T01"),
    ] {
        assert_eq!((is_open(schedule, open), is_open(schedule, shut)), (true, false), "{schedule}");
    }
}
