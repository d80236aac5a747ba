//! I/O in flight for one owner.

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};

/// Jobs run only while their owner awaits [`Jobs::next`], and end when it is dropped.
/// So nothing outlives a lost lease, and a simulated crash stops every call where it stands.
pub struct Jobs<Event>(FuturesUnordered<BoxFuture<'static, Event>>);

impl<Event> Default for Jobs<Event> {
    fn default() -> Self {
        Self(FuturesUnordered::new())
    }
}

impl<Event> Jobs<Event> {
    pub fn start(&mut self, job: impl Future<Output = Event> + Send + 'static) {
        self.0.push(job.boxed());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Waits for ever when there are none. Safe to cancel.
    pub async fn next(&mut self) -> Event {
        match self.0.next().await {
            Some(event) => event,
            None => std::future::pending().await,
        }
    }
}
