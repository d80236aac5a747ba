//! The status that the daemon last published.

use std::sync::Arc;

use spotlevel_engine::status::Status;
use tokio::sync::watch;

#[derive(Clone)]
pub struct Live(pub watch::Receiver<Arc<Status>>);

impl Live {
    /// A copy, so that a slow request never holds the daemon up.
    pub(super) fn now(&self) -> Arc<Status> {
        Arc::clone(&self.0.borrow())
    }
}
