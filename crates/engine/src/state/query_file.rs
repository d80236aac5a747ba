//! The score queries of commands, which have no `state` to keep them in.

use std::{
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Allowance, file};

const VERSION: u64 = 1;
/// Longer than a run's calls to AWS can take.
const LOCK_PATIENCE: Duration = Duration::from_secs(120);
const LOCK_POLL: Duration = Duration::from_millis(50);

/// Holds its file's lock, so that of two runs at once the second knows what the first has asked.
pub struct QueryFile {
    path: PathBuf,
    _lock: File,
}

impl QueryFile {
    /// Waits for any other run to let go of it.
    pub async fn lock(path: &Path) -> io::Result<Self> {
        let lock = file::lock_file(path)?;
        let turn = async {
            loop {
                match lock.try_lock() {
                    Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                    outcome => return outcome,
                }
            }
        };
        let outcome = tokio::time::timeout(LOCK_PATIENCE, turn).await;
        outcome.map_err(|_| io::Error::other("another run of spotlevel keeps it locked"))??;
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    /// `None` if it is damaged, and so may be replaced.
    pub fn read(&self) -> io::Result<Option<Allowance>> {
        let Some(stored) = file::read(&self.path)? else { return Ok(Some(Allowance::default())) };
        let document: Value = serde_json::from_slice(&stored.value).unwrap_or_default();
        match document["version"].as_u64() {
            Some(version) if version > VERSION => {
                Err(io::Error::other(format!("it has format {version}, from a newer spotlevel")))
            }
            _ => Ok(Allowance::deserialize(&document["regions"]).ok()),
        }
    }

    pub fn write(self, allowance: &Allowance) -> io::Result<()> {
        file::write_whole(
            &self.path,
            json!({"version": VERSION, "regions": allowance}).to_string().as_bytes(),
        )
    }
}
