//! Finding a running daemon, and asking it.

use std::path::PathBuf;

use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri};
use serde::de::DeserializeOwned;
use spotlevel_config::{ControlNamespace, DEFAULT_LISTEN};
use spotlevel_http::{
    ApiError, PROXIED_AUTHORIZATION, TokenFile,
    client::{self, Asker, Reply},
};
use spotlevel_k8s::{ClusterChoice, DaemonService};

use super::{cluster_options::ClusterOptions, runtime::block_on};
use crate::outcome::Failure;

#[derive(Debug, clap::Args)]
pub struct DaemonAddress {
    /// Where the daemon listens, as HOST:PORT or an http:// URL [default: 127.0.0.1:19723 if a daemon is
    /// there, else the one in the kubeconfig's cluster]
    #[arg(long, env = "SPOTLEVEL_ADDR", conflicts_with_all = ["kubeconfig", "context"])]
    addr: Option<String>,
    /// The daemon's own --token-file, to ask it from another host [default in a cluster: the chart's Secret]
    #[arg(long, value_name = "FILE", env = "SPOTLEVEL_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    pub cluster: ClusterOptions,
}

impl DaemonAddress {
    /// `namespace` is the daemon's, if the user named it.
    pub fn get<T: DeserializeOwned>(
        &self,
        path: &str,
        namespace: Option<&ControlNamespace>,
    ) -> Result<T, Failure> {
        block_on(async {
            let bearer = match self.token_file.clone().map(TokenFile) {
                Some(file) => {
                    Some(file.bearer().await.map_err(|error| Failure::BadInput(error.to_string()))?)
                }
                None => None,
            };
            let choice = self.cluster.choice();
            if self.addr.is_none() && (self.cluster.are_given() || namespace.is_some()) {
                return ask_in_cluster(&choice, namespace, path, bearer).await;
            }
            let addr = self.addr.clone().unwrap_or_else(|| DEFAULT_LISTEN.to_string());
            let silence = match client::fetch(uri(&addr, path)?, Asker::User, bearer.clone()).await {
                Ok(reply) => return read(&reply, &addr, "--addr"),
                Err(cause) => format!("no daemon answers at {addr}: {cause}"),
            };
            if self.addr.is_some() {
                return Err(Failure::Runtime(format!(
                    "{silence}\n  fix: correct --addr, or leave it out to find a daemon in a cluster through the \
                     kubeconfig, which needs no port-forward"
                )));
            }
            ask_in_cluster(&choice, None, path, bearer).await.map_err(|failure| {
                Failure::Runtime(format!(
                    "{failure}\n  note: {silence}; pass --addr for one that listens elsewhere"
                ))
            })
        })
    }
}

/// Through the API server, with the user's own rights. With no `bearer`, the token is read from its Secret.
pub async fn ask_in_cluster<T: DeserializeOwned>(
    choice: &ClusterChoice,
    namespace: Option<&ControlNamespace>,
    path: &str,
    bearer: Option<HeaderValue>,
) -> Result<T, Failure> {
    let service = DaemonService::find(choice, namespace).await?;
    let name = format!("the Service {}", service.key());
    let unusable = |cause| Failure::Runtime(format!("cannot use the token of {name}: {cause}"));
    let bearer = match bearer {
        Some(given) => Some(given),
        None => service
            .token()
            .await?
            .map(|token| spotlevel_http::bearer(&token))
            .transpose()
            .map_err(unusable)?,
    };
    let headers: HeaderMap = bearer.map(|value| (PROXIED_AUTHORIZATION, value)).into_iter().collect();
    let (code, body) = service.get(path, headers).await?;
    read(&Reply { code, content_type: None, body }, &name, "it")
}

fn read<T: DeserializeOwned>(reply: &Reply, source: &str, to_check: &str) -> Result<T, Failure> {
    let unexpected = |what: String| {
        Failure::Runtime(format!(
            "{source} gave {what}\n  fix: check that {to_check} is a spotlevel daemon of the same version"
        ))
    };
    if reply.code != StatusCode::OK {
        return Err(match serde_json::from_slice(&reply.body) {
            Ok(ApiError { error }) => Failure::Runtime(printable(&error)),
            Err(_) => unexpected(format!("HTTP {}", reply.code)),
        });
    }
    serde_json::from_slice(&reply.body)
        .map_err(|error| unexpected(format!("an answer that cannot be read: {error}")))
}

fn uri(addr: &str, path: &str) -> Result<Uri, Failure> {
    let (scheme, rest) = addr.split_once("://").unwrap_or(("http", addr));
    let base = rest.trim_end_matches('/');
    let uri = format!("http://{base}{path}").parse().ok().filter(|_| scheme == "http" && !base.is_empty());
    uri.ok_or_else(|| {
        Failure::BadInput(format!(
            "`{addr}` is not an address\n  fix: write it like {DEFAULT_LISTEN} or http://HOST:PORT"
        ))
    })
}

/// Text from a cluster must not reach the terminal as control codes.
pub fn printable(text: &str) -> String {
    text.replace(|character: char| character.is_control() && character != '\n', "\u{fffd}")
}

pub const SIMULATED_NOTICE: &str = "SIMULATED: nothing here comes from AWS or a real cluster.";
