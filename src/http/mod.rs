//! The read-only HTTP routes.

use std::sync::Arc;

use tokio::{net::TcpListener, sync::watch};

use crate::status::Status;

/// Serves until dropped.
pub async fn serve(_listener: TcpListener, _status: watch::Receiver<Arc<Status>>) {
    std::future::pending().await
}
