//! A made-up status with something in every field, and the real routes serving it.

use std::{net::SocketAddr, sync::Arc};

use spotlevel_config as config;
use spotlevel_engine::status::Status;
use spotlevel_http as http;
use tokio::{net::TcpListener, runtime::Runtime, sync::watch};

use crate::support::process::project_path;

const BUSY: &str = include_str!("busy-status.json");

pub fn busy() -> Status {
    serde_json::from_str(BUSY).unwrap()
}

/// With `text` in every name and message that a user or a cluster chooses.
pub fn busy_with_names(text: &str) -> Status {
    let quoted = serde_json::to_string(text).unwrap();
    let escaped = &quoted[1..quoted.len() - 1];
    let words = [
        "prod",
        "general",
        "default",
        "eu-south-1a",
        "m7g.xlarge",
        "web-0",
        "ip-10-0-1-7",
        "unknown zone",
        "is denied",
        "never joined",
        "400 vCPUs",
        "the budget",
        "is short",
        "no live Spot node",
    ];
    let json =
        words.iter().fold(BUSY.to_owned(), |json, word| json.replace(word, &format!("{word}{escaped}")));
    serde_json::from_str(&json).unwrap()
}

pub fn follower_of(leader: Option<&str>) -> Status {
    Status { ready: true, lease_holder: leader.map(Into::into), ..Status::default() }
}

pub struct Served {
    pub address: SocketAddr,
    pub status: watch::Sender<Arc<Status>>,
    _runtime: Runtime,
}

pub fn serve(status: Status) -> Served {
    serve_to(http::Access::Anyone, status)
}

pub fn serve_to(access: http::Access, status: Status) -> Served {
    let (status, receiver) = watch::channel(Arc::new(status));
    let (address, _runtime) = on_loopback(|listener| http::serve(listener, receiver, access));
    Served { address, status, _runtime }
}

/// Runs a server until the runtime is dropped.
pub fn on_loopback<Server>(server: impl FnOnce(TcpListener) -> Server) -> (SocketAddr, Runtime)
where
    Server: Future<Output = ()> + Send + 'static,
{
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(server(listener));
    (address, runtime)
}

pub fn project_text(relative: &str) -> String {
    std::fs::read_to_string(project_path(relative)).unwrap()
}

pub fn project_yaml(relative: &str) -> serde_json::Value {
    parse_yaml(&project_text(relative))
}

/// The config reader acts on `{{` and `${`, which alerts and dashboards hold for Prometheus and Grafana.
pub fn parse_yaml(text: &str) -> serde_json::Value {
    let masked = text.replace("{{", "«").replace('$', "¤");
    let value: serde_json::Value = config::parse_strict("yaml", &masked).unwrap();
    value.to_string().replace('«', "{{").replace('¤', "$").parse().unwrap()
}

pub fn items(array: &serde_json::Value) -> impl Iterator<Item = &serde_json::Value> {
    array.as_array().into_iter().flatten()
}

/// The metrics that a query or a page of the manual names.
pub fn metric_names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
        .filter(|word| word.starts_with("spotlevel_"))
}

#[track_caller]
pub fn assert_has_all(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}
