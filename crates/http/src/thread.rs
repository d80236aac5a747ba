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
        Self::on_threads("http", 1, listener, |listener| super::serve(listener, status, access))
    }

    pub(crate) fn on_threads<Serving: Future<Output = ()> + Send + 'static>(
        name: &str,
        threads: usize,
        listener: TcpListener,
        serve: impl FnOnce(TcpListener) -> Serving,
    ) -> Result<Self, StartError> {
        let runtime =
            Builder::new_multi_thread().worker_threads(threads).thread_name(name).enable_all().build()?;
        let handle = runtime.handle().clone();
        let server = Self(Some(runtime));
        // A socket is woken by the runtime that registered it, so the listener moves to this one.
        let _inside = handle.enter();
        handle.spawn(serve(TcpListener::from_std(listener.into_std()?)?));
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
