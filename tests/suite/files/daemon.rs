//! What a pool file comes to in a running daemon.

use std::time::Duration;

use spotlevel_config::Config;
use spotlevel_core::plan::WaitReason;
use spotlevel_sim::{Workload, World, provisioning_config};

use super::{assert_has, node_pool, parsed, text_of};

const MINUTE: Duration = Duration::from_secs(60);

fn files(more: &str) -> String {
    let pool = node_pool("{key: karpenter.sh/capacity-type, operator: In, values: [spot]}", "");
    format!(
        "{}---\n{}  {more}",
        pool.replace("      requirements", "      expireAfter: 20m\n      requirements"),
        text_of("node-class.yaml")
    )
}

fn config(more: &str) -> Config {
    let mut config = provisioning_config(&files(more)).unwrap();
    config.settings.region = Some("eu-south-1".into());
    config
}

#[tokio::test(start_paused = true)]
async fn a_refused_field_stops_launches_keeps_running_nodes_and_is_named_in_the_status() {
    let mut world = World::in_region("eu-south-1", 1).unwrap();
    let daemon = world.start(&config(""));
    world.cluster.deploy(Workload::new("web", 1));
    world.run_for(5 * MINUTE).await;
    let before = world.vcpus_by_zone();
    assert_eq!(world.cluster.pending_pods(), 0);

    assert!(daemon.reload(Ok(config("placementGroupSelector: {name: a}"))));
    world.run_for(MINUTE).await;
    world.cluster.deploy(Workload::new("big", 1).with(|spec| spec.requests.cpu_millis = 30_000));
    world.run_for(30 * MINUTE).await;
    assert_eq!((world.vcpus_by_zone(), world.cluster.pending_pods()), (before, 1));
    let (status, named) =
        (daemon.status(), "spec.placementGroupSelector of node class `default` is not honoured");
    assert_has(format!("{:?}", status.problems), &[named]);
    let waiting = &status.provisioner.as_ref().unwrap().waiting[0];
    assert_eq!(waiting.reason, WaitReason::PoolBlocked);
    assert_has(&waiting.message, &[named]);
}

#[test]
fn a_disk_that_is_to_outlive_its_instance_is_marked() {
    let disks = "blockDeviceMappings: [{deviceName: a, ebs: {deleteOnTermination: false}}, {deviceName: b}]";
    let class = &parsed(&files(disks)).classes["default"];
    assert_eq!(Vec::from_iter(class.disks.iter().map(|it| it.outlives_instance)), [true, false]);
}
