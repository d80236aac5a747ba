//! Who may read the routes that name pods.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
};

use axum::{
    Extension, Json,
    extract::{Request, State},
    http::{HeaderName, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use sha2::{Digest, Sha256};

use crate::ApiError;

const REFUSAL: &str = "this route names pods, so it answers only on the daemon's own loopback address, or with \
    its token\n  fix: use `kubectl exec` or `kubectl port-forward`, or give the daemon and whoever asks it the \
    same --token-file";

/// Stands in for `Authorization`, which the API server's proxy takes for itself and does not pass on.
pub const PROXIED_AUTHORIZATION: HeaderName = HeaderName::from_static("spotlevel-authorization");

#[derive(Clone, Debug)]
pub enum Access {
    /// For a status that names no real pod.
    Anyone,
    /// The daemon's own host or pod, and whoever has the token.
    Restricted(Option<TokenFile>),
}

/// Read at each use, so that replicas agree again soon after the token is replaced.
#[derive(Clone, Debug)]
pub struct TokenFile(pub PathBuf);

#[derive(Debug, thiserror::Error)]
#[error("cannot use the token in {}: {cause}\n  fix: point --token-file at one line of random text", path.display())]
pub struct TokenError {
    path: PathBuf,
    cause: String,
}

impl TokenFile {
    /// The value of an `Authorization` header.
    pub async fn bearer(&self) -> Result<HeaderValue, TokenError> {
        let unusable = |cause: String| TokenError { path: self.0.clone(), cause };
        let text = tokio::fs::read_to_string(&self.0).await.map_err(|error| unusable(error.to_string()))?;
        bearer(&text).map_err(|cause| unusable(cause.to_owned()))
    }
}

/// The value of an `Authorization` header, from the text of a token's file.
pub fn bearer(token: &str) -> Result<HeaderValue, &'static str> {
    match token.trim() {
        "" => Err("the file is empty"),
        token => format!("Bearer {token}").parse().map_err(|_| "it is not one line"),
    }
}

impl Access {
    pub(crate) async fn bearer(&self) -> Option<HeaderValue> {
        let Self::Restricted(Some(file)) = self else { return None };
        file.bearer().await.inspect_err(|error| tracing::debug!("{error}")).ok()
    }
}

/// Not all of 127.0.0.0/8, since a service mesh passes other pods' requests on from 127.0.0.6.
fn is_local(peer: IpAddr) -> bool {
    let peer = peer.to_canonical();
    peer == Ipv4Addr::LOCALHOST || peer == Ipv6Addr::LOCALHOST
}

pub async fn guard(
    State(access): State<Access>,
    Extension(peer): Extension<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    // Digests, so that the time taken to compare says nothing of the token.
    let headers = request.headers();
    let given = headers.get(PROXIED_AUTHORIZATION).or(headers.get(header::AUTHORIZATION)).map(Sha256::digest);
    let is_allowed = matches!(access, Access::Anyone)
        || is_local(peer.ip())
        || given.is_some() && given == access.bearer().await.map(Sha256::digest);
    if is_allowed {
        return next.run(request).await;
    }
    (StatusCode::FORBIDDEN, Json(ApiError { error: REFUSAL.to_owned() })).into_response()
}
