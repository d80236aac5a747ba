use std::sync::Arc;

use super::*;
use crate::model::{
    Arch, ClusterInfo, Image, ImageVariant, InstanceType, NodeIdentity, ResolvedClass, ResourceTerm, Taint,
    TaintEffect,
};

const JOINING: [ImageFamily; 2] = [ImageFamily::Al2023, ImageFamily::Bottlerocket];

fn t3_medium() -> InstanceType {
    serde_json::from_value(serde_json::json!({
        "name": "t3.medium", "arch": "amd64", "vcpus": 2, "cores": 1, "memoryMib": 4096, "supportsSpot": true,
        "bareMetal": false, "burstable": true, "interfaces": 3, "addressesPerInterface": 6,
        "encryptsInTransit": false,
    }))
    .unwrap()
}

fn class(family: ImageFamily, user_data: &str) -> NodeClass {
    NodeClass {
        name: "default".into(),
        family,
        user_data: Some(user_data.to_owned()),
        identity: Some(NodeIdentity::Role("node".to_owned())),
        subnets: vec![ResourceTerm::default()],
        security_groups: vec![ResourceTerm::default()],
        ..NodeClass::default()
    }
}

fn template(class: &NodeClass, labels: &[(&str, &str)]) -> Result<LaunchTemplate, String> {
    let image = |id: &str, arch| Image::new(id.into(), arch, Some(ImageVariant::Standard));
    let team = Taint { key: "team".to_owned(), value: "ml".to_owned(), effect: TaintEffect::NoExecute };
    node_template(&NodeLaunch {
        cluster: &"prod\"\n- x".into(),
        info: &ClusterInfo {
            endpoint: "https://api.example.invalid".to_owned(),
            certificate_authority: "Q0E=\n".to_owned(),
            service_cidr: "172.20.0.0/16".to_owned(),
            ..ClusterInfo::default()
        },
        pool: &Pool {
            taints: vec![team.clone()],
            startup_taints: vec![team, Taint::no_schedule("cni")],
            ..Pool::default()
        },
        class,
        resolved: &ResolvedClass {
            security_groups: vec!["sg-1".into()],
            images: vec![image("ami-arm", Arch::Arm64), image("ami-amd", Arch::Amd64)],
            ..ResolvedClass::default()
        },
        instance_type: &t3_medium(),
        labels: &labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect(),
    })
}

fn registration(class: &NodeClass, labels: &[(&str, &str)]) -> Registration {
    Registration::from_user_data(&template(class, labels).unwrap().user_data).unwrap()
}

fn mime_parts(own: &str) -> Vec<(String, String)> {
    let user_data = template(&class(ImageFamily::Al2023, own), &[]).unwrap().user_data;
    let message = mailparse::parse_mail(user_data.as_bytes()).unwrap();
    message.subparts.iter().map(|it| (it.ctype.mimetype.clone(), it.get_body().unwrap())).collect()
}

#[test]
fn a_node_registers_with_the_cluster_its_taints_and_the_planners_limits() {
    for family in JOINING {
        let node = registration(&class(family, ""), &[("team", "ml")]);
        assert_eq!(node.cluster.as_str(), "prod\"\n- x");
        assert_eq!(
            (node.endpoint.as_str(), node.certificate_authority.as_str()),
            ("https://api.example.invalid", "Q0E=")
        );
        assert_eq!(node.labels["team"], "ml");
        let taints: Vec<_> = node.taints.iter().map(Taint::to_string).collect();
        assert_eq!(taints, ["cni:NoSchedule", "spotlevel/unregistered:NoSchedule", "team=ml:NoExecute"]);
        assert_eq!(node.max_pods, 17);
        assert_eq!(
            (node.kube_reserved["cpu"].as_str(), node.kube_reserved["memory"].as_str()),
            ("70m", "442Mi")
        );
    }
}

#[test]
fn a_reserved_interface_lowers_the_kubelets_pod_limit() {
    for family in JOINING {
        let mut class = class(family, "");
        class.kubelet.reserved_interfaces = 1;
        assert_eq!(registration(&class, &[]).max_pods, 12);
    }
}

#[test]
fn labels_that_would_stop_the_kubelet_or_escape_its_flag_are_left_out() {
    let labels = [
        ("node-role.kubernetes.io/worker", ""),
        ("topology.k8s.aws/zone-id", "use1-az1"),
        ("topology.kubernetes.io/zone", "us-east-1a"),
        ("node.kubernetes.io/lifecycle", "spot"),
        ("notkubernetes.io/a", "b"),
        ("a", "b --max-pods=1"),
        ("c,d", "$(reboot)"),
    ];
    for family in JOINING {
        let kept: Vec<_> = registration(&class(family, ""), &labels).labels.into_keys().collect();
        assert_eq!(
            kept,
            [
                "node.kubernetes.io/lifecycle",
                "notkubernetes.io/a",
                "topology.k8s.aws/zone-id",
                "topology.kubernetes.io/zone"
            ]
        );
    }
}

#[test]
fn the_image_matches_the_types_architecture_and_the_name_is_repeatable() {
    let class = class(ImageFamily::Al2023, "#!/bin/sh\ntrue\n");
    let first = template(&class, &[]).unwrap();
    assert_eq!(first.image.as_str(), "ami-amd");
    let name = |it: &LaunchTemplate| it.name(&Default::default(), crate::model::CapacityType::Spot);
    assert_eq!(name(&first), name(&template(&class, &[]).unwrap()));
    assert_ne!(name(&first), name(&template(&class, &[("a", "b")]).unwrap()));
}

#[test]
fn al2023_keeps_the_users_parts_ahead_of_its_own() {
    let unclosed = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n--//\n\
                    Content-Type: text/x-shellscript\n\n#!/bin/sh\necho hi\n--//\n";
    for (own, content_type, body) in [
        (unclosed, "text/x-shellscript", "#!/bin/sh\necho hi"),
        ("#!/bin/sh\necho 'žluť'", "text/x-shellscript", "#!/bin/sh\necho 'žluť'"),
        ("#cloud-config\nruncmd: []", "text/cloud-config", "#cloud-config\nruncmd: []"),
        (
            "apiVersion: node.eks.aws/v1alpha1",
            "application/node.eks.aws",
            "apiVersion: node.eks.aws/v1alpha1",
        ),
    ] {
        let parts = mime_parts(own);
        assert_eq!(parts.len(), 2, "{own}");
        assert_eq!((parts[0].0.as_str(), parts[0].1.replace('\r', "").trim_end()), (content_type, body));
        assert_eq!(parts[1].0, "application/node.eks.aws");
    }
}

#[test]
fn bottlerocket_keeps_the_users_settings_but_not_their_pod_limit() {
    let own = "[settings.kubernetes]\nkube-api-qps = 30\nmax-pods = 999\nnode-labels = {mine = \"yes\"}";
    let user_data = template(&class(ImageFamily::Bottlerocket, own), &[("team", "ml")]).unwrap().user_data;
    let settings = &user_data.parse::<toml::Table>().unwrap()["settings"]["kubernetes"];
    assert_eq!(settings["kube-api-qps"].as_integer(), Some(30));
    assert_eq!(settings["max-pods"].as_integer(), Some(17));
    assert_eq!(settings["cluster-dns-ip"].as_str(), Some("172.20.0.10"));
    assert_eq!(settings["node-labels"].as_table().unwrap().len(), 2);
}

#[test]
fn custom_user_data_is_sent_as_given() {
    assert_eq!(
        template(&class(ImageFamily::Custom, " ${X}\r\n"), &[("a", "b")]).unwrap().user_data,
        " ${X}\r\n"
    );
}

#[test]
fn user_data_past_ec2s_limit_is_refused() {
    let own = format!("#!/bin/sh\n#{}", "x".repeat(16_000));
    assert!(template(&class(ImageFamily::Al2023, &own), &[]).unwrap_err().contains("EC2 takes 16384"));
}

#[test]
fn a_pool_that_could_never_launch_is_refused_with_the_reason() {
    let refused = |class| refusal(&Pool { class: Some(Arc::new(class)), ..Pool::default() });
    assert_eq!(refused(class(ImageFamily::Al2023, "")), None);
    assert!(refusal(&Pool::default()).unwrap().contains("no node class"));
    for (class, reason) in [
        (class(ImageFamily::Unsupported("Windows2022".to_owned()), ""), "Windows2022 nodes can be probed"),
        (class(ImageFamily::Bottlerocket, "#!/bin/sh\necho hi"), "not TOML"),
        (class(ImageFamily::Al2023, "echo hi"), "#!/bin/bash"),
        (class(ImageFamily::Custom, ""), "amiSelectorTerms"),
        (NodeClass { identity: None, ..class(ImageFamily::Al2023, "") }, "role or instanceProfile"),
    ] {
        let message = refused(class).unwrap();
        assert!(message.contains(reason), "{message}");
    }
}
