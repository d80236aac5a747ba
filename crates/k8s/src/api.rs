//! The one path that every call to the API server takes: its time limit, and what its failure says.

use std::{error::Error, path::PathBuf, time::Duration};

use futures::{AsyncBufReadExt, StreamExt, stream::BoxStream};
use hyper::{HeaderMap, Request, StatusCode, body::Bytes, header};
use itertools::Itertools;
use kube::{
    Client, Config,
    api::{
        DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, Preconditions, WatchParams,
    },
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use spotlevel_config::kubernetes::parse;
use spotlevel_core::model::{Namespace, Revision, Uid};
use spotlevel_engine::{
    cause::root_cause,
    cluster::{ClusterError, ClusterResult},
};
use tokio::time::timeout;

use super::resource::Right;

const FIELD_MANAGER: &str = "spotlevel";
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

impl ClusterChoice {
    /// The one that kubectl would use without `-n`.
    pub fn default_namespace(&self) -> Namespace {
        let of_context = || {
            let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).ok()?;
            let name = self.context.clone().or(file.current_context)?;
            file.contexts.into_iter().find(|it| it.name == name)?.context?.namespace
        };
        of_context().filter(|name| !name.is_empty()).map_or_else(|| "default".into(), Namespace::from)
    }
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
        let unconfigured = |cause: &(dyn Error + 'static)| {
            ClusterError::Unavailable(format!(
                "no usable Kubernetes configuration: {}\n  fix: set KUBECONFIG to a file that kubectl works with \
                 (`aws eks update-kubeconfig --name CLUSTER` writes one), or run in a pod with a service account",
                explain(cause)
            ))
        };
        let options = KubeConfigOptions { context: choice.context.clone(), ..Default::default() };
        let file = choice.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let mut config = match (&choice.kubeconfig, &choice.context) {
            (None, None) => Config::infer().await.map_err(|error| unconfigured(&error))?,
            _ => {
                let file = file.as_ref().map_err(|error| unconfigured(error))?.clone();
                Config::from_custom_kubeconfig(file, &options).await.map_err(|error| unconfigured(&error))?
            }
        };
        if let Ok(file) = &file {
            let proxy = super::proxy::choose(file, choice.context.as_ref(), &config.cluster_url);
            config.proxy_url = proxy.map_err(|error| unconfigured(&error))?;
        }
        config.connect_timeout = Some(CONNECT_LIMIT);
        // Callers retry in their own time, and to an eviction a 429 is an answer.
        config.default_retry = false;
        let agent = concat!("spotlevel/", env!("CARGO_PKG_VERSION"));
        config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(agent)));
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
        let request = Request::get(path).body(Vec::new()).map_err(kube::Error::HttpError);
        self.within(CALL_LIMIT, format!("read {path}"), async { self.client.request_text(request?).await })
            .await
    }

    /// A GET through one of the API server's proxies. Any status is an answer, since it may come from behind it.
    pub async fn through_proxy(&self, path: &str, headers: HeaderMap) -> Result<(StatusCode, Bytes), Fault> {
        let exchange = async {
            let mut request = Request::get(path).body(Body::empty()).map_err(kube::Error::HttpError)?;
            *request.headers_mut() = headers;
            let response = self.client.send(request).await?;
            Ok((response.status(), response.into_body().collect_bytes().await?))
        };
        self.within(CALL_LIMIT, format!("read {path}"), exchange).await
    }

    pub async fn get(&self, call: &Right) -> Result<String, Fault> {
        self.one(call, |objects, name| async move { objects.get(&name).await }).await
    }

    pub async fn create(&self, call: &Right, body: &Value) -> Result<String, Fault> {
        let options = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
        match call.resource.subresource {
            Some(part) => {
                self.one(call, |objects, name| async move {
                    objects.create_subresource::<_, Value>(part, &name, &options, body).await
                })
                .await
            }
            None => {
                let object = self.parse(&body.to_string())?;
                self.one(call, |objects, _| async move { objects.create(&options, &object).await }).await
            }
        }
    }

    pub async fn patch(&self, call: &Right, body: &Value) -> Result<String, Fault> {
        let options = PatchParams::apply(FIELD_MANAGER);
        self.one(
            call,
            |objects, name| async move { objects.patch(&name, &options, &Patch::Merge(body)).await },
        )
        .await
    }

    /// Spares another object that has since taken the name.
    pub async fn delete(&self, call: &Right, uid: &Uid, grace: Option<Duration>) -> Result<String, Fault> {
        let options = DeleteParams {
            preconditions: Some(Preconditions { uid: Some(uid.to_string()), resource_version: None }),
            grace_period_seconds: grace.map(|grace| grace.as_secs().try_into().unwrap_or(u32::MAX)),
            ..DeleteParams::default()
        };
        self.one(call, |objects, name| async move { objects.delete(&name, &options).await.map(drop) }).await
    }

    /// One page, as text, so that an object that cannot be read does not spoil the others.
    pub async fn list(&self, call: &Right, options: &ListParams) -> Result<String, Fault> {
        let request = self.requests(call).list(options).map_err(kube::Error::BuildRequest);
        self.within(LIST_LIMIT, call, async { self.client.request_text(request?).await }).await
    }

    /// The lines of a watch, one event each.
    pub async fn watch(
        &self,
        call: &Right,
        options: &WatchParams,
        since: &Revision,
    ) -> Result<BoxStream<'static, std::io::Result<String>>, Fault> {
        let request = self.requests(call).watch(options, since.as_str()).map_err(kube::Error::BuildRequest);
        let body =
            self.within(CALL_LIMIT, call, async { self.client.request_stream(request?).await }).await?;
        Ok(body.lines().boxed())
    }

    pub fn parse<T: DeserializeOwned>(&self, json: &str) -> Result<T, Fault> {
        parse(json).map_err(|cause| self.unreachable(&format!("its answer cannot be read: {cause}")))
    }

    pub fn silent_for(&self, limit: Duration) -> Fault {
        self.unreachable(&format!("no answer in {}s", limit.as_secs()))
    }

    fn requests(&self, call: &Right) -> kube::core::Request {
        kube::core::Request::new(call.objects(self.client.clone()).resource_url())
    }

    /// A call on one object, whose answer is given as JSON.
    async fn one<T: Serialize, F: Future<Output = kube::Result<T>>>(
        &self,
        call: &Right,
        make: impl FnOnce(kube::Api<DynamicObject>, String) -> F,
    ) -> Result<String, Fault> {
        let name = call.escaped_name();
        let answer = self.within(CALL_LIMIT, call, make(call.objects(self.client.clone()), name)).await?;
        serde_json::to_string(&answer).map_err(|error| self.unreachable(&error.to_string()))
    }

    async fn within<T>(
        &self,
        limit: Duration,
        action: impl ToString,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Fault> {
        let answer = timeout(limit, call).await.map_err(|_| self.silent_for(limit))?;
        answer.map_err(|error| self.fault(&action.to_string(), error))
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
fn explain(error: &(dyn Error + 'static)) -> String {
    let text = error.to_string();
    let root = root_cause(error);
    if text.contains(&root) { text } else { format!("{text}: {root}") }
}
