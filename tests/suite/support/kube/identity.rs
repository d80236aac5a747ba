//! Service accounts with the Helm chart's own rights, and the API server's log of what they did.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::ControlPlane;
use crate::support::process::{finish, input, isolated, project_path, tool};

#[derive(Clone, Copy, Debug)]
pub enum ChartMode {
    Observe,
    DryRun,
    Provision,
    SteerDryRun,
    Steer,
    SteerAndRebalance,
    BenchmarkPod,
}

/// One line of the audit log.
#[derive(Clone, Debug)]
pub struct AuditedCall {
    pub verb: String,
    pub path: String,
    pub code: u64,
}

impl AuditedCall {
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str())
    }
}

impl ControlPlane {
    /// Applies the chart's RBAC for a release `spotlevel` in kube-system, and gives its account's kubeconfig.
    pub fn install_chart_rights(&self, mode: ChartMode) -> PathBuf {
        let mut helm = isolated(tool("helm"));
        helm.args(["template", "spotlevel"]).arg(project_path("deploy/helm"));
        helm.args(["-n", "kube-system", "--show-only", "templates/rbac.yaml"]);
        helm.args(["--set", "image.repository=spotlevel,config.cluster.name=prod"]);
        let switch = match mode {
            ChartMode::Observe => None,
            ChartMode::DryRun => Some("dryRun=true"),
            ChartMode::Provision => Some("config.provisioner.enabled=true"),
            ChartMode::SteerDryRun => Some("config.steer.enabled=true,dryRun=true"),
            ChartMode::Steer => Some("config.steer.enabled=true"),
            ChartMode::SteerAndRebalance => Some("config.steer.enabled=true,config.steer.rebalance=true"),
            ChartMode::BenchmarkPod => {
                Some("config.provisioner.enabled=true,config.probes.benchmark.pod.enabled=true")
            }
        };
        if let Some(switch) = switch {
            helm.args([
                "--set",
                switch,
                "--set-file",
                &format!("pools.a={}", input("two-zone-pools.yaml").display()),
            ]);
        }
        self.apply(&finish(&mut helm).success().stdout);
        self.kubeconfig_of("spotlevel")
    }

    /// A new account with no right but those of the chart's Role for operators.
    pub fn add_operator(&self) -> PathBuf {
        self.kubectl("-n kube-system create serviceaccount operator");
        self.kubectl("-n kube-system create rolebinding operator --role spotlevel-operator --serviceaccount kube-system:operator");
        self.kubeconfig_of("operator")
    }

    pub fn kubeconfig_of(&self, account: &str) -> PathBuf {
        let path = format!("/api/v1/namespaces/kube-system/serviceaccounts/{account}/token");
        let issued = self.call("POST", &path, &json!({"spec": {}}));
        let read = |name| std::fs::read_to_string(self.file(name)).unwrap();
        let text = read("admin.kubeconfig")
            .replace(read("admin.token").trim(), issued["status"]["token"].as_str().unwrap());
        let kubeconfig = self.file(&format!("{account}.kubeconfig"));
        std::fs::write(&kubeconfig, text).unwrap();
        kubeconfig
    }

    /// Every call so far by that account of kube-system, allowed or not.
    pub fn calls_by(&self, account: &str) -> Vec<AuditedCall> {
        let user = format!("system:serviceaccount:kube-system:{account}");
        let log = std::fs::read_to_string(self.file("audit.log")).unwrap();
        // The last line may be half written.
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries
            .filter(|entry| entry["user"]["username"] == user)
            .map(|entry| AuditedCall {
                verb: entry["verb"].as_str().unwrap().to_owned(),
                path: entry["requestURI"].as_str().unwrap().to_owned(),
                code: entry["responseStatus"]["code"].as_u64().unwrap_or(0),
            })
            .collect()
    }
}
