//! The AWS SDK's path: over the wire, against moto, and through the built binary.

mod bad_replies;
mod commands;
mod iam;
mod launching;
mod moto;
mod policy;
mod preflight;
mod reading;
mod regions;

use std::path::PathBuf;

use spotlevel_config::Config;
use spotlevel_core::model::{CapacityType, Disk, LaunchTemplate, Tags};
use spotlevel_engine::cloud::{FleetRequest, Ownership, Purpose};
use tempfile::TempDir;

use crate::support::process::input;

const REGION: &str = "eu-south-1";
/// The one in `probes.regions`.
const OTHER_REGION: &str = "eu-west-1";
const CLUSTER: &str = "prod";

/// Two Spot nodes in the region's first zone.
pub fn fleet(token: &str) -> FleetRequest {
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
            cluster_uid: None,
            purpose: Purpose::Node,
            pool: Some("web".into()),
            intent: Some("intent-1".into()),
            deadline: None,
        },
        tags: Tags::new(),
    }
}

/// The settings of each of the CloudFormation template's modes, with everything on that the mode allows.
const OBSERVE: &str = "cloudwatch: {enabled: true, interval: 1s}";
const PROBE: &str = "\
state: {file: state.json}
probes:
  launch: {enabled: true, interval: 1s}
  benchmark:
    enabled: true
    binaries:
      arm64:
        url: https://releases.invalid/spotlevel
        sha256: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";
const PROVISION: &str = "provisioner: {enabled: true}\ninterruptionQueue: interruptions";

/// A spotlevel.yaml for the cluster and two pools. It lasts as long as the folder.
fn config_file(sections: &[&str]) -> (TempDir, PathBuf) {
    let pools = serde_json::json!([input("two-zone-pools.yaml"), input("node-class.yaml")]);
    let start = format!("region: {REGION}\ncluster: {{name: {CLUSTER}}}\npools: {pools}");
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("spotlevel.yaml");
    std::fs::write(&path, format!("{start}\n{}\n", sections.join("\n"))).unwrap();
    (folder, path)
}

fn config(sections: &[&str]) -> Config {
    let (_folder, path) = config_file(sections);
    let mut config = spotlevel_config::load(&path).unwrap();
    // The folder of its state file goes now, and paid probes stop when they cannot save.
    config.settings.state.file = None;
    config
}
