//! etcd, kube-apiserver, kube-scheduler and kube-controller-manager, run by tests/control-plane.sh.

use std::{
    io::Write,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use serde_json::Value;
use spotlevel_config::ControlNamespace;
use spotlevel_core::model::Node;
use spotlevel_k8s::{ClusterChoice, KubeCluster};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::{Admin, NODES, node_object};
use crate::support::process::{Finished, finish, isolated, project_path, tool};

/// Its methods block, so use it from a plain `#[test]`, with [`ControlPlane::block_on`] for async work.
pub struct ControlPlane {
    pub admin: Admin,
    pub runtime: Runtime,
    port: u16,
    _stopper: Stopper,
    folder: TempDir,
}

/// Stops the control plane when its stdin closes, which it also does if the test program is killed.
struct Stopper(Child);

impl Drop for Stopper {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

fn with_tools(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let tools = tool("kube-apiserver").parent().unwrap().display().to_string();
    let mut command = isolated(program);
    command.env("PATH", format!("{tools}:{}", std::env::var("PATH").unwrap()));
    command
}

fn script(action: &str, folder: &Path, port: u16) -> Finished {
    finish(with_tools(project_path("tests/control-plane.sh")).arg(action).arg(folder).arg(port.to_string()))
}

impl ControlPlane {
    pub fn start() -> Self {
        Self::start_in(TempDir::with_prefix("spotlevel-kube-").unwrap())
    }

    pub(super) fn start_in(folder: TempDir) -> Self {
        let mut stop_at_end = with_tools("sh");
        stop_at_end
            .args(["-c", "read -r _; exec \"$0\" stop \"$1\""])
            .arg(project_path("tests/control-plane.sh"));
        stop_at_end.arg(folder.path()).stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0);
        let stopper = Stopper(stop_at_end.spawn().unwrap());
        let port = loop {
            // Below the ports that the kernel hands out, so that only another control plane can be in the way.
            let port = 20_000 + 5 * rand::random_range(0..2_000);
            let started = script("start", folder.path(), port);
            if !started.stderr.contains("in use") {
                started.success();
                break port;
            }
        };
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let admin = runtime.block_on(Admin::connect(&folder.path().join("admin.kubeconfig")));
        Self { admin, runtime, port, _stopper: stopper, folder }
    }

    /// Kills every part, runs `meanwhile`, and starts them again on the same data.
    pub fn outage(&self, meanwhile: impl FnOnce()) {
        script("stop", self.folder.path(), self.port).success();
        meanwhile();
        script("start", self.folder.path(), self.port).success();
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.file("admin.kubeconfig")
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    /// spotlevel's own view of this cluster.
    pub fn seam(&self, kubeconfig: &Path) -> KubeCluster {
        let choice = ClusterChoice { kubeconfig: Some(kubeconfig.to_owned()), context: None };
        self.block_on(KubeCluster::connect(&choice, &ControlNamespace::default())).unwrap()
    }

    /// Gives stdout. The arguments are split at spaces.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        let mut kubectl = isolated(tool("kubectl"));
        kubectl.env("KUBECONFIG", self.admin_kubeconfig()).env("HOME", self.folder.path());
        finish(kubectl.current_dir(self.folder.path()).args(arguments.split_whitespace())).success().stdout
    }

    #[track_caller]
    pub fn apply(&self, manifests: &str) {
        let mut file = tempfile::NamedTempFile::new_in(self.folder.path()).unwrap();
        file.write_all(manifests.as_bytes()).unwrap();
        self.kubectl(&format!("apply --validate=false -f {}", file.path().file_name().unwrap().display()));
    }

    /// Much cheaper than kubectl. A PATCH is a merge patch.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Value {
        self.block_on(self.admin.call(method, path, body)).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, &Value::Null)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)["items"].take()).unwrap()
    }

    #[track_caller]
    pub fn add_node(&self, node: &Node) {
        self.call("POST", NODES, &node_object(node));
    }
}
