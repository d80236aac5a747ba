//! The one path that every call to the API server takes: its time limit, and what its failure says.

use std::{error::Error, path::PathBuf, time::Duration};

use futures::{AsyncBufReadExt, StreamExt, stream::BoxStream};
use hyper::{Method, Request, header};
use itertools::Itertools;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use spotlevel_config::kubernetes::parse;
use spotlevel_engine::cluster::{ClusterError, ClusterResult};
use tokio::time::timeout;

use super::resource::{Right, Verb};

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
const CALL_LIMIT: Duration = Duration::from_secs(15);
/// One page of a list can wait its turn behind others on a busy API server.
const LIST_LIMIT: Duration = Duration::from_secs(60);

/// What to use in place of `KUBECONFIG` and its current context, or the service account.
#[derive(Clone, Debug, Default)]
pub struct ClusterChoice {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

#[derive(Clone)]
pub struct Api {
    client: Client,
    pub server: String,
}

/// A call that did not succeed.
#[derive(Debug)]
pub struct Fault {
    /// The HTTP status, if the server answered.
    pub code: Option<u16>,
    /// In the server's own words, if it answered.
    pub message: String,
    pub error: ClusterError,
}

impl From<Fault> for ClusterError {
    fn from(fault: Fault) -> Self {
        fault.error
    }
}

impl Api {
    pub async fn connect(choice: &ClusterChoice) -> ClusterResult<Self> {
        let unconfigured = |cause: &dyn Error| {
            ClusterError::Unavailable(format!(
                "no usable Kubernetes configuration: {}\n  fix: set KUBECONFIG to a file that kubectl works with \
                 (`aws eks update-kubeconfig --name CLUSTER` writes one), or run in a pod with a service account",
                explain(cause)
            ))
        };
        let options = KubeConfigOptions { context: choice.context.clone(), ..Default::default() };
        let mut config = match (&choice.kubeconfig, &choice.context) {
            (None, None) => Config::infer().await.map_err(|error| unconfigured(&error))?,
            (path, _) => {
                let file = path
                    .as_ref()
                    .map_or_else(Kubeconfig::read, Kubeconfig::read_from)
                    .map_err(|error| unconfigured(&error))?;
                Config::from_custom_kubeconfig(file, &options).await.map_err(|error| unconfigured(&error))?
            }
        };
        config.connect_timeout = Some(CONNECT_LIMIT);
        // Callers retry in their own time, and to an eviction a 429 is an answer.
        config.default_retry = false;
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let api = Self { client: Client::try_from(config).map_err(|error| unconfigured(&error))?, server };
        match api.discover("/api").await {
            Err(fault) if fault.code == Some(404) => {
                Err(api.unreachable("it is not a Kubernetes API server").error)
            }
            answer => answer.map(|_| api).map_err(Into::into),
        }
    }

    /// Reads one of the discovery documents, which every signed-in user may.
    pub async fn discover(&self, path: &str) -> Result<String, Fault> {
        self.text(&format!("read {path}"), self.request(Method::GET, path, None)?, CALL_LIMIT).await
    }

    pub async fn read(&self, call: &Right, query: &[(&str, &str)]) -> Result<String, Fault> {
        let limit = if call.verb == Verb::List { LIST_LIMIT } else { CALL_LIMIT };
        self.text(&call.to_string(), self.request(Method::GET, &call.url(query), None)?, limit).await
    }

    pub async fn write(&self, call: &Right, body: &Value) -> Result<String, Fault> {
        let method = match call.verb {
            Verb::Patch => Method::PATCH,
            Verb::Delete => Method::DELETE,
            _ => Method::POST,
        };
        let url = call.url(if call.verb == Verb::Delete { &[] } else { &[("fieldManager", "spotlevel")] });
        self.text(&call.to_string(), self.request(method, &url, Some(body))?, CALL_LIMIT).await
    }

    /// The lines of a watch, one event each.
    pub async fn lines(
        &self,
        call: &Right,
        query: &[(&str, &str)],
    ) -> Result<BoxStream<'static, std::io::Result<String>>, Fault> {
        let request = self.request(Method::GET, &call.url(query), None)?;
        let answer = timeout(CALL_LIMIT, self.client.request_stream(request)).await;
        let body = answer.map_err(|_| self.silent_for(CALL_LIMIT))?;
        Ok(body.map_err(|error| self.fault(&call.to_string(), error))?.lines().boxed())
    }

    pub fn parse<T: DeserializeOwned>(&self, json: &str) -> Result<T, Fault> {
        parse(json).map_err(|cause| self.unreachable(&format!("its answer cannot be read: {cause}")))
    }

    pub fn silent_for(&self, limit: Duration) -> Fault {
        self.unreachable(&format!("no answer in {}s", limit.as_secs()))
    }

    fn request(&self, method: Method, url: &str, body: Option<&Value>) -> Result<Request<Vec<u8>>, Fault> {
        let format =
            if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        Request::builder()
            .method(method)
            .uri(url)
            .header(header::CONTENT_TYPE, format)
            .header(header::USER_AGENT, concat!("spotlevel/", env!("CARGO_PKG_VERSION")))
            .body(body.map(|json| json.to_string().into_bytes()).unwrap_or_default())
            .map_err(|error| self.unreachable(&error.to_string()))
    }

    async fn text(&self, action: &str, request: Request<Vec<u8>>, limit: Duration) -> Result<String, Fault> {
        let answer = timeout(limit, self.client.request_text(request)).await;
        answer.map_err(|_| self.silent_for(limit))?.map_err(|error| self.fault(action, error))
    }

    fn fault(&self, action: &str, error: kube::Error) -> Fault {
        let kube::Error::Api(status) = error else { return self.unreachable(&explain(&error)) };
        let (server, said) = (&self.server, &status.message);
        let error = match status.code {
            401 => ClusterError::Denied(format!(
                "the Kubernetes API at {server} does not accept these credentials\n  fix: renew them, or give \
                 this identity an access entry on the cluster"
            )),
            403 => ClusterError::Denied(format!(
                "Kubernetes denied `{action}`: {said}\n  fix: grant that right; docs/deployment.md lists the \
                 rights, and `spotlevel check --live` those that the daemon lacks"
            )),
            404 => ClusterError::NotFound,
            409 => ClusterError::Conflict,
            code => ClusterError::Unavailable(format!("Kubernetes answered `{action}` with {code}: {said}")),
        };
        let causes = status.details.iter().flat_map(|details| &details.causes).map(|cause| &cause.message);
        let message = std::iter::once(said).chain(causes.filter(|cause| !said.contains(*cause))).join(" ");
        Fault { code: Some(status.code), message, error }
    }

    fn unreachable(&self, cause: &str) -> Fault {
        let message = format!(
            "cannot reach the Kubernetes API at {}: {cause}\n  fix: check that `kubectl get nodes` works from \
             here with the same KUBECONFIG",
            self.server
        );
        Fault { code: None, error: ClusterError::Unavailable(message.clone()), message }
    }
}

/// An error with its root cause, which is the part that says what happened.
fn explain(error: &dyn Error) -> String {
    let text = error.to_string();
    match std::iter::successors(error.source(), |cause| (*cause).source()).last().map(ToString::to_string) {
        Some(root) if !text.contains(&root) => format!("{text}: {root}"),
        _ => text,
    }
}
