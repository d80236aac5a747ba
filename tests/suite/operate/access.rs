//! Who may read the routes that name pods.

use std::net::SocketAddr;

use axum::http::{HeaderMap, Uri};
use serde_json::{Value, json};
use spotlevel_http::{Access, TokenFile};
use tempfile::NamedTempFile;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::fixture::{assert_has_all, busy, follower_of, on_loopback, serve_to};
use crate::support::{
    process::{Running, eventually, finish, free_address, http_get, spotlevel},
    wire::Wire,
};

const PRIVATE: [&str; 3] = ["/", "/api/v1/status", "/api/v1/explain/shop/web-0"];

fn token_file(text: &str) -> (NamedTempFile, Access) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let access = Access::Restricted(Some(TokenFile(file.path().to_owned())));
    (file, access)
}

/// The whole response to a request from another pod, as a service mesh would pass it on.
#[tokio::main(flavor = "current_thread")]
pub async fn from_elsewhere(address: SocketAddr, path: &str, token: Option<&str>) -> String {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.6:0".parse().unwrap()).unwrap();
    let mut stream = socket.connect(address).await.unwrap();
    let header = token.map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
    stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: test\r\n{header}\r\n").as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    response
}

#[test]
fn another_pod_can_scrape_and_probe_but_needs_the_token_for_whatever_names_pods() {
    let (file, access) = token_file("secret\n");
    let leader = serve_to(access.clone(), busy());
    let follower = serve_to(access, follower_of(Some(&format!("a@{}", leader.address))));
    for address in [leader.address, follower.address] {
        for path in ["/metrics", "/-/healthy", "/-/ready", "/api/v1/weights"] {
            assert_has_all(&from_elsewhere(address, path, None), &["200 OK"]);
        }
        for path in PRIVATE {
            assert!(http_get(address, path).is_some(), "{path}");
            assert_has_all(&from_elsewhere(address, path, Some("secret")), &["200 OK"]);
            for wrong in [None, Some("other")] {
                assert_has_all(&from_elsewhere(address, path, wrong), &["403", "kubectl port-forward"]);
            }
        }
    }
    assert_has_all(&from_elsewhere(leader.address, "/api/v1/nodes/any", None), &["403"]);
    std::fs::write(&file, "").unwrap();
    for token in [None, Some(""), Some("secret")] {
        assert_has_all(&from_elsewhere(leader.address, "/api/v1/status", token), &["403"]);
    }
}

#[test]
fn a_follower_passes_on_the_query_with_its_own_token() {
    let echo = async |uri: Uri, headers: HeaderMap| {
        json!([uri.to_string(), headers["authorization"].to_str().unwrap()]).to_string()
    };
    let (leader, _runtime) = on_loopback(|listener| async move {
        axum::serve(listener, axum::Router::new().fallback(echo)).await.unwrap()
    });
    let (_file, access) = token_file("secret");
    let follower = serve_to(access, follower_of(Some(&format!("a@{leader}"))));
    let target = "/api/v1/status?format=csv&since=1%20h";
    let received: Value = http_get(follower.address, target).unwrap().parse().unwrap();
    assert_eq!(received, json!([target, "Bearer secret"]));
}

#[test]
fn a_daemon_that_follows_no_pod_is_open_unless_it_has_a_token() {
    let (wire, (file, _)) = (Wire::in_region("eu-south-1"), token_file("secret"));
    for (token, answer) in [(None, "200 OK"), (Some(file.path()), "403")] {
        let (address, mut daemon) = (free_address(), wire.spotlevel());
        daemon.args(["run", "--region", "eu-south-1", "--listen", &address.to_string()]);
        let _daemon = Running::start(daemon.envs(token.map(|path| ("SPOTLEVEL_TOKEN_FILE", path))));
        eventually("the daemon to listen", || http_get(address, "/-/healthy"));
        assert_has_all(&from_elsewhere(address, "/api/v1/status", None), &[answer]);
    }
}

#[test]
fn an_empty_token_is_refused() {
    let (file, _) = token_file("\n");
    let refused = finish(spotlevel().args(["run", "--token-file"]).arg(file.path()));
    assert_eq!(refused.code, Some(2));
    assert_has_all(&refused.stderr, &["the file is empty", "fix:"]);
}
