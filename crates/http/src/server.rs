//! Accepting connections within limits, so that no client can starve the daemon or its health checks.

use std::{collections::VecDeque, net::SocketAddr, time::Duration};

use axum::{Extension, Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::{AbortHandle, JoinSet},
};

pub const MOST_CONNECTIONS: usize = 128;
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// For the request and its response together. A connection carries one request.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
/// Leaves room for a sign-in proxy's cookies. No route reads a body.
const LARGEST_HEAD_BYTES: usize = 32 * 1024;

pub async fn accept(listener: TcpListener, routes: Router) {
    let connect = |stream, peer| answer(stream, routes.clone().layer(Extension(peer)));
    accept_at_most(MOST_CONNECTIONS, listener, connect).await;
}

pub async fn accept_at_most<Connection: Future<Output = ()> + Send + 'static>(
    most: usize,
    mut listener: TcpListener,
    connect: impl Fn(TcpStream, SocketAddr) -> Connection,
) {
    let mut tasks = JoinSet::new();
    let mut oldest_first = VecDeque::<AbortHandle>::new();
    loop {
        // axum's version waits and tries again when the process is out of file descriptors.
        let (stream, peer) = Listener::accept(&mut listener).await;
        while tasks.try_join_next().is_some() {}
        oldest_first.retain(|task| !task.is_finished());
        // Turning the newcomer away instead would let idle clients fail the liveness probe.
        if oldest_first.len() >= most
            && let Some(oldest) = oldest_first.pop_front()
        {
            oldest.abort();
        }
        oldest_first.push_back(tasks.spawn(connect(stream, peer)));
    }
}

async fn answer(stream: TcpStream, routes: Router) {
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(LARGEST_HEAD_BYTES)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    match tokio::time::timeout(CONNECTION_TIMEOUT, connection).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::debug!(%error, "an HTTP connection failed"),
        Err(_) => tracing::debug!("an HTTP connection timed out"),
    }
}
