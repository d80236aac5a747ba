//! The HTTP routes and their limits.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    sync::Arc,
    time::Duration,
};

use serde_json::{Value, json};
use spotlevel_core::{model::ObjectKey, plan::WaitReason};
use spotlevel_engine::status::{Status, WaitingReport};
use spotlevel_http::{self as http, MOST_CONNECTIONS};
use tokio::io::AsyncReadExt;

use super::fixture::{assert_has_all, busy, follower_of, on_loopback, serve};
use crate::support::process::{free_address, http_get};

/// The whole response, or as much of it as came before the server hung up.
fn send(address: SocketAddr, request: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    let _cut_off = stream.write_all(request.as_bytes());
    let mut response = Vec::new();
    let _reset = stream.read_to_end(&mut response);
    String::from_utf8(response).unwrap()
}

fn ask(address: SocketAddr, method_and_path: &str) -> String {
    send(address, &format!("{method_and_path} HTTP/1.1\r\nHost: test\r\n\r\n"))
}

fn json_at(address: SocketAddr, path: &str) -> Value {
    serde_json::from_str(&http_get(address, path).unwrap()).unwrap()
}

#[test]
fn a_starting_daemon_is_healthy_before_it_is_ready() {
    let served = serve(Status::default());
    assert_has_all(&ask(served.address, "GET /-/healthy"), &["200 OK"]);
    assert_has_all(&ask(served.address, "GET /-/ready"), &["503"]);
    served.status.send_replace(Arc::new(busy()));
    assert_has_all(&ask(served.address, "GET /-/ready"), &["200 OK"]);
}

#[test]
fn a_daemon_that_has_stopped_is_not_healthy() {
    let (_, status) = tokio::sync::watch::channel(Arc::new(busy()));
    let (address, _runtime) = on_loopback(|listener| http::serve(listener, status, http::Access::Anyone));
    assert_has_all(&ask(address, "GET /-/healthy"), &["503", "stopped"]);
}

/// The request blocks this runtime's only thread, as a long step of the daemon would.
#[tokio::test]
async fn a_scrape_is_answered_while_the_daemons_runtime_is_busy() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let (_sender, status) = tokio::sync::watch::channel(Arc::new(busy()));
    let _server = http::Server::start(listener, status, http::Access::Anyone).unwrap();
    assert_has_all(&http_get(address, "/metrics").unwrap(), &["spotlevel_leader 1"]);
}

#[test]
fn the_weights_route_gives_zones_and_offerings() {
    let served = serve(busy());
    let weights = json_at(served.address, "/api/v1/weights");
    assert_eq!(
        weights["zones"][0],
        json!({"zone": "eu-south-1a", "zoneId": "eus1-az3", "arch": "arm64", "weight": 0.25, "short": true,
            "shortSince": "2026-03-01T11:48:00Z", "source": "launches", "lastEvidence": "2026-03-01T11:58:00Z", "uncertainty": 0.12})
    );
    assert_eq!(weights["offerings"][0]["instanceType"], "m7g.xlarge");
    assert_eq!(weights["offerings"][0]["launchChance"], 0.2);
}

#[test]
fn every_json_route_says_whether_it_is_simulated() {
    for simulated in [true, false] {
        let served = serve(Status { simulated, ..busy() });
        for path in ["/api/v1/status", "/api/v1/weights", "/api/v1/explain/shop/web-0"] {
            assert_eq!(json_at(served.address, path)["simulated"], simulated, "{path}");
        }
    }
}

#[test]
fn the_status_stays_small_with_a_hundred_thousand_waiting_pods_and_each_can_be_explained() {
    let mut status = busy();
    let now = status.now;
    let report = status.provisioner.as_mut().unwrap();
    let pods = (0..100_000).map(|index| WaitingReport {
        pod: ObjectKey::new("batch", format!("job-{index}")),
        since: now - Duration::from_secs(index),
        reason: if index % 4 == 0 { WaitReason::Quota } else { WaitReason::NodeStarting },
        message: format!("message {index}"),
    });
    report.waiting = Arc::new(pods.collect());
    report.drains = vec![report.drains[0].clone(); 5_000];
    let served = serve(status);

    let text = http_get(served.address, "/api/v1/status").unwrap();
    assert!(text.len() < 20_000, "{} bytes", text.len());
    let overview: http::Overview = serde_json::from_str(&text).unwrap();
    let counts: Vec<_> = overview.waiting_by_reason.iter().map(|group| (group.reason, group.pods)).collect();
    assert_eq!(counts, [(WaitReason::NodeStarting, 75_000), (WaitReason::Quota, 25_000)]);
    assert_eq!(overview.status.provisioner.unwrap().waiting[0].pod.to_string(), "batch/job-99999");
    assert_eq!(
        json_at(served.address, "/api/v1/explain/batch/job-54321")["waiting"]["message"],
        "message 54321"
    );
}

#[test]
fn a_follower_answers_with_the_leaders_data_but_keeps_its_own_metrics() {
    let leader = serve(busy());
    let follower = serve(follower_of(Some(&format!("spotlevel-a@{}", leader.address))));
    for path in ["/api/v1/status", "/api/v1/weights", "/api/v1/explain/shop/web-0"] {
        assert_eq!(json_at(follower.address, path), json_at(leader.address, path), "{path}");
    }
    assert!(http_get(follower.address, "/metrics").unwrap().ends_with("spotlevel_leader 0\n"));
}

#[test]
fn a_follower_that_cannot_reach_the_leader_names_it() {
    for leader in ["spotlevel-a".to_owned(), format!("spotlevel-a@{}", free_address())] {
        let follower = serve(follower_of(Some(&leader)));
        assert_has_all(&ask(follower.address, "GET /api/v1/weights"), &["503", "ask spotlevel-a"]);
        assert_eq!(json_at(follower.address, "/api/v1/status")["leader"], false);
    }
}

#[test]
fn two_followers_do_not_pass_a_request_back_and_forth() {
    let first = serve(follower_of(None));
    let second = serve(follower_of(Some(&format!("first@{}", first.address))));
    first.status.send_replace(Arc::new(follower_of(Some(&format!("second@{}", second.address)))));
    assert_has_all(&ask(first.address, "GET /api/v1/weights"), &["503", "ask first"]);
}

#[test]
fn nothing_can_be_written_and_a_wrong_path_lists_the_right_ones() {
    let served = serve(busy());
    for request in ["POST /api/v1/status", "PUT /metrics", "DELETE /"] {
        assert_has_all(&ask(served.address, request), &["405"]);
    }
    assert_has_all(&ask(served.address, "GET /status"), &["404", "/api/v1/status"]);
}

#[test]
fn a_request_with_oversized_headers_is_refused() {
    let served = serve(busy());
    let with_cookie = |bytes| {
        send(served.address, &format!("GET /-/healthy HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(bytes)))
    };
    assert_has_all(&with_cookie(16_000), &["200 OK"]);
    assert!(!with_cookie(100_000).contains("200 OK"));
}

#[test]
fn idle_clients_cannot_crowd_out_the_health_check() {
    let served = serve(busy());
    let mut idle: Vec<_> =
        (0..MOST_CONNECTIONS).map(|_| TcpStream::connect(served.address).unwrap()).collect();
    assert_has_all(&ask(served.address, "GET /-/healthy"), &["200 OK"]);

    let _closed = idle[0].write_all(b"GET /-/healthy HTTP/1.1\r\n\r\n");
    assert_eq!(idle[0].read(&mut [0]).unwrap_or(0), 0, "the oldest connection made room");
}

#[tokio::test(start_paused = true)]
async fn a_client_that_sends_nothing_is_dropped() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = tokio::net::TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let (_sender, status) = tokio::sync::watch::channel(Arc::new(busy()));
    tokio::spawn(http::serve(listener, status, http::Access::Anyone));
    // Short steps, because the paused clock would leap to one long deadline before the socket is polled.
    for _second in 0..3_600 {
        if let Ok(read) = tokio::time::timeout(Duration::from_secs(1), client.read(&mut [0])).await {
            return assert_eq!(read.unwrap(), 0);
        }
    }
    panic!("the connection is still open after an hour");
}
