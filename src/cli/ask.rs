//! Asking a running daemon.

use std::path::PathBuf;

use axum::http::{StatusCode, Uri};
use serde::de::DeserializeOwned;
use spotlevel_config::DEFAULT_LISTEN;
use spotlevel_http::{
    ApiError, TokenFile,
    client::{self, Asker},
};

use super::runtime::block_on;
use crate::outcome::Failure;

#[derive(Debug, clap::Args)]
pub struct DaemonAddress {
    /// Where the daemon listens, as HOST:PORT or an http:// URL
    #[arg(long, env = "SPOTLEVEL_ADDR", default_value_t = DEFAULT_LISTEN.to_string())]
    addr: String,
    /// The daemon's own --token-file, to ask it from another host
    #[arg(long, value_name = "FILE", env = "SPOTLEVEL_TOKEN_FILE")]
    token_file: Option<PathBuf>,
}

impl DaemonAddress {
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        let Self { addr, token_file } = self;
        let uri = self.uri(path)?;
        let reply = block_on(async {
            let bearer = match token_file.clone().map(TokenFile) {
                Some(file) => {
                    Some(file.bearer().await.map_err(|error| Failure::BadInput(error.to_string()))?)
                }
                None => None,
            };
            client::fetch(uri, Asker::User, bearer).await.map_err(|cause| {
                Failure::Runtime(format!(
                    "no daemon answers at {addr}: {cause}\n  fix: pass its address with --addr, or for one in a \
                     cluster run `kubectl -n kube-system port-forward service/spotlevel 19723`"
                ))
            })
        })?;
        let unexpected = |what: String| {
            Failure::Runtime(format!(
                "{addr} gave {what}\n  fix: check that --addr is a spotlevel daemon of the same version"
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

    fn uri(&self, path: &str) -> Result<Uri, Failure> {
        let (scheme, rest) = self.addr.split_once("://").unwrap_or(("http", &self.addr));
        let base = rest.trim_end_matches('/');
        let uri =
            format!("http://{base}{path}").parse().ok().filter(|_| scheme == "http" && !base.is_empty());
        uri.ok_or_else(|| {
            Failure::BadInput(format!(
                "`{}` is not an address\n  fix: write it like {DEFAULT_LISTEN} or http://HOST:PORT",
                self.addr
            ))
        })
    }
}

/// Text from a cluster must not reach the terminal as control codes.
pub fn printable(text: &str) -> String {
    text.replace(|character: char| character.is_control() && character != '\n', "\u{fffd}")
}

pub const SIMULATED_NOTICE: &str = "SIMULATED: nothing here comes from AWS or a real cluster.";
