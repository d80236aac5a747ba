//! Steering a stand-in Karpenter through the real API server's admission, under the chart's rights.

use std::{fs, net::SocketAddr, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use spotlevel_core::model::labels;

use super::{
    karpenter::{Karpenter, NODE_CLAIMS, ZONES, values},
    rig::{Daemon, REGION, Rig, timed},
};
use crate::support::{
    kube::ChartMode,
    process::{Running, eventually, finish, free_address, http_get, isolated, spotlevel},
};

const MAKE_CERTIFICATE: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=spotlevel \
    -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt";

fn make_certificate(folder: &Path) {
    finish(isolated("openssl").args(MAKE_CERTIFICATE.split_whitespace()).current_dir(folder)).success();
}

/// A new certificate, and a webhook that trusts only that one.
fn install_webhook(rig: &Rig, address: SocketAddr) {
    fs::create_dir_all(rig.plane.file("steer")).unwrap();
    make_certificate(&rig.plane.file("steer"));
    let authority = BASE64_STANDARD.encode(fs::read(rig.plane.file("steer/tls.crt")).unwrap());
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "spotlevel"},
        "webhooks": [{
            "name": "nodeclaims.spotlevel.io",
            "clientConfig": {"url": format!("https://{address}/nodeclaims"), "caBundle": authority},
            "rules": [{"apiGroups": ["karpenter.sh"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["nodeclaims"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "failurePolicy": "Ignore",
        }],
    });
    rig.plane.apply(&configuration.to_string());
}

/// Returns once it is ready.
fn start(rig: &Rig, webhook: SocketAddr, rebalance: bool, flags: &[&str]) -> Daemon {
    let (address, file) = (free_address(), rig.plane.file(&format!("steer/{}.yaml", webhook.port())));
    let config = json!({
        "region": REGION,
        "listen": address,
        "steer": {"enabled": true, "listen": webhook, "rebalance": rebalance},
        "provisioner": {"steadyFor": "1s", "leaseDuration": "20s"},
    });
    fs::write(&file, config.to_string()).unwrap();
    let mut command = rig.wire.spotlevel();
    let process =
        Running::start(command.env("KUBECONFIG", &rig.kubeconfig).args(["run", "-c"]).arg(file).args(flags));
    eventually("the daemon to be ready", || {
        assert!(!process.output().contains("error: "), "the daemon has failed");
        http_get(address, "/-/ready")
    });
    Daemon { process, address }
}

/// The status code and the body.
fn post(rig: &Rig, webhook: SocketAddr, body: &str) -> (String, String) {
    fs::write(rig.plane.file("steer/body"), body).unwrap();
    let mut curl = isolated("curl");
    curl.current_dir(rig.plane.file("steer"))
        .args("-s --cacert tls.crt --data-binary @body -w \n%{http_code}".split(' '));
    let output = finish(curl.arg(format!("https://{webhook}/nodeclaims"))).stdout;
    let (body, code) = output.rsplit_once('\n').unwrap();
    (code.to_owned(), body.to_owned())
}

/// The claim as it would be stored, by a server-side dry run.
fn trial(rig: &Rig, claim: &Value) -> Value {
    rig.plane.call("POST", &format!("{NODE_CLAIMS}?dryRun=All"), claim)
}

fn is_level(nodes: [usize; 3]) -> bool {
    nodes.iter().all(|one| nodes.iter().all(|other| one.abs_diff(*other) <= 1))
}

#[test]
#[ignore = "needs a control plane, helm, openssl, curl and Karpenter's CRDs"]
fn karpenter_is_steered_from_a_dry_run_to_level_zones_and_goes_on_alone() {
    let (rig, webhook) = (Rig::start(ChartMode::SteerDryRun), free_address());
    let mut karpenter = Karpenter::install(&rig.plane);
    install_webhook(&rig, webhook);
    let unchanged = trial(&rig, &karpenter.new_claim())["spec"].take();

    let mut dry_run = start(&rig, webhook, false, &["--dry-run"]);
    assert!(karpenter.provision(3).iter().all(|claim| claim["spec"] == unchanged));
    for zone in ZONES {
        dry_run.until_metric("spotlevel_dry_run_zone_vcpus", &[zone, "arm64"], 8.0);
    }
    assert_eq!(karpenter.nodes_by_zone(), [0, 0, 3]);
    assert!(dry_run.process.sigterm().success());
    assert!(!rig.plane.calls_by("spotlevel").iter().any(|call| call.is_write()));

    // The API server calls only the follower.
    rig.plane.install_chart_rights(ChartMode::Steer);
    let leaders_webhook = free_address();
    let mut leader = start(&rig, leaders_webhook, false, &[]);
    let mut follower = start(&rig, webhook, false, &[]);
    assert_eq!(follower.metric("spotlevel_leader", &[]), Some(0.0));
    rig.deploy(160);
    let steered = karpenter.provision(20);
    rig.until_running(160);
    assert!(is_level(karpenter.nodes_by_zone()), "{:?}", karpenter.nodes_by_zone());
    for claim in &steered {
        let reason = claim["metadata"]["annotations"][labels::LAUNCH_REASON_ANNOTATION].as_str().unwrap();
        assert!(reason.contains(values(claim, labels::ZONE).unwrap()[0]), "{reason}");
        assert_eq!(claim["spec"]["requirements"][0], unchanged["requirements"][0]);
    }
    answers_whatever_is_posted(&rig, &karpenter, [webhook, leaders_webhook]);
    leader.until_metric("spotlevel_steer_reviews_total", &["steered"], 20.0);

    // The certificate is replaced under both, and the emptiest zone runs out of Spot.
    install_webhook(&rig, webhook);
    let next_zone = |karpenter: &Karpenter<'_>| {
        let zone = values(&trial(&rig, &karpenter.new_claim()), labels::ZONE)?[0].to_owned();
        ZONES.into_iter().find(|it| *it == zone)
    };
    eventually("the new certificate", || (post(&rig, webhook, "").0 == "400").then_some(()));
    eventually("the leader's too", || (post(&rig, leaders_webhook, "").0 == "400").then_some(()));
    let dry = eventually("the API server to trust it", || next_zone(&karpenter));
    karpenter.without_spot.insert(dry);
    karpenter.provision(1);
    leader.until_metric("spotlevel_steer_failed_claims_total", &["capacity"], 1.0);
    karpenter.provision(4);
    assert_eq!(karpenter.failures, 1);
    assert_eq!(karpenter.count_by(labels::CAPACITY_TYPE), [("spot".to_owned(), 27)].into());
    assert_eq!(leader.metric("spotlevel_steer_missed_claims_total", &[]), Some(0.0));
    karpenter.without_spot.clear();

    leader.process.sigkill();
    assert!(karpenter.provision(1).iter().all(|claim| claim["spec"] == unchanged), "a follower fails open");
    follower.process.sigkill();
    assert!(karpenter.provision(2).iter().all(|claim| claim["spec"] == unchanged));
    assert!(karpenter.drifted().is_empty() && !is_level(karpenter.nodes_by_zone()));

    rebalances(&rig, &mut karpenter, webhook);
    keeps_to_the_zones_with_a_subnet(&rig, &karpenter, webhook);
    rig.assert_the_chart_grants_enough();
    assert!(rig.wire.region.known_instances().is_empty());
}

fn answers_whatever_is_posted(rig: &Rig, karpenter: &Karpenter<'_>, webhooks: [SocketAddr; 2]) {
    for webhook in webhooks {
        let answer = |operation: &str, object: Value| {
            let request = json!({"uid": "the-uid", "operation": operation, "dryRun": true, "object": object});
            let review =
                json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
            let answer: Value = post(rig, webhook, &review.to_string()).1.parse().unwrap();
            assert_eq!((&answer["apiVersion"], &answer["kind"]), (&review["apiVersion"], &review["kind"]));
            assert_eq!(
                (&answer["response"]["uid"], &answer["response"]["allowed"]),
                (&json!("the-uid"), &json!(true))
            );
            answer["response"]["patchType"].clone()
        };
        assert_eq!(answer("CREATE", karpenter.new_claim()), "JSONPatch");
        assert_eq!(answer("UPDATE", karpenter.new_claim()), Value::Null);
        assert_eq!(answer("CREATE", json!({"spec": {"requirements": 7}})), Value::Null);
        assert_eq!(post(rig, webhook, "{}").0, "400");
        assert_eq!(post(rig, webhook, &" ".repeat((1 << 20) + 1)).0, "413");
    }
    // An entry that is no list is replaced in its place, and a claim need have no annotation.
    let mut claim = karpenter.new_claim();
    claim["metadata"]["annotations"].take();
    let entry = json!({"key": labels::ZONE, "operator": "NotIn", "values": [ZONES[0]]});
    claim["spec"]["requirements"].as_array_mut().unwrap().push(entry);
    let stored = trial(rig, &claim);
    assert!(matches!(values(&stored, labels::ZONE).unwrap()[..], [zone] if zone != ZONES[0]));
    assert_eq!(stored["spec"]["requirements"].as_array().unwrap().len(), 4);
}

fn rebalances(rig: &Rig, karpenter: &mut Karpenter<'_>, webhook: SocketAddr) {
    rig.plane.install_chart_rights(ChartMode::SteerAndRebalance);
    let mut daemon = start(rig, webhook, true, &[]);
    timed("a mark", || !karpenter.drifted().is_empty());
    rig.as_admin("pause").success();
    timed("the mark to be taken back", || karpenter.drifted().is_empty());
    assert!(!rig.plane.get(NODE_CLAIMS).to_string().contains("spotlevel/original"));
    rig.as_admin("resume").success();
    timed("the zones to be level", || {
        let drifted = karpenter.drifted();
        assert!(drifted.len() <= 1, "{drifted:?}");
        drifted.iter().for_each(|claim| karpenter.replace(claim));
        is_level(karpenter.nodes_by_zone())
    });
    rig.until_running(160);
    assert!(daemon.process.sigterm().success());
}

/// Neither the pool nor its claims name a zone, so only the class's status says where they can launch.
fn keeps_to_the_zones_with_a_subnet(rig: &Rig, karpenter: &Karpenter<'_>, webhook: SocketAddr) {
    let _daemon = start(rig, webhook, false, &[]);
    let next = || values(&trial(rig, &karpenter.new_claim()), labels::ZONE).map(|zones| zones.concat());
    let first = next().unwrap();
    karpenter.report_subnets(ZONES.into_iter().filter(|zone| *zone != first));
    timed("another zone", || next().is_some_and(|zone| zone != first));
}

#[test]
#[ignore = "needs openssl"]
fn steering_that_cannot_work_is_refused_at_once() {
    let (folder, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    make_certificate(folder.path());
    make_certificate(other.path());
    for (more, words) in [
        (json!({"tls": {"certificate": "absent.crt"}}), "absent.crt"),
        (json!({"tls": {"certificate": "tls.key"}}), "holds no certificate"),
        (json!({"tls": {"key": "tls.crt"}}), "holds no private key"),
        (json!({"tls": {"key": other.path().join("tls.key")}}), "is not the key of"),
        (json!({"listen": "127.0.0.1:19723"}), "another port"),
    ] {
        let mut steer = json!({"enabled": true});
        steer.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let file = folder.path().join("spotlevel.yaml");
        fs::write(&file, json!({"region": REGION, "steer": steer}).to_string()).unwrap();
        let refused = finish(spotlevel().args(["run", "-c"]).arg(file));
        assert!(refused.code == Some(2) && refused.stderr.contains(words), "{more}: {}", refused.stderr);
    }
}

#[test]
fn a_daemon_steers_or_provisions_but_not_both() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "cluster: {name: prod}\nsteer: {enabled: true}\nprovisioner: {enabled: true}\n")
        .unwrap();
    let refused = finish(spotlevel().args(["check", "-c"]).arg(file.path()));
    assert!(refused.code == Some(2) && refused.stderr.contains("enable only one"), "{}", refused.stderr);
}
