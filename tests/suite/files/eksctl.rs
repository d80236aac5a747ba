use spotlevel_config::parse_inputs;
use spotlevel_core::{
    catalogue::embedded_market,
    launch::refusal,
    model::{Arch, CapacityType, ImageFamily, NodeIdentity, Pool, Taint},
};

use super::{assert_has, parsed, text_of};

fn group(fields: &str) -> String {
    format!("apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nnodeGroups: [{{name: g, {fields}}}]\n")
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
fn a_share_of_on_demand_allows_both_and_says_that_the_ratio_is_not_kept() {
    let mix = |rest: &str| {
        parsed(&group(&format!("maxSize: 3, instancesDistribution: {{instanceTypes: [m5.large], {rest}}}")))
    };
    assert_eq!(mix("").pools[0].capacity_types(), [CapacityType::OnDemand]);
    let half = mix("onDemandPercentageAboveBaseCapacity: 50, maxPrice: 0.1");
    assert_eq!(half.pools[0].capacity_types(), CapacityType::ALL);
    assert_has(half.warnings.join("\n"), &["onDemandPercentageAboveBaseCapacity: not honoured", "maxPrice"]);
}

#[test]
fn a_subnet_that_cannot_be_placed_is_refused_so_that_no_restriction_is_lost() {
    let error = parse_inputs("in", &group("subnets: [private-one]")).unwrap_err();
    assert_has(error.to_string(), &["in:3:", "`private-one` is not under vpc.subnets"]);
}

#[test]
fn a_pod_limit_in_a_groups_user_data_is_said_to_be_replaced() {
    let node_config = "{apiVersion: node.eks.aws/v1alpha1, spec: {kubelet: {config: {maxPods: 99}}}}";
    let al2023 = parsed(&group(&format!("overrideBootstrapCommand: '{node_config}'")));
    assert_has(al2023.warnings.join("\n"), &["overrideBootstrapCommand: its maxPods is replaced"]);
    let bottlerocket =
        parsed(&group("amiFamily: Bottlerocket, bottlerocket: {settings: {kubernetes: {max-pods: 99}}}"));
    assert_has(bottlerocket.warnings.join("\n"), &["bottlerocket: its max-pods is replaced"]);
}
