//! Asking a daemon: for `status` and `explain`, and for a follower that passes a request to the leader.

use std::time::Duration;

use axum::{
    body::Bytes,
    http::{HeaderName, HeaderValue, Request, StatusCode, Uri, header},
};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use spotlevel_engine::{cause::root_cause, recording};

/// Marks a request that a follower passed on, so that two followers cannot pass it back and forth.
pub const FORWARDED: HeaderName = HeaderName::from_static("spotlevel-forwarded");

/// The history as CSV is the largest.
const LARGEST_REPLY_BYTES: usize = recording::MOST_BYTES as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asker {
    User,
    Follower,
}

impl Asker {
    /// A follower gives up first, so that the user hears why.
    fn patience(self) -> Duration {
        Duration::from_secs(match self {
            Self::User => 15,
            Self::Follower => 5,
        })
    }
}

#[derive(Debug)]
pub struct Reply {
    pub code: StatusCode,
    pub content_type: Option<HeaderValue>,
    pub body: Bytes,
}

/// The root cause, such as "Connection refused".
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoReply(String);

pub async fn fetch(uri: Uri, asker: Asker, bearer: Option<HeaderValue>) -> Result<Reply, NoReply> {
    match tokio::time::timeout(asker.patience(), exchange(uri, asker, bearer)).await {
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(error)) => Err(NoReply(root_cause(&*error))),
        Err(_) => Err(NoReply(format!("no reply within {} s", asker.patience().as_secs()))),
    }
}

async fn exchange(uri: Uri, asker: Asker, bearer: Option<HeaderValue>) -> Result<Reply, axum::BoxError> {
    let mut request = Request::get(uri);
    if asker == Asker::Follower {
        request = request.header(FORWARDED, "1");
    }
    if let Some(bearer) = bearer {
        request = request.header(header::AUTHORIZATION, bearer);
    }
    let client = Client::builder(TokioExecutor::new()).build_http();
    let response = client.request(request.body(Empty::<Bytes>::new())?).await?;
    let (code, content_type) = (response.status(), response.headers().get(header::CONTENT_TYPE).cloned());
    let body = Limited::new(response.into_body(), LARGEST_REPLY_BYTES).collect().await?.to_bytes();
    Ok(Reply { code, content_type, body })
}
