//! Learned state, in one versioned document.

mod allowance;
mod benchmarks;
mod document;
mod file;
mod ledger;
mod queries;
mod query_file;

use std::{fmt, path::PathBuf, sync::Arc};

pub use allowance::Allowance;
pub use benchmarks::BenchmarkLog;
pub use document::{Document, RegionState, Unreadable, VERSION};
pub(crate) use file::write_whole;
use futures::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
pub use ledger::{Ledger, Reservation};
pub use queries::QueryLog;
pub use query_file::QueryFile;
use spotlevel_config::StateSettings;
use spotlevel_core::model::{ObjectKey, Revision, Stored};

use crate::cluster::{Cluster, ClusterError};

/// A file, a ConfigMap, or memory.
#[derive(Clone)]
pub struct Store {
    place: Place,
    read_only: bool,
}

#[derive(Clone)]
enum Place {
    Memory,
    File(PathBuf),
    ConfigMap(ObjectKey, Option<Arc<dyn Cluster>>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("another process wrote it meanwhile")]
    Conflict,
    #[error("it has format {0}, from a newer spotlevel; upgrade, or point `state` elsewhere")]
    Newer(u64),
    #[error("{0}; check `state` in the config, and that spotlevel may read and write there")]
    Unreachable(String),
}

impl From<ClusterError> for StoreError {
    fn from(error: ClusterError) -> Self {
        match error {
            ClusterError::Conflict | ClusterError::NotFound => Self::Conflict,
            ClusterError::Denied(cause) | ClusterError::Unavailable(cause) => Self::Unreachable(cause),
        }
    }
}

#[derive(Debug, Default)]
pub struct Loaded {
    pub document: Document,
    /// What the next save must find in the store.
    pub revision: Option<Revision>,
    /// What was wrong with the stored document, and where it is now.
    pub damage: Option<String>,
}

impl Store {
    pub fn new(settings: &StateSettings, cluster: Option<Arc<dyn Cluster>>) -> Self {
        let place = match (&settings.file, &settings.config_map) {
            (Some(path), _) => Place::File(path.clone()),
            (None, Some(key)) => Place::ConfigMap(key.clone(), cluster),
            (None, None) => Place::Memory,
        };
        Self { place, read_only: false }
    }

    /// Loads as usual, but keeps changes in memory.
    pub fn read_only(self) -> Self {
        Self { read_only: true, ..self }
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// A damaged document is copied aside, and gives an empty one with the day's budget spent.
    /// It stays in place until the next save, so a crash before then finds it again.
    pub async fn load(&self, now: Timestamp) -> Result<Loaded, StoreError> {
        let Some(Stored { value, revision }) = self.read().await? else { return Ok(Loaded::default()) };
        // A chart may create the ConfigMap empty. An empty file, though, has been cut short.
        let is_blank = value.is_empty() && matches!(self.place, Place::ConfigMap(..));
        let parsed = if is_blank { Ok(Document::default()) } else { Document::parse(&value) };
        let (document, damage) = match parsed {
            Ok(document) => (document, None),
            Err(Unreadable::Newer(version)) => return Err(StoreError::Newer(version)),
            Err(Unreadable::Damaged(cause)) => {
                let fate = self.set_aside(value).await?;
                let fresh = Document { spend: Ledger::forfeited(now), ..Document::default() };
                (fresh, Some(format!("{self} is damaged ({cause}) and {fate}")))
            }
        };
        Ok(Loaded { document, revision: Some(revision), damage })
    }

    /// Conflicts unless the store is at `expected`. Gives the new revision.
    pub fn save(
        &self,
        document: &Document,
        expected: Option<Revision>,
    ) -> BoxFuture<'static, Result<Option<Revision>, StoreError>> {
        if self.read_only || matches!(self.place, Place::Memory) {
            return std::future::ready(Ok(expected)).boxed();
        }
        let (store, text) = (self.clone(), document.to_json());
        async move { store.write(text.into_bytes(), expected).await }.boxed()
    }

    async fn set_aside(&self, bytes: Vec<u8>) -> Result<String, StoreError> {
        if self.read_only {
            return Ok("was ignored".to_owned());
        }
        let place = match &self.place {
            Place::Memory => Place::Memory,
            Place::File(path) => Place::File(file::beside(path, "damaged")),
            Place::ConfigMap(key, cluster) => {
                let key = ObjectKey::new(key.namespace.clone(), format!("{}-damaged", key.name));
                Place::ConfigMap(key, cluster.clone())
            }
        };
        let aside = Self { place, read_only: false };
        let earlier = aside.read().await?.map(|stored| stored.revision);
        aside.write(bytes, earlier).await?;
        Ok(format!("was set aside as {aside}"))
    }

    async fn read(&self) -> Result<Option<Stored<Vec<u8>>>, StoreError> {
        match self.place.clone() {
            Place::Memory => Ok(None),
            Place::File(path) => off_task(move || file::read(&path)).await,
            Place::ConfigMap(key, cluster) => {
                let stored = connected(cluster)?.read_document(&key).await?;
                Ok(stored.map(|Stored { value, revision }| Stored { value: value.into_bytes(), revision }))
            }
        }
    }

    async fn write(
        &self,
        bytes: Vec<u8>,
        expected: Option<Revision>,
    ) -> Result<Option<Revision>, StoreError> {
        match self.place.clone() {
            Place::Memory => Ok(None),
            Place::File(path) => {
                let written = off_task(move || file::replace(&path, &bytes, expected.as_ref())).await?;
                written.map(Some).ok_or(StoreError::Conflict)
            }
            Place::ConfigMap(key, cluster) => {
                let text = String::from_utf8_lossy(&bytes);
                Ok(Some(connected(cluster)?.write_document(&key, &text, expected.as_ref()).await?))
            }
        }
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Memory => f.write_str("memory"),
            Place::File(path) => path.display().fmt(f),
            Place::ConfigMap(key, _) => write!(f, "ConfigMap {key}"),
        }
    }
}

fn connected(cluster: Option<Arc<dyn Cluster>>) -> Result<Arc<dyn Cluster>, StoreError> {
    cluster.ok_or_else(|| StoreError::Unreachable("there is no connection to Kubernetes".to_owned()))
}

/// A slow disk must not hold up the daemon's one task.
async fn off_task<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> Result<T, StoreError> {
    let done = tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other).flatten();
    done.map_err(|error| StoreError::Unreachable(error.to_string()))
}
