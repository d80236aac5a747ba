//! The built binary's first contact with AWS.

use std::process::Command;

use spotlevel_core::catalogue::Snapshot;

use super::{REGION, config_file};
use crate::support::{
    process::{Running, eventually, finish, free_address, http_get, spotlevel},
    wire::Wire,
};

const RUN: [&str; 3] = ["run", "--listen", "127.0.0.1:0"];

/// It ends with exit code 1 and one error that holds each phrase.
#[track_caller]
fn assert_fails_saying(command: &mut Command, phrases: &[&str]) {
    let finished = finish(command);
    let said = &finished.stderr;
    assert_eq!((finished.code, finished.stdout.as_str()), (Some(1), ""), "{said}");
    assert_eq!((said.matches("error: ").count(), said.matches("fix: ").count()), (1, 1), "{said}");
    assert!(phrases.iter().all(|phrase| said.contains(phrase)), "{said}");
}

/// Both the daemon and a one-off command.
#[track_caller]
fn assert_each_fails_saying(command: impl Fn() -> Command, phrases: &[&str]) {
    assert_fails_saying(command().args(RUN), phrases);
    assert_fails_saying(command().arg("probe"), phrases);
}

fn in_region(mut command: Command) -> Command {
    command.env("AWS_REGION", REGION);
    command
}

#[test]
fn running_with_no_config_makes_no_call_that_changes_anything() {
    let (wire, address) = (Wire::in_region(REGION), free_address());
    let mut daemon =
        Running::start(wire.spotlevel().args(["run", "--region", REGION, "--listen", &address.to_string()]));
    eventually("scores", || {
        http_get(address, "/metrics").filter(|it| it.contains("spotlevel_placement_score{"))
    });
    for action in ["ec2:DescribeSpotPriceHistory", "pricing:GetProducts"] {
        eventually(action, || wire.requests_for(action).pop());
    }
    assert!(daemon.sigterm().success());
    assert_eq!(wire.changes(), [""; 0]);
}

#[test]
fn missing_credentials_are_named_before_any_call() {
    let wire = Wire::in_region(REGION);
    let without_credentials = || {
        let mut command = in_region(wire.spotlevel());
        command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
        command
    };
    assert_each_fails_saying(without_credentials, &["credentials", "AWS_PROFILE"]);
    assert_eq!(wire.requests().len(), 0);
}

#[test]
fn a_missing_region_is_named() {
    assert_each_fails_saying(spotlevel, &["no region is set", "--region"]);
}

#[test]
fn a_probe_takes_its_region_from_the_configs_pools_before_the_environment() {
    let (wire, (_folder, config)) = (Wire::in_region(REGION), config_file(&[]));
    let text = std::fs::read_to_string(&config).unwrap();
    std::fs::write(&config, text.strip_prefix(&format!("region: {REGION}\n")).unwrap()).unwrap();
    let mut probe = wire.spotlevel();
    probe.env("AWS_REGION", "us-east-1").args(["probe", "-o", "json", "-c"]).arg(config);
    assert_eq!(finish(&mut probe).json()["region"], REGION);
}

#[test]
fn a_probe_announces_score_queries_only_if_it_makes_them() {
    for (section, asks) in [("probes: {maxScoreQueries: 0}", false), ("", true)] {
        let (wire, (_folder, config)) = (Wire::in_region(REGION), config_file(&[section]));
        let said = finish(wire.spotlevel().args(["probe", "-c"]).arg(config)).success().stderr;
        assert_eq!(said.contains("(new)"), asks, "{said}");
    }
}

#[test]
fn an_endpoint_that_does_not_answer_fails_a_command_and_keeps_the_daemon_waiting() {
    let phrases = ["cannot reach the AWS endpoint http://127.0.0.1:1: ", "AWS_ENDPOINT_URL"];
    assert_fails_saying(in_region(spotlevel()).arg("probe"), &phrases);
    let mut daemon = Running::start(in_region(spotlevel()).args(RUN));
    eventually("a warning", || phrases.iter().all(|phrase| daemon.output().contains(phrase)).then_some(()));
    assert!(daemon.sigterm().success());
}

#[test]
fn a_denied_call_is_named_with_the_action_to_allow() {
    let wire = Wire::in_region(REGION);
    wire.deny("ec2:DescribeInstanceTypes");
    assert_each_fails_saying(
        || in_region(wire.spotlevel()),
        &["UnauthorizedOperation", "allow ec2:DescribeInstanceTypes"],
    );
    assert_eq!(wire.changes(), [""; 0]);
}

#[test]
fn the_catalogue_command_writes_the_same_snapshot_each_time() {
    let (wire, folder) = (Wire::in_region(REGION), tempfile::tempdir().unwrap());
    let [first, second] = ["first", "second"].map(|name| {
        let path = folder.path().join(name);
        finish(in_region(wire.spotlevel()).arg("catalogue").arg(&path)).success();
        std::fs::read(path).unwrap()
    });
    assert!(first == second);
    assert!(
        Snapshot::decode(&first).unwrap().catalogue(&REGION.into()).unwrap() == *wire.region.catalogue_now()
    );
}
