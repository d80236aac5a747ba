//! The built binary, killed in the middle of a probe.

use std::net::SocketAddr;

use super::rig::*;
use crate::support::{
    process::{Running, eventually, free_address, http_get},
    wire::{When, Wire},
};

#[test]
fn sigkill_at_each_call_of_a_probe_leaves_no_instance_and_keeps_to_the_budget() {
    let wire = Wire::in_region("eu-south-1");
    wire.region.configure(|it| it.probe_lifetime = hours(1000));
    let folder = tempfile::tempdir().unwrap();
    let minute = wire.region.market().price(&spot(A, "m6g.xlarge")).unwrap().0 / 60.0;
    let budget = 8.5 * minute;
    let pool = spot_pool("one", &["m6g.xlarge"]);
    std::fs::write(folder.path().join("pool.yaml"), pool).unwrap();
    let config = folder.path().join("spotlevel.yaml");
    let settings = format!(
        "region: eu-south-1
cluster: {{name: prod}}
state: {{file: state.json}}
pools: [pool.yaml]
probes:
  launch: {{enabled: true, interval: 1s, dailyBudgetUsd: {budget}, subnets: [subnet-{A}]}}"
    );
    std::fs::write(&config, settings).unwrap();
    let start = |address: SocketAddr| {
        Running::start(wire.spotlevel().args(["run", "--listen", &address.to_string(), "-c"]).arg(&config))
    };
    let mut left_running = false;
    for action in ["ec2:CreateLaunchTemplate", "ec2:CreateFleet", "ec2:TerminateInstances"] {
        for when in [When::BeforeEffect, When::AfterEffect] {
            let hold = wire.hold(action, when);
            let mut daemon = start(free_address());
            hold.wait();
            daemon.sigkill();
            left_running |= !wire.region.live_instances().is_empty();
        }
    }
    assert!(left_running, "the kills left something to clean up");
    let address = free_address();
    let _daemon = start(address);
    eventually("the budget to run out, and the sweep", || {
        let status: serde_json::Value = serde_json::from_str(&http_get(address, "/api/v1/status")?).unwrap();
        (status["capacity"]["budgetExhausted"] == true && wire.region.live_instances().is_empty())
            .then_some(())
    });
    // The first three kills were charged for, and launched nothing.
    let launched = wire.region.known_instances().len();
    assert!((1..=5).contains(&launched), "{launched} instances");
}
