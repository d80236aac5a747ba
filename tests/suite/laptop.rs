//! Ways into an account and a cluster from a laptop: `aws login`, and a proxy.

use std::{net::SocketAddr, process::Command};

use axum::routing::get;
use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::{
    process::{finish, spotlevel},
    proxy::Proxy,
    wire::Wire,
};

const REGION: &str = "eu-south-1";
const PROBE: [&str; 4] = ["probe", "--region", REGION, "--output=json"];

#[test]
fn a_profile_from_aws_login_gives_credentials() {
    let (wire, home) = (Wire::in_region(REGION), TempDir::new().unwrap());
    let (session, cache) = ("arn:aws:iam::000000000000:user/test", home.path().join(".aws/login/cache"));
    std::fs::create_dir_all(&cache).unwrap();
    std::fs::write(home.path().join(".aws/config"), format!("[profile work]\nlogin_session = {session}\n"))
        .unwrap();
    let mut command = wire.spotlevel();
    command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    command.env("HOME", home.path()).env("AWS_PROFILE", "work").args(PROBE);

    let signed_out = finish(&mut command);
    assert!(signed_out.code == Some(1) && signed_out.stderr.contains("`aws login`"), "{}", signed_out.stderr);
    assert_eq!(wire.requests().len(), 0);

    let token = json!({
        "accessToken": {
            "accessKeyId": "test", "secretAccessKey": "test", "sessionToken": "test",
            "accountId": "000000000000", "expiresAt": "2100-01-01T00:00:00Z",
        },
        "tokenType": "aws_sigv4", "refreshToken": "test", "idToken": "test", "clientId": "test", "dpopKey": "test",
    });
    std::fs::write(cache.join(format!("{}.json", hex::encode(Sha256::digest(session)))), token.to_string())
        .unwrap();
    assert_eq!(finish(&mut command).json()["region"], REGION);
}

/// The servers behind the proxy speak no TLS, so a call that goes round it fails.
#[test]
#[ignore = "needs openssl"]
fn aws_is_reached_through_https_proxy_unless_no_proxy_lists_it() {
    let wire = Wire::in_region(REGION);
    let (proxy, endpoint) = (Proxy::to(wire.address()), format!("https://{}", wire.address()));
    let mut command = spotlevel();
    command.env("AWS_ENDPOINT_URL", &endpoint).env("SSL_CERT_FILE", proxy.certificate());
    command.env("HTTPS_PROXY", proxy.url()).args(PROBE);
    assert_eq!(finish(&mut command).json()["region"], REGION);

    let direct = finish(command.env("NO_PROXY", "127.0.0.1")).stderr;
    assert!(direct.contains(&format!("cannot reach the AWS endpoint {endpoint}: ")), "{direct}");
}

#[test]
#[ignore = "needs openssl"]
fn kubernetes_is_reached_through_the_proxy_that_kubectl_would_use() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let server = runtime.block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let refusing = axum::Router::new().fallback(get(async || axum::http::StatusCode::UNAUTHORIZED));
        tokio::spawn(async { axum::serve(listener, refusing).await });
        address
    });
    let proxy = Proxy::to(server);
    // By name, so that NO_PROXY can tell the proxy from the server.
    let url = proxy.url().replace("127.0.0.1", "localhost");
    for (own, variables, is_reached) in [
        (None, &[][..], false),
        (None, &[("HTTPS_PROXY", url.as_str())], true),
        (None, &[("https_proxy", url.trim_start_matches("http://"))], true),
        (None, &[("HTTPS_PROXY", url.as_str()), ("NO_PROXY", "localhost")], true),
        (None, &[("HTTPS_PROXY", url.as_str()), ("NO_PROXY", "127.0.0.1")], false),
        (Some(url.as_str()), &[("NO_PROXY", "localhost,127.0.0.1")], true),
    ] {
        let (_folder, mut command) = pausing(server, &proxy, own);
        let said = finish(command.envs(variables.iter().copied())).stderr;
        let expected =
            if is_reached { "does not accept these credentials" } else { "cannot reach the Kubernetes API" };
        assert!(said.contains(expected) && said.contains(&server.to_string()), "{variables:?}: {said}");
    }
}

fn pausing(server: SocketAddr, proxy: &Proxy, proxy_url: Option<&str>) -> (TempDir, Command) {
    let cluster = json!({"server": format!("https://{server}"), "certificate-authority": proxy.certificate(), "proxy-url": proxy_url});
    let kubeconfig = json!({
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": "test"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    });
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("config"), kubeconfig.to_string()).unwrap();
    let mut command = spotlevel();
    command.env("KUBECONFIG", folder.path().join("config")).arg("pause");
    (folder, command)
}
