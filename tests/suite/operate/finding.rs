//! `status` and `explain` finding the daemon that the chart installed, through a real API server.

use std::{path::Path, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use spotlevel_config::DEFAULT_LISTEN;
use spotlevel_http::Access;
use tokio::{net::TcpSocket, sync::watch};

use super::{
    chart::{CLUSTER, helm, helm_release, mounted_config, ready_node},
    fixture::{assert_has_all, busy},
};
use crate::support::{
    kube::ControlPlane,
    process::{Running, eventually, finish, free_address, spotlevel},
    wire::Wire,
};

#[test]
#[ignore = "needs Helm, a Kubernetes control plane and the port 19723"]
fn an_operator_reaches_the_daemon_through_the_kubeconfig_unless_one_runs_on_this_machine() {
    let ((plane, network), wire) = (ControlPlane::with_pod_network(), Wire::in_region("eu-south-1"));
    // Held but not listening, so that the default address refuses and is nobody else's.
    let local = TcpSocket::new_v4().unwrap();
    local.set_reuseaddr(true).unwrap();
    local.bind(DEFAULT_LISTEN).unwrap();
    let admin = &plane.admin_kubeconfig();
    let run =
        |user: &Path, arguments: &str| finish(spotlevel().env("KUBECONFIG", user).args(arguments.split(' ')));
    assert_has_all(
        &run(admin, "status").stderr,
        &["no Service with the label", "no daemon answers at 127.0.0.1"],
    );

    let values = [CLUSTER, "--namespace=kube-system"];
    finish(helm("install", &values).env("KUBECONFIG", admin)).success();
    let operator = &plane.add_operator();
    assert_has_all(&run(admin, "status").stderr, &["cannot reach the Service kube-system/spotlevel", "exec"]);

    let (folder, address) = (mounted_config(&values), free_address());
    let secret = plane.get("/api/v1/namespaces/kube-system/secrets/spotlevel-token");
    let token = BASE64_STANDARD.decode(secret["data"]["token"].as_str().unwrap()).unwrap();
    std::fs::write(folder.path().join("token"), token).unwrap();
    let mut daemon = wire.spotlevel();
    daemon.current_dir(&folder).env("KUBECONFIG", plane.kubeconfig_of("spotlevel"));
    daemon.args(["run", "-c", "spotlevel.yaml", "--token-file", "token", "--listen", &address.to_string()]);
    let _daemon = Running::start(&mut daemon);
    network.route(DEFAULT_LISTEN.port(), address);
    plane.apply(&ready_node("ip-10-0-0-1.ec2.internal", "eu-south-1a", "group").to_string());
    plane.make_a_pod_ready("kube-system");
    let until_it_prints = |arguments: &str, words: &str| {
        eventually(words, || run(operator, arguments).stdout.contains(words).then_some(()));
    };
    until_it_prints("status", "Spot weights");
    until_it_prints("explain node/ip-10-0-0-1.ec2.internal", "spotlevel did not launch it");
    until_it_prints("explain pod/web-0 -n shop", "does not follow shop/web-0");

    // The operator may not list Nodes, so only the daemon can say what the ID means.
    run(operator, "exclude-zone eus1-az2 --for 1h --reason drill").success();
    until_it_prints("status --context test", "Zone excluded: eu-south-1b (operator) for another");
    until_it_prints("status -n kube-system", "drill");
    assert_eq!(run(operator, "exclude-zone eus1-az9").code, Some(2));

    std::fs::write(folder.path().join("wrong"), "wrong").unwrap();
    let wrong = run(operator, &format!("status --token-file {}", folder.path().join("wrong").display()));
    assert_has_all(&wrong.stderr, &["with its token"]);
    let stranger = run(&plane.kubeconfig_of("default"), "status");
    assert_has_all(&stranger.stderr, &["denied `list services in namespace kube-system`"]);

    finish(helm_release("install", "second", &["--create-namespace"]).env("KUBECONFIG", admin)).success();
    assert_has_all(
        &run(admin, "status").stderr,
        &["several daemons: capacity/second, kube-system/spotlevel"],
    );
    run(admin, "explain shop/web-0 --daemon-namespace kube-system").success();

    let (_status, statuses) = watch::channel(Arc::new(busy()));
    let listener = plane.block_on(async { local.listen(8).unwrap() });
    plane.runtime.spawn(spotlevel_http::serve(listener, statuses, Access::Anyone));
    assert_eq!(run(operator, "status -o json").json()["mode"], "provision");
    assert_eq!(run(operator, "status -o json --context test").json()["mode"], "observe");
}
