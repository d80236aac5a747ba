//! The admission webhook for Karpenter's NodeClaims, over HTTPS. It never refuses a claim.

mod certificate;
mod relay;
mod review;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, FromRequest, Request, State},
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
pub use certificate::{Certificate, CertificateError};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
pub use relay::{Relay, replica_suffix};
use spotlevel_engine::{status::Status, steer::Admissions};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::watch,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use self::review::Review;
use crate::{Server, client::FORWARDED, live::Live, server, thread::StartError};

const NODE_CLAIMS: &str = "/nodeclaims";
const STEERING: &str = "/-/steering";
/// The API server opens one for each claim of a batch.
const MOST_CONNECTIONS: usize = 512;
/// A claim that lists every type of EC2 takes some 30 KiB.
const LARGEST_BODY_BYTES: usize = 1024 * 1024;
const LARGEST_HEAD_BYTES: usize = 64 * 1024;
/// For a handshake, and for a body.
const PATIENCE: Duration = Duration::from_secs(5);
/// Longer than the API server's 90 seconds, so that it never sends a review into a connection that is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const UPKEEP_EVERY: Duration = Duration::from_secs(1);

pub struct Webhook {
    admissions: Admissions,
    certificate: Arc<Certificate>,
    live: Live,
    relay: Relay,
}

impl Webhook {
    pub fn new(
        admissions: Admissions,
        certificate: Certificate,
        status: watch::Receiver<Arc<Status>>,
    ) -> Self {
        let certificate = Arc::new(certificate);
        Self { admissions, relay: Relay::new(certificate.clone()), certificate, live: Live(status) }
    }

    /// With room for a whole batch of connections, since one that finds none is tried again only a second later.
    pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(MOST_CONNECTIONS as u32)
    }

    /// On threads of its own, so that neither the daemon nor a scrape delays a claim.
    pub fn start(self, listener: TcpListener) -> Result<Server, StartError> {
        Server::on_threads("webhook", 2, listener, |listener| Arc::new(self).serve(listener))
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) {
        let acceptor = TlsAcceptor::from(self.certificate.server_config());
        let routes = Router::new()
            .route(NODE_CLAIMS, post(admit))
            .route(STEERING, get(steering))
            .fallback((StatusCode::NOT_FOUND, "Not found. POST an AdmissionReview to /nodeclaims.\n"))
            .layer(DefaultBodyLimit::max(LARGEST_BODY_BYTES))
            .with_state(self.clone());
        let connect = |stream, _| answer(stream, acceptor.clone(), routes.clone());
        tokio::join!(server::accept_at_most(MOST_CONNECTIONS, listener, connect), self.upkeep());
    }

    async fn upkeep(&self) {
        loop {
            let error = self
                .certificate
                .reload()
                .await
                .err()
                .map(|it| format!("keeping the last good certificate: {it}"));
            if let Some(error) = error.as_ref().filter(|_| error != self.admissions.certificate_error()) {
                tracing::warn!("{error}");
            }
            self.admissions.set_certificate_error(error);
            let answer = self.ask_leader(Method::GET, STEERING, Bytes::new()).await;
            self.admissions.set_leader_steers(answer.is_some());
            sleep(UPKEEP_EVERY).await;
        }
    }

    /// `None` on the leader itself, and where it gives no good answer in time.
    async fn ask_leader(&self, method: Method, path: &str, body: Bytes) -> Option<Bytes> {
        let status = self.live.now();
        let address = relay::address_of(status.lease_holder.as_ref().filter(|_| !status.leader)?)?;
        let answer = self.relay.send(address, method, path, body).await;
        answer
            .inspect_err(|error| tracing::debug!(%address, %error, "the leader's webhook did not answer"))
            .ok()
    }
}

async fn answer(stream: TcpStream, acceptor: TlsAcceptor, routes: Router) {
    let served = async {
        stream.set_nodelay(true)?;
        let stream = timeout(PATIENCE, acceptor.accept(stream)).await??;
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(LARGEST_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
        Ok::<(), axum::BoxError>(connection.await?)
    };
    if let Err(error) = served.await {
        tracing::debug!(%error, "a connection to the webhook failed");
    }
}

async fn admit(State(webhook): State<Arc<Webhook>>, request: Request) -> Response {
    let is_forwarded = request.headers().contains_key(FORWARDED);
    let body = match timeout(PATIENCE, Bytes::from_request(request, &())).await {
        Ok(Ok(body)) => body,
        Ok(Err(refusal)) => return refusal.into_response(),
        Err(_) => return (StatusCode::REQUEST_TIMEOUT, "The body did not arrive in time.\n").into_response(),
    };
    let json = |body: Bytes| ([(header::CONTENT_TYPE, "application/json")], body).into_response();
    // Only the leader has the weights, and only one replica can count what has just been admitted.
    if !is_forwarded && let Some(answer) = webhook.ask_leader(Method::POST, NODE_CLAIMS, body.clone()).await {
        return json(answer);
    }
    match Review::parse(&body) {
        Ok(review) => json(review.answer(&webhook.admissions).into()),
        Err(error) => {
            (StatusCode::BAD_REQUEST, format!("This is not an AdmissionReview: {error}\n")).into_response()
        }
    }
}

/// What a follower's readiness rests on.
async fn steering(State(webhook): State<Arc<Webhook>>) -> StatusCode {
    if webhook.admissions.is_steering() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}
