//! Asking another replica's webhook.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use axum::{
    BoxError,
    body::Bytes,
    http::{Method, Request, header},
};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use spotlevel_core::model::ReplicaName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{Certificate, LARGEST_BODY_BYTES};
use crate::client::FORWARDED;

/// The follower gives up before the API server does, so that the claim passes unchanged with no error.
const PATIENCE: Duration = Duration::from_secs(1);

type Connection = SendRequest<Full<Bytes>>;

pub struct Relay {
    connector: TlsConnector,
    idle: Mutex<Vec<(SocketAddr, Connection)>>,
}

/// What a replica adds to its name, before any `@ADDRESS`, so that the Lease says where its webhook is.
pub fn replica_suffix(webhook: SocketAddr) -> String {
    format!("+{webhook}")
}

pub fn address_of(replica: &ReplicaName) -> Option<SocketAddr> {
    replica.as_str().rsplit_once('+')?.1.split('@').next()?.parse().ok()
}

impl Relay {
    pub fn new(certificate: Arc<Certificate>) -> Self {
        Self { connector: certificate.client_config().into(), idle: Mutex::default() }
    }

    /// The body of a successful answer.
    pub async fn send(
        &self,
        address: SocketAddr,
        method: Method,
        path: &str,
        body: Bytes,
    ) -> Result<Bytes, BoxError> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::HOST, address.to_string())
            .header(header::CONTENT_TYPE, "application/json")
            .header(FORWARDED, "1")
            .body(Full::new(body))?;
        tokio::time::timeout(PATIENCE, self.exchange(address, request)).await?
    }

    async fn exchange(&self, address: SocketAddr, request: Request<Full<Bytes>>) -> Result<Bytes, BoxError> {
        let mut connection = self.connection(address).await?;
        let response = connection.send_request(request).await?;
        let code = response.status();
        let body = Limited::new(response.into_body(), LARGEST_BODY_BYTES).collect().await?.to_bytes();
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push((address, connection));
        if code.is_success() { Ok(body) } else { Err(format!("it answered {code}").into()) }
    }

    async fn connection(&self, address: SocketAddr) -> Result<Connection, BoxError> {
        let next_idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        while let Some((to, mut connection)) = next_idle() {
            if to == address && connection.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let stream = self.connector.connect(address.ip().into(), stream).await?;
        let (connection, driver) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        Ok(connection)
    }
}
