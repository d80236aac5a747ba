//! `spotlevel status` and `spotlevel explain`.

use std::net::SocketAddr;

use itertools::Itertools;
use spotlevel_core::model::{Node, labels};
use spotlevel_engine::status::{Mode, Status};

use super::fixture::{assert_has_all, busy, busy_with_names, follower_of, on_loopback, serve};
use crate::support::process::{Finished, finish, free_address, spotlevel};

fn run(address: SocketAddr, arguments: &[&str]) -> Finished {
    finish(spotlevel().args(arguments).args(["--addr", &address.to_string()]))
}

#[test]
fn status_shows_what_the_page_does() {
    let served = serve(busy());
    let stdout = run(served.address, &["status"]).success().stdout;
    assert_has_all(
        &stdout.split_whitespace().join(" "),
        &[
            "cluster prod in eu-south-1, mode provision",
            "Paused: disruption",
            "Zone excluded: eu-south-1c (operator) for another 2h",
            "Paused: disruption in pool general for another 30m, until 2026-03-01T12:30:00Z, with the reason \"prod is busy\"; \
             undo it with `spotlevel resume --pool general`",
            "unknown zone eu-south-1z",
            "Problem: pricing:GetProducts is denied",
            "default arm64 0.80 eu-south-1b 90 30 50% 90%",
            "arm64 eu-south-1a 0.25 short █▁ 3 4",
            "0 of 2: capacity the zone has no live Spot node",
            "2 too-large 20m shop/web-0: it asks for 400 vCPUs",
            "ip-10-0-1-7 rebalance 10m the budget shop/web",
            "terminate ip-10-0-1-9 and 1 more interrupted 3m launch 2 nodes in eu-south-1b eu-south-1a is short",
            "node join 10 44.0s 52.0s 60.0s",
        ],
    );
    assert!(!stdout.contains("SIMULATED"));
    assert_eq!(run(served.address, &["status", "-o", "json"]).json()["balance"][0]["skew"], 0.8);
}

#[test]
fn a_pause_from_unreadable_brakes_names_the_command_that_lifts_it() {
    for (brakes_error, undo) in [(None, "resume"), (Some("not JSON".to_owned()), "resume --all")] {
        let served = serve(Status { brakes_error, ..busy() });
        let stdout = run(served.address, &["status"]).success().stdout;
        assert_has_all(&stdout, &[&format!("undo it with `spotlevel {undo}`")]);
    }
}

#[test]
fn both_commands_open_by_saying_that_data_is_simulated() {
    let served = serve(Status { simulated: true, ..busy() });
    for command in [&["status"][..], &["explain", "shop/web-0"]] {
        assert!(run(served.address, command).success().stdout.starts_with("SIMULATED"));
    }
}

#[test]
fn names_cannot_send_control_codes_to_the_terminal() {
    let hostile = "\u{1b}[2J ?#%";
    let served = serve(busy_with_names(hostile));
    for command in [&["status"][..], &["explain", &format!("shop/web-0{hostile}")]] {
        let stdout = run(served.address, command).success().stdout;
        assert!(stdout.contains("400 vCPUs\u{fffd}[2J") && !stdout.contains('\u{1b}'), "{stdout}");
    }
}

#[test]
fn explain_says_why_a_pod_waits_or_that_it_does_not() {
    let served = serve(busy());
    let explain = |pod| run(served.address, &["explain", pod]).success().stdout;
    assert_eq!(explain("shop/web-0"), "shop/web-0 has waited 20m (too-large).\nit asks for 400 vCPUs\n");
    assert_has_all(&explain("other/web-0"), &["is not waiting"]);
    served.status.send_replace(Status { mode: Mode::Observe, provisioner: None, ..busy() }.into());
    assert_has_all(&explain("shop/web-0"), &["provisioner is off"]);
}

#[test]
fn explain_takes_a_pod_as_kubectl_names_it() {
    let (served, folder) = (serve(busy()), tempfile::tempdir().unwrap());
    let kubeconfig = folder.path().join("kubeconfig");
    let text = "{current-context: a, contexts: [{name: a, context: {cluster: a, namespace: team}}]}";
    std::fs::write(&kubeconfig, text).unwrap();
    for (arguments, pod) in [
        ("pod/web-0 -n shop", "shop/web-0"),
        ("pods/web-0", "team/web-0"),
        ("web-0 -n shop", "shop/web-0"),
        ("shop/web-0", "shop/web-0"),
        ("pod/web-0 -n node", "node/web-0"),
    ] {
        let mut explain = spotlevel();
        explain.env("KUBECONFIG", &kubeconfig).args([
            "explain",
            "-o",
            "json",
            "--addr",
            &served.address.to_string(),
        ]);
        assert_eq!(finish(explain.args(arguments.split(' '))).json()["pod"], pod);
    }
    assert_eq!(run(served.address, &["explain", "pod/web-0", "-o", "json"]).json()["pod"], "default/web-0");
    assert_eq!(run(served.address, &["explain", "deployment/web", "-n", "shop"]).code, Some(2));
}

#[test]
fn explain_says_why_a_node_was_launched_and_what_holds_it() {
    let pair = |key: &str, value: &str| [(key.to_owned(), value.to_owned())].into();
    let own = Node {
        name: "ip-10-0-1-7".into(),
        labels: pair(labels::POOL, "general"),
        annotations: pair(labels::LAUNCH_REASON_ANNOTATION, "its zone was behind"),
        ..Node::default()
    };
    let other = Node { name: "theirs".into(), ..Node::default() };
    let served = serve(Status { nodes: [own.into(), other.into()].into(), ..busy() });
    let explain = |node| run(served.address, &["explain", node]);
    assert_has_all(
        &explain("node/ip-10-0-1-7").success().stdout,
        &[
            "launched: its zone was behind",
            "leave for 10m (rebalance)",
            "the budget shop/web",
            "paused in pool general",
        ],
    );
    assert_has_all(&explain("node/theirs").success().stdout, &["spotlevel did not launch it"]);
    let unknown = explain("node/nope");
    assert_eq!(unknown.code, Some(1));
    assert_has_all(&unknown.stderr, &["no Node named nope"]);
}

#[test]
fn a_daemon_that_cannot_answer_gives_the_cause_and_the_fix() {
    let follower = serve(follower_of(Some("spotlevel-a")));
    let (stranger, _runtime) =
        on_loopback(|listener| async { axum::serve(listener, axum::Router::new()).await.unwrap() });
    for (address, words) in [
        (free_address(), ["Connection refused", "port-forward"]),
        (follower.address, ["follower", "ask spotlevel-a"]),
        (stranger, ["HTTP 404", "--addr"]),
    ] {
        for command in [&["status"][..], &["explain", "shop/web-0"]] {
            let finished = run(address, command);
            assert_eq!((finished.code, finished.stdout.as_str()), (Some(1), ""));
            assert_has_all(&finished.stderr, &words);
        }
    }
}

#[test]
fn a_malformed_address_or_pod_is_bad_input() {
    let tls = format!("https://{}", free_address());
    for (arguments, words) in [
        (&["status", "--addr", "not an address"][..], "is not an address"),
        (&["status", "--addr", &tls], "http://HOST:PORT"),
        (&["explain", "web-0", "--addr", &tls], "NAMESPACE/NAME"),
    ] {
        let finished = finish(spotlevel().args(arguments));
        assert_eq!(finished.code, Some(2));
        assert_has_all(&finished.stderr, &[words]);
    }
}
