//! The chart's values: their schema, and the conventions that it shares with Karpenter's chart.

use serde_json::{Value, json};
use spotlevel_config::settings_schema;
use tempfile::NamedTempFile;

use super::{
    chart::{NAMESPACE, helm, mounted_config, object, render},
    fixture::{assert_has_all, items, project_text},
};
use crate::support::{
    kube::ControlPlane,
    process::{finish, isolated, project_path, tool},
};

const SCHEMA: &str = "deploy/helm/values.schema.json";

/// The file, and the flag that passes it to Helm.
fn values_file(text: &str) -> (NamedTempFile, String) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let flag = format!("--values={}", file.path().display());
    (file, flag)
}

#[test]
fn the_charts_schema_has_the_configs_own_keys() {
    let mut schema: Value = project_text(SCHEMA).parse().unwrap();
    let committed = std::mem::replace(&mut schema["definitions"]["settings"], settings_schema());
    if std::env::var_os("SPOTLEVEL_WRITE_SCHEMA").is_some() {
        return std::fs::write(project_path(SCHEMA), format!("{schema:#}\n")).unwrap();
    }
    assert!(committed == settings_schema(), "run `SPOTLEVEL_WRITE_SCHEMA=1 cargo test the_charts_schema`");
}

#[test]
#[ignore = "needs Helm"]
fn a_misspelt_config_key_is_refused_and_whatever_the_daemon_reads_is_not() {
    for (value, words) in [
        ("config.provisoner.enabled=true", "provisoner"),
        ("config.probes.launch.dailyBudget=1", "dailyBudget"),
        ("config.probes.launch.subnets[0].tag.a=b", "tag"),
        ("config.probes.benchmark.binaries.arm.url=x", "arm"),
        ("config.provisioner.balance=stric", "strict"),
        ("config.metrics.maxOfferings=many", "maxOfferings"),
        ("config.cluster.zones=eu-south-1a", "array"),
        ("image.digest=latest", "sha256"),
        ("serviceAccount.create=false", "set serviceAccount.name"),
    ] {
        let refused = finish(&mut helm("template", &["--set", value]));
        assert_eq!(refused.code, Some(1), "{value}");
        assert_has_all(&refused.stderr, &[words]);
    }
    let (_file, loose) = values_file(
        "config:
  cluster: {version: 1.34, zones: [eu-south-1a, eu-south-1a]}
  hardware:
  probes: {launch: {dailyBudgetUsd: '2.5', subnets: [subnet-1, {tags: {tier: 1}}]}}
  provisioner: {balance: '${MODE:-strict}', rebalance: 'off', maxLaunchesPerMinute: '${MOST:-9}'}",
    );
    let config = spotlevel_config::load(&mounted_config(&[&loose]).path().join("spotlevel.yaml")).unwrap();
    assert_eq!(config.settings.provisioner.max_launches_per_minute, 9);
}

const CONVENTIONS: &str = "
fullnameOverride: leveller
nameOverride: zones
additionalLabels: {team: platform}
additionalAnnotations: {owner: platform}
global: {imagePullSecrets: [shared]}
image: {tag: v1, digest: 'sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef'}
serviceAccount: {create: false, name: mine}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: role, operator: In, values: [system]}]
        - matchExpressions: [{key: spare, operator: Exists}]
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname}]
topologySpreadConstraints: [{maxSkew: 2, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway}]
extraVolumes: [{name: extra, emptyDir: {}}]
extraVolumeMounts: [{name: extra, mountPath: /extra}]
envFrom: [{configMapRef: {name: proxy}}]
sidecarContainers: [{name: sidecar, image: registry.invalid/sidecar}]
podSecurityContext: {runAsUser: 1000}
podDisruptionBudget: {maxUnavailable: 50%}
additionalClusterRoleRules: [{apiGroups: [''], resources: [limitranges], verbs: [list]}]
";

#[test]
#[ignore = "needs Helm and a Kubernetes control plane"]
fn a_real_cluster_takes_the_values_that_karpenters_chart_has() {
    let (plane, (_file, values)) = (ControlPlane::start(), values_file(CONVENTIONS));
    let objects = render(&[&values]);
    for metadata in objects.iter().map(|object| &object["metadata"]) {
        assert!(metadata["name"].as_str().unwrap().starts_with("leveller"), "{metadata}");
        assert_eq!([&metadata["labels"]["team"], &metadata["annotations"]["owner"]], ["platform"; 2]);
    }
    assert!(objects.iter().all(|object| object["kind"] != "ServiceAccount"));
    assert_eq!(object(&objects, "ClusterRoleBinding", "leveller")["subjects"][0]["name"], "mine");

    finish(helm("install", &[&values, "--create-namespace"]).env("KUBECONFIG", plane.admin_kubeconfig()))
        .success();
    let deployment = plane.get(&format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/leveller"));
    let (selector, pod) = (&deployment["spec"]["selector"], &deployment["spec"]["template"]["spec"]);
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let terms = items(&pod["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"]);
    let keys: Vec<Vec<_>> =
        terms.map(|it| items(&it["matchExpressions"]).map(|it| &it["key"]).collect()).collect();
    assert_eq!(json!(keys), json!([["role", "spotlevel/pool"], ["spare", "spotlevel/pool"]]));
    assert_eq!(selector["matchLabels"]["app.kubernetes.io/name"], "zones");
    assert_eq!(pod["affinity"]["podAntiAffinity"][required][0]["labelSelector"], *selector);
    assert_eq!(pod["topologySpreadConstraints"][0]["labelSelector"], *selector);
    assert_eq!(pod["topologySpreadConstraints"][0]["topologyKey"], "rack");
    assert_eq!(pod["serviceAccountName"], "mine");
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "shared"}]));
    assert_eq!([&pod["securityContext"]["runAsUser"], &pod["securityContext"]["fsGroup"]], [1000, 65532]);
    assert_has_all(
        &pod["containers"].to_string(),
        &["spotlevel:v1@sha256:0123", "/extra", "proxy", "sidecar"],
    );
}

#[test]
#[ignore = "needs Helm"]
fn as_a_subchart_it_has_names_of_its_own_and_obeys_its_condition() {
    let parent = tempfile::tempdir().unwrap();
    let chart = "{apiVersion: v2, name: platform, version: 1.0.0, dependencies: \
        [{name: spotlevel, version: '*', condition: spotlevel.enabled}]}";
    std::fs::write(parent.path().join("Chart.yaml"), chart).unwrap();
    let helm = || isolated(tool("helm"));
    finish(
        helm().arg("package").arg(project_path("deploy/helm")).arg("-d").arg(parent.path().join("charts")),
    )
    .success();
    let render = |enabled: bool| {
        let values = format!("global.domain=x,spotlevel.enabled={enabled},spotlevel.image.repository=r");
        let more = "--set=spotlevel.prometheusRule.enabled=true";
        finish(helm().args(["template", "prod"]).arg(parent.path()).args(["--set", &values, more]))
            .success()
            .stdout
    };
    assert_has_all(&render(true), &["serviceAccountName: \"prod-spotlevel\"", "SpotlevelLeftPaused"]);
    assert!(!render(true).contains("name: \"prod\"\n  namespace"));
    assert_eq!(render(false).trim(), "");
}

/// `helm upgrade --reuse-values` renders the new templates with only the values that the first release had.
#[test]
#[ignore = "needs Helm"]
fn the_first_releases_values_alone_give_the_same_workload() {
    const RELEASED: &str = "image config pools files dryRun replicas port ipv6 logFormat serviceAccount resources env \
        podAnnotations podLabels priorityClassName dnsPolicy nodeSelector tolerations serviceMonitor prometheusRule dashboards";
    let defaults = super::fixture::project_yaml("deploy/helm/values.yaml");
    let newer = defaults
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, _)| key.as_str());
    let newer = newer.filter(|key| !RELEASED.split(' ').any(|released| released == *key));
    let nested =
        ["image.digest", "serviceAccount.create", "serviceAccount.name", "serviceMonitor.endpointConfig"];
    let removals: Vec<_> = newer.chain(nested).map(|key| format!("--set={key}=null")).collect();
    let (now, then) = (render(&[]), render(&removals.iter().map(String::as_str).collect::<Vec<_>>()));
    assert_eq!(now.len(), then.len());
    let [mut now, then] = [now, then]
        .map(|objects| object(&objects, "Deployment", "spotlevel")["spec"]["template"]["spec"].clone());
    now.as_object_mut().unwrap().remove("terminationGracePeriodSeconds").unwrap();
    assert_eq!(now, then);
}
