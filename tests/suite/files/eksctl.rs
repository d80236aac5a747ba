use spotlevel_config::parse_inputs;
use spotlevel_core::{
    catalogue::embedded_market,
    launch::refusal,
    model::{Arch, BudgetReason, CapacityType, ImageFamily, ImageTerm, NodeClass, NodeIdentity, Pool, Taint},
};

use super::{assert_has, group, parsed, text_of};

/// The class that the group makes of the usual one, with `more` added to that one's `spec`.
fn class_of(fields: &str, more: &str) -> NodeClass {
    let inputs = parsed(&format!("{}---\n{}  {more}", group(fields), text_of("node-class.yaml")));
    assert_eq!(refusal(&inputs.pools[0]), None);
    NodeClass::clone(inputs.pools[0].class.as_ref().unwrap())
}

fn zones(pool: &Pool) -> Vec<String> {
    let catalogue = embedded_market(&"us-east-2".into()).unwrap().catalogue;
    pool.zones(&catalogue).map(|zone| zone.name.to_string()).collect()
}

#[test]
fn a_managed_group_is_laid_over_the_class_that_gives_what_it_lacks() {
    let inputs =
        parsed(&format!("{}---\n{}", text_of("every-eksctl-field.yaml"), text_of("node-class.yaml")));
    assert_eq!(inputs.warnings, [""; 0]);
    let web = &inputs.pools[1];
    assert_eq!((web.min_nodes, web.max_nodes, web.capacity_types()), (0, Some(20), vec![CapacityType::Spot]));
    assert_eq!(zones(web), ["us-east-2b"]);
    assert_eq!(web.labels["eks.amazonaws.com/capacityType"], "SPOT");
    assert_eq!(web.labels["alpha.eksctl.io/nodegroup-name"], "web");
    assert_eq!(web.disruption.expire_after, None);
    assert_eq!(refusal(web), None);

    let class = web.class.as_ref().unwrap();
    assert_eq!(Vec::from_iter(class.subnets.iter().map(|it| it.id.as_deref())), [Some("subnet-b")]);
    assert_eq!(
        Vec::from_iter(class.security_groups.iter().map(|it| it.id.as_deref())),
        [None, Some("sg-web")]
    );
    assert_eq!(class.identity, Some(NodeIdentity::Role("web-node".into())));
    assert_eq!(Vec::from_iter(class.disks.iter().map(|it| it.size_gib.unwrap())), [50, 10]);
    assert_eq!(Vec::from_iter(class.tags.keys()), ["Name", "env", "team"]);
    assert_eq!(
        (class.kubelet.max_pods, class.public_ip, class.metadata.hop_limit),
        (Some(25), Some(false), 2)
    );
    assert_has(
        class.user_data.as_ref().unwrap(),
        &["echo \"${NOT_FOR_SPOTLEVEL}\"", "application/node.eks.aws"],
    );
}

#[test]
fn an_unmanaged_group_reads_its_selector_its_taint_map_and_its_bottlerocket_settings() {
    let pool = &parsed(&text_of("every-eksctl-field.yaml")).pools[0];
    let catalogue = embedded_market(&"us-east-2".into()).unwrap().catalogue;
    assert!(pool.types(&catalogue).count() > 10);
    assert!(
        pool.types(&catalogue)
            .all(|it| (it.arch, it.vcpus, it.memory_mib) == (Arch::Amd64, 4, 16384) && it.gpu.is_none())
    );
    assert_eq!(zones(pool), ["us-east-2a", "us-east-2b"]);
    assert_eq!(
        Vec::from_iter(pool.taints.iter().map(Taint::to_string)),
        ["dedicated=db:NoExecute", "bare:NoSchedule"]
    );
    let class = pool.class.as_ref().unwrap();
    assert_eq!(class.family, ImageFamily::Bottlerocket);
    assert_eq!(class.kubelet.system_reserved["cpu"], 300);
    assert_has(class.user_data.as_ref().unwrap(), &["motd = \"hello\"", "[settings.host-containers.admin]"]);
    assert_has(
        refusal(pool).unwrap(),
        &["add an EC2NodeClass with subnetSelectorTerms, securityGroupSelectorTerms"],
    );
}

#[test]
fn sizes_default_as_in_eksctl() {
    for (fields, sizes) in [
        ("", (2, 2)),
        ("desiredCapacity: 5", (5, 5)),
        ("minSize: 1", (1, 1)),
        ("maxSize: 1", (1, 1)),
        ("maxSize: 9", (2, 9)),
    ] {
        let pool = &parsed(&group(fields)).pools[0];
        assert_eq!((pool.min_nodes, pool.max_nodes.unwrap()), sizes, "{fields}");
    }
    assert_has(
        parse_inputs("in", &group("minSize: 3, maxSize: 2")).unwrap_err().to_string(),
        &["maxSize: 2 is below"],
    );
}

#[test]
fn a_group_is_all_spot_or_all_on_demand_and_a_mix_is_refused() {
    let mix = |rest: &str| {
        let text =
            group(&format!("maxSize: 3, instancesDistribution: {{instanceTypes: [m5.large], {rest}}}"));
        let pool = parsed(&text).pools.remove(0);
        (pool.capacity_types(), pool.field_refusal())
    };
    let spot = "onDemandPercentageAboveBaseCapacity: 0";
    assert_eq!(mix("maxPrice: 0.1"), (vec![CapacityType::OnDemand], None));
    assert_eq!(mix(spot), (vec![CapacityType::Spot], None));
    assert_eq!(mix(&format!("{spot}, onDemandBaseCapacity: 3")), (vec![CapacityType::OnDemand], None));
    assert_has(mix(&format!("{spot}, onDemandBaseCapacity: 1")).1.unwrap(), &["onDemandBaseCapacity is not"]);
    assert_has(mix(&format!("{spot}, maxPrice: 0.1")).1.unwrap(), &["maxPrice is not"]);
    assert_has(mix("onDemandPercentageAboveBaseCapacity: 50").1.unwrap(), &["AboveBaseCapacity is not"]);
}

#[test]
fn pods_reach_the_metadata_service_as_under_eksctl_unless_a_file_says_otherwise() {
    let silent = parsed(&text_of("cases/live-eksctl-hop-limit.yaml"));
    assert_eq!(silent.pools[0].class.as_ref().unwrap().metadata.hop_limit, 2);
    assert_eq!(silent.classes["default"].metadata.hop_limit, 1);
    let hidden = class_of("disablePodIMDS: true, disableIMDSv1: false", "").metadata;
    assert_eq!((hidden.hop_limit, hidden.tokens_required), (1, true));
    assert_eq!(class_of("", "metadataOptions: {httpPutResponseHopLimit: 1}").metadata.hop_limit, 1);
}

#[test]
fn an_image_is_named_by_parameter_or_by_release() {
    let pinned = |release: &str| [ImageTerm::Alias { release: Some(release.into()), family: None }];
    assert_eq!(
        class_of("ami: 'resolve:ssm:/golden'", "").images,
        [ImageTerm::SsmParameter("/golden".into())]
    );
    assert_eq!(class_of("ami: auto-ssm, releaseVersion: 1.34.1-20251007", "").images, pinned("v20251007"));
    assert_eq!(
        class_of("amiFamily: Bottlerocket, releaseVersion: 1.47.0-6154605b", "").images,
        pinned("v1.47.0")
    );
}

#[test]
fn a_selectors_patterns_narrow_its_types() {
    let catalogue = embedded_market(&"us-east-2".into()).unwrap().catalogue;
    let pool = &parsed(&group("instanceSelector: {vCPUs: 4, allow: '^[cm]5', deny: '5[a-z]'}")).pools[0];
    assert_eq!(Vec::from_iter(pool.types(&catalogue).map(|it| it.name.as_str())), ["c5.xlarge", "m5.xlarge"]);
}

#[test]
fn disks_get_eksctls_defaults_and_bottlerockets_system_disk_gets_the_key() {
    let disks = class_of("volumeType: io1, additionalVolumes: [{volumeName: /dev/xvdf}]", "").disks;
    let found = disks.iter().map(|it| (it.size_gib.unwrap(), it.volume_type.as_deref().unwrap(), it.iops));
    assert_eq!(Vec::from_iter(found), [(80, "io1", Some(100)), (80, "gp3", None)]);
    let disks = class_of("amiFamily: Bottlerocket, volumeKmsKeyID: key", "").disks;
    assert_eq!(Vec::from_iter(disks.iter().map(|it| it.kms_key.as_deref())), [Some("key"); 2]);
}

#[test]
fn a_lifetime_and_an_update_limit_govern_removals() {
    let pool = &parsed(&group("maxInstanceLifetime: 86400, updateConfig: {maxUnavailable: 2}")).pools[0];
    assert_eq!(pool.disruption.expire_after, Some(std::time::Duration::from_hours(24)));
    let allowed = |reason| pool.disruption.allowed(reason, 100, jiff::Timestamp::UNIX_EPOCH);
    assert_eq!((allowed(BudgetReason::Drifted), allowed(BudgetReason::Empty)), (2, 10));
}

#[test]
fn keys_are_read_in_any_case_and_the_smaller_fields_reach_the_class() {
    let class = class_of(
        "volumeIops: 4000, clusterDNS: 169.254.20.10, instancePrefix: a, instanceName: b, \
         securityGroups: {attachIds: [sg-1], withShared: false, withLocal: false}",
        "",
    );
    assert_eq!((class.disks[0].iops, class.tags["Name"].as_str()), (Some(4000), "a-b"));
    assert_eq!(class.kubelet.other["clusterDNS"], serde_json::json!(["169.254.20.10"]));
    assert_eq!(Vec::from_iter(class.security_groups.iter().map(|it| it.id.as_deref())), [Some("sg-1")]);
}

#[test]
fn the_blanks_that_a_dry_run_of_eksctl_writes_ask_for_nothing() {
    let inputs = parsed(&group(
        "instanceType: m6g.large, maxSize: 2, instanceSelector: {}, releaseVersion: '', efaEnabled: false, \
         ssh: {allow: false, publicKeyPath: ''}, iam: {withAddonPolicies: {ebs: false, efs: null}}, \
         securityGroups: {withLocal: null, withShared: null}, containerRuntime: containerd",
    ));
    assert_eq!(inputs.warnings, [""; 0]);
    assert_eq!(inputs.pools[0].types(&embedded_market(&"us-east-2".into()).unwrap().catalogue).count(), 1);
}

#[test]
fn the_policies_that_are_not_attached_are_listed() {
    let iam = "iam: {attachPolicyARNs: ['arn:aws:iam::aws:policy/A'], withAddonPolicies: {ebs: true, efs: false, xRay: true}}";
    let inputs = parsed(&group(iam));
    assert_has(inputs.warnings.join("\n"), &["policies: arn:aws:iam::aws:policy/A", "policies: ebs, xRay"]);
    assert_eq!(inputs.pools[0].field_refusal(), None);
}

#[test]
fn a_subnet_that_cannot_be_placed_is_refused_so_that_no_restriction_is_lost() {
    let error = parse_inputs("in", &group("subnets: [private-one]")).unwrap_err();
    assert_has(error.to_string(), &["in:3:", "`private-one` is not under vpc.subnets"]);
}

#[test]
fn a_pod_limit_in_a_groups_user_data_counts() {
    let node_config = "{apiVersion: node.eks.aws/v1alpha1, spec: {kubelet: {config: {maxPods: 99}}}}";
    let al2023 = parsed(&group(&format!("overrideBootstrapCommand: '{node_config}'")));
    let bottlerocket =
        parsed(&group("amiFamily: Bottlerocket, bottlerocket: {settings: {kubernetes: {max-pods: 99}}}"));
    for inputs in [al2023, bottlerocket] {
        assert_eq!(inputs.pools[0].class.as_ref().unwrap().effective_kubelet().max_pods, Some(99));
    }
}
