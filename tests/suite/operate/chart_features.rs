//! What the chart sets up for steering and for the history.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use spotlevel_config as config;
use spotlevel_core::model::labels;

use super::{
    chart::{CLUSTER, helm, mounted_config, object, render},
    fixture::{assert_has_all, items},
};
use crate::{
    cluster::karpenter::{Karpenter, NODE_CLAIMS},
    support::{
        kube::ControlPlane,
        process::{Running, eventually, finish, free_address},
        wire::Wire,
    },
};

const STEER: &str = "--set=config.steer.enabled=true";

fn volume(objects: &[Value], name: &str) -> Value {
    let volumes = &object(objects, "Deployment", "spotlevel")["spec"]["template"]["spec"]["volumes"];
    items(volumes).find(|volume| volume["name"] == name).cloned().unwrap_or_default()
}

#[test]
#[ignore = "needs Helm"]
fn values_that_cannot_work_together_are_refused_with_their_fix() {
    for (values, words) in [
        ("config.steer.enabled=true,config.provisioner.enabled=true", "either steers"),
        ("config.steer.enabled=true,config.steer.listen=127.0.0.1:1", "under `webhook`"),
        ("config.steer.enabled=true,webhook.tlsSecret=mine", "webhook.caBundle"),
        ("config.steer.enabled=true,webhook.port=19723", "must differ"),
        ("config.history.dir=history", "absolute path"),
        ("persistence.enabled=true", "ReadWriteMany"),
    ] {
        assert_has_all(&finish(&mut helm("template", &["--set", values])).stderr, &[words]);
    }
}

#[test]
#[ignore = "needs Helm"]
fn the_webhooks_certificate_can_come_from_cert_manager_or_a_secret_of_the_users() {
    let issued = render(&[STEER, "--set=webhook.certManager.enabled=true"]);
    let certificate = &object(&issued, "Certificate", "spotlevel-webhook")["spec"];
    assert_eq!(certificate["dnsNames"], json!(["spotlevel.capacity.svc"]));
    assert_eq!(certificate["secretName"], volume(&issued, "tls")["secret"]["secretName"]);
    object(&issued, "Issuer", certificate["issuerRef"]["name"].as_str().unwrap());
    let webhook = object(&issued, "MutatingWebhookConfiguration", "spotlevel");
    assert_eq!(
        webhook["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
        "capacity/spotlevel-webhook"
    );

    let authority = "-----BEGIN CERTIFICATE-----";
    let own = render(&[STEER, &format!("--set=webhook.tlsSecret=mine,webhook.caBundle={authority}")]);
    assert_eq!(volume(&own, "tls")["secret"]["secretName"], "mine");
    let webhook = &object(&own, "MutatingWebhookConfiguration", "spotlevel")["webhooks"][0];
    assert_eq!(webhook["clientConfig"]["caBundle"], BASE64_STANDARD.encode(authority));
    assert!(issued.iter().chain(&own).all(|object| object["type"] != "kubernetes.io/tls"));
}

#[test]
#[ignore = "needs Helm"]
fn a_rollout_of_steering_does_not_wait_behind_the_old_leader() {
    for (more, unavailable) in [("--set=dryRun=false", json!("100%")), ("--set=dryRun=true", json!(0))] {
        let objects = render(&[STEER, more]);
        let strategy = &object(&objects, "Deployment", "spotlevel")["spec"]["strategy"];
        assert_eq!(strategy["rollingUpdate"]["maxUnavailable"], unavailable);
    }
}

#[test]
#[ignore = "needs Helm"]
fn the_historys_folder_is_always_a_writable_volume() {
    let claim = |name| json!({"name": "history", "persistentVolumeClaim": {"claimName": name}});
    for (values, dir, expected) in [
        ("config.history.dir=/data", "/data", json!({"name": "history", "emptyDir": {}})),
        ("persistence.enabled=true,replicas=1", "/var/lib/spotlevel/history", claim("spotlevel-history")),
        (
            "config.history.dir=/data,persistence.existingClaim=efs,persistence.accessMode=ReadWriteMany",
            "/data",
            claim("efs"),
        ),
    ] {
        let objects = render(&["--set", values]);
        assert_eq!(volume(&objects, "history"), expected);
        let pod = &object(&objects, "Deployment", "spotlevel")["spec"]["template"]["spec"];
        let mount = json!({"name": "history", "mountPath": dir});
        assert!(items(&pod["containers"][0]["volumeMounts"]).any(|it| *it == mount), "{values}");
        assert_eq!(
            objects.iter().any(|it| it["kind"] == "PersistentVolumeClaim"),
            values.contains("enabled")
        );
        let config = config::load(&mounted_config(&["--set", values]).path().join("spotlevel.yaml")).unwrap();
        assert_eq!(config.settings.history.dir, Some(dir.into()));
    }
    assert_eq!(volume(&render(&[]), "history"), Value::Null);
}

#[test]
#[ignore = "needs Helm, a Kubernetes control plane and Karpenter's CRDs"]
fn claims_are_steered_through_the_charts_own_webhook_and_certificate_also_after_an_upgrade() {
    let ((plane, network), wire) = (ControlPlane::with_pod_network(), Wire::in_region("eu-south-1"));
    let karpenter = Karpenter::install(&plane);
    let values = [STEER, CLUSTER, "--namespace=kube-system"];
    let run_helm =
        |action| finish(helm(action, &values).env("KUBECONFIG", plane.admin_kubeconfig())).success();
    let secret = || plane.get("/api/v1/namespaces/kube-system/secrets/spotlevel-webhook-tls")["data"].take();
    let is_steered = || {
        let claim = plane.call("POST", &format!("{NODE_CLAIMS}?dryRun=All"), &karpenter.new_claim());
        claim["metadata"]["annotations"][labels::LAUNCH_REASON_ANNOTATION].is_string()
    };
    run_helm("install");
    assert!(!is_steered(), "with no daemon, a claim passes as it is");

    // The pod's files and ports, on this machine.
    let (folder, webhook, first) = (mounted_config(&values), free_address(), secret());
    for name in ["tls.crt", "tls.key"] {
        std::fs::write(
            folder.path().join(name),
            BASE64_STANDARD.decode(first[name].as_str().unwrap()).unwrap(),
        )
        .unwrap();
    }
    let file = folder.path().join("spotlevel.yaml");
    let text = std::fs::read_to_string(&file).unwrap();
    assert_has_all(&text, &["0.0.0.0:19724"]);
    std::fs::write(
        &file,
        text.replace("/etc/spotlevel-tls/", "").replace("0.0.0.0:19724", &webhook.to_string()),
    )
    .unwrap();
    let mut daemon = wire.spotlevel();
    daemon.env("KUBECONFIG", plane.kubeconfig_of("spotlevel"));
    let _daemon =
        Running::start(daemon.args(["run", "--listen", &free_address().to_string(), "-c"]).arg(file));
    network.route(443, webhook);
    eventually("a claim to be steered", || is_steered().then_some(()));

    run_helm("upgrade");
    assert_eq!(secret(), first);
    eventually("a claim to be steered after the upgrade", || is_steered().then_some(()));
    let denied: Vec<_> = plane.calls_by("spotlevel").into_iter().filter(|call| call.code == 403).collect();
    assert!(denied.is_empty(), "{denied:?}");
}
