//! The routes on a thread of their own, so that no long step of the daemon delays a scrape or a health check.

use std::{io, sync::Arc};

use spotlevel_engine::status::Status;
use tokio::{
    net::TcpListener,
    runtime::{Builder, Runtime},
    sync::watch,
};

use crate::Access;

/// Serves until dropped.
#[must_use]
pub struct Server(Option<Runtime>);

#[derive(Debug, thiserror::Error)]
#[error("cannot start the HTTP server: {0}")]
pub struct StartError(#[from] io::Error);

impl Server {
    pub fn start(
        listener: TcpListener,
        status: watch::Receiver<Arc<Status>>,
        access: Access,
    ) -> Result<Self, StartError> {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("http").enable_all().build()?;
        let handle = runtime.handle().clone();
        let server = Self(Some(runtime));
        // A socket is woken by the runtime that registered it, so the listener moves to this one.
        let _inside = handle.enter();
        handle.spawn(super::serve(TcpListener::from_std(listener.into_std()?)?, status, access));
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A plain drop would wait for the thread, which tokio forbids inside another runtime.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
