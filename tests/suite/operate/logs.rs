//! Logs and messages that are too long, or that nobody reads.

use std::{io::PipeWriter, process::Stdio};

use serde_json::Value;

use crate::support::{
    process::{eventually, finish, free_address, http_get, spotlevel},
    wire::Wire,
};

fn closed_pipe() -> PipeWriter {
    std::io::pipe().unwrap().1
}

#[test]
fn a_daemon_runs_on_when_nobody_reads_its_logs() {
    let (wire, address) = (Wire::in_region("eu-south-1"), free_address());
    let mut command = wire.spotlevel();
    command.args(["run", "--region", "eu-south-1", "--listen", &address.to_string()]);
    let mut daemon = command.stdout(Stdio::null()).stderr(closed_pipe()).spawn().unwrap();
    let ended = eventually("the daemon to be ready, or to end", || match daemon.try_wait().unwrap() {
        None => http_get(address, "/-/ready").map(|_| None),
        ended => Some(ended),
    });
    daemon.kill().unwrap();
    daemon.wait().unwrap();
    assert_eq!(ended, None);
}

#[test]
fn a_command_keeps_its_exit_code_when_nobody_reads_its_error() {
    let mut check = spotlevel();
    assert_eq!(
        check.args(["check", "-c", "/nonexistent"]).stderr(closed_pipe()).status().unwrap().code(),
        Some(2)
    );
}

#[test]
fn no_line_is_unbounded_and_a_json_record_stays_json() {
    let folder = tempfile::tempdir().unwrap();
    let kind = "É".repeat(100_000);
    std::fs::write(folder.path().join("odd.yaml"), format!("{{apiVersion: v1, kind: {kind}}}")).unwrap();
    std::fs::write(folder.path().join("spotlevel.yaml"), "pools: [odd.yaml]").unwrap();
    // With no region, the daemon ends just after it has logged the config's warnings.
    for arguments in ["check", "run", "run --log-format json"] {
        let mut command = spotlevel();
        let said =
            finish(command.current_dir(&folder).args(arguments.split(' ')).args(["-c", "spotlevel.yaml"]));
        let line = said.stderr.lines().max_by_key(|line| line.len()).unwrap();
        assert!(line.len() < 5000 && line.contains("bytes left out"), "{arguments}: {line:.300}");
        assert_eq!(line.parse::<Value>().is_ok(), arguments.ends_with("json"));
    }
}
