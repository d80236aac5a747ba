//! The AWS SDK's path: over the wire, against moto, and through the built binary.

mod launching;
mod reading;

use spotlevel::internal::{
    cloud::{FleetRequest, LaunchTemplate, Ownership, Purpose},
    model::{CapacityType, Disk, Tags},
};

const REGION: &str = "eu-south-1";
const CLUSTER: &str = "prod";

/// Two Spot nodes in the region's first zone.
fn fleet(token: &str) -> FleetRequest {
    let disk = Disk {
        device: "/dev/xvda".to_owned(),
        size_gib: Some(40),
        volume_type: Some("gp3".to_owned()),
        iops: Some(3000),
        throughput: Some(125),
        encrypted: Some(true),
        ..Disk::default()
    };
    FleetRequest {
        token: token.into(),
        template: LaunchTemplate {
            cluster: CLUSTER.into(),
            pool: Some("web".into()),
            image: "ami-arm64-1".into(),
            security_groups: vec!["sg-simulated".into()],
            instance_profile: Some("prod-node".to_owned()),
            user_data: "#!/bin/sh\necho 'café & <more>'\n".to_owned(),
            disks: vec![disk],
            ..LaunchTemplate::default()
        },
        zone: "eu-south-1a".into(),
        subnet: "subnet-eu-south-1a".into(),
        capacity_type: CapacityType::Spot,
        types: vec!["m6g.xlarge".into(), "c6g.xlarge".into()],
        count: 2,
        ownership: Ownership {
            cluster: CLUSTER.into(),
            purpose: Purpose::Node,
            pool: Some("web".into()),
            intent: Some("intent-1".into()),
            deadline: None,
        },
        tags: Tags::new(),
    }
}
