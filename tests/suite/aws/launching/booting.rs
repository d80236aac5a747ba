//! From a pool's files and the account to the launch that EC2 receives.

use serde_json::{Value, json};
use spotlevel_core::{
    launch::{NodeLaunch, node_template},
    model::{Disk, ImageFamily, ImageTerm, Labels, NodeClass, NodeIdentity, ResourceTerm},
};
use spotlevel_engine::cloud::{Cloud, CloudResult, FleetRequest, NO_PROFILE};

use crate::aws::{CLUSTER, PROBE, REGION, config, config_file, fleet};
use crate::support::{
    process::{Running, eventually},
    wire::{Wire, list, text},
};

const KARPENTERS: (&str, &str) = ("/karpenter/eu-south-1/prod/1234/", "prod_42");
const OLDER_KARPENTERS: (&str, &str) = ("/", "prod_15263850527659566906");
const NODE_GROUPS: (&str, &str) = ("/", "eks-4ec6a3b1-07d2-9f1e-55aa-0c3d7e9b2f64");

/// The template data that a node of the test pool is launched with, after a change to its class.
async fn launched(wire: &Wire, change: impl FnOnce(&mut NodeClass)) -> CloudResult<Value> {
    let (cloud, config, cluster) = (wire.cloud(), config(&[]), &CLUSTER.into());
    let pool = &config.pools[0];
    let mut class = NodeClass::clone(pool.class.as_ref().unwrap());
    change(&mut class);
    let info = &cloud.cluster_info(cluster).await?;
    let template = node_template(&NodeLaunch {
        cluster,
        info,
        pool,
        class: &class,
        resolved: &cloud.resolve_class(&class, Some(&info.version)).await?,
        instance_type: &wire.region.catalogue_now().types["m6g.xlarge"],
        labels: &Labels::new(),
    });
    let token = wire.requests().len().to_string();
    cloud.launch(&FleetRequest { template: template.unwrap(), ..fleet(&token) }).await?;
    Ok(wire.requests_for("ec2:CreateLaunchTemplate").pop().unwrap().params["LaunchTemplateData"].take())
}

#[tokio::test]
async fn a_profile_that_another_controller_will_delete_is_never_borrowed() {
    let wire = Wire::in_region(REGION);
    wire.set_instance_profiles(&[KARPENTERS, OLDER_KARPENTERS, NODE_GROUPS, ("/", "nodes_2024")]);
    assert_eq!(launched(&wire, |_| {}).await.unwrap()["IamInstanceProfile"]["Name"], "nodes_2024");

    for ((path, name), maker) in
        [(KARPENTERS, "Karpenter"), (OLDER_KARPENTERS, "Karpenter"), (NODE_GROUPS, "EKS")]
    {
        wire.set_instance_profiles(&[(path, name)]);
        let arn = format!("arn:aws:iam::0:instance-profile{path}{name}");
        for identity in [NodeIdentity::Role("prod-node".to_owned()), NodeIdentity::InstanceProfile(arn)] {
            let error = launched(&wire, |class| class.identity = Some(identity)).await.unwrap_err();
            let said = error.with_fix();
            assert_eq!(error.code, NO_PROFILE);
            assert!(said.contains(&format!("{name}`, which {maker} deletes")), "{said}");
            assert!(said.contains("aws iam create-instance-profile"), "{said}");
        }
    }
}

#[tokio::test]
async fn only_nodes_of_an_ipv6_cluster_ask_for_an_ipv6_address() {
    let wire = Wire::in_region(REGION);
    assert_eq!(launched(&wire, |_| {}).await.unwrap()["NetworkInterface"], Value::Null);
    wire.region.configure(|settings| settings.cluster_info.service_cidr = "fd12:3456::/108".to_owned());
    let data = launched(&wire, |_| {}).await.unwrap();
    let interface = json!({
        "DeviceIndex": "0", "Ipv6AddressCount": "1", "PrimaryIpv6": "true",
        "DeleteOnTermination": "true", "SecurityGroupId": ["sg-simulated"],
    });
    assert_eq!((&data["NetworkInterface"], &data["SecurityGroupId"]), (&json!([interface]), &Value::Null));
}

#[tokio::test]
async fn the_root_disk_takes_its_name_from_the_image() {
    let chosen = ResourceTerm { id: Some("ami-arm64-1".to_owned()), ..ResourceTerm::default() };
    let chosen = ImageTerm::Search { term: chosen, owner: None };
    for (family, image, given, expected) in [
        (ImageFamily::Al2023, ImageTerm::Alias { release: None, family: None }, &[][..], &["/dev/xvda"][..]),
        (ImageFamily::Al2023, chosen.clone(), &[], &["/dev/sda1"]),
        (ImageFamily::Al2023, chosen.clone(), &["/dev/xvda", "/dev/xvdb"], &["/dev/sda1", "/dev/xvdb"]),
        (ImageFamily::Al2023, chosen.clone(), &["/dev/sda1", "/dev/xvda"], &["/dev/sda1", "/dev/xvda"]),
        (ImageFamily::Custom, chosen, &["/dev/xvda"], &["/dev/xvda"]),
    ] {
        let disks =
            given.iter().map(|device| Disk { device: device.to_string(), ..Disk::default() }).collect();
        let change =
            |class: &mut NodeClass| (class.family, class.images, class.disks) = (family, vec![image], disks);
        let data = launched(&Wire::in_region(REGION), change).await.unwrap();
        let devices: Vec<_> =
            list(&data["BlockDeviceMapping"]).iter().map(|it| text(&it["DeviceName"])).collect();
        assert_eq!(devices, expected);
    }
}

#[test]
fn a_probes_disk_takes_its_name_from_the_image_too() {
    let probes = PROBE.replace("interval: 1s", "interval: 1s, images: [ami-arm64-1, ami-amd64-1]");
    let (wire, (_folder, config)) = (Wire::in_region(REGION), config_file(&[&probes]));
    let _daemon = Running::start(wire.spotlevel().args(["run", "--listen", "127.0.0.1:0", "-c"]).arg(config));
    let created = eventually("a probe", || wire.requests_for("ec2:CreateLaunchTemplate").pop());
    assert_eq!(created.params["LaunchTemplateData"]["BlockDeviceMapping"][0]["DeviceName"], "/dev/sda1");
}
