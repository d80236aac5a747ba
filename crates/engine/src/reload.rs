//! Noticing that a config's files have changed.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use futures::stream::{self, BoxStream, StreamExt};
use spotlevel_config::{Config, ConfigError, files_of, load};

/// Polling sees what file events miss: a mounted ConfigMap changes by swapping a link further up the path.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Each file, with its inode, length and time of change where it exists.
type Fingerprint = Vec<(PathBuf, Option<(u64, u64, i64, i64)>)>;

/// Yields each time that the files under a config change, counting from this call.
pub fn reloads(path: PathBuf) -> BoxStream<'static, Result<Config, ConfigError>> {
    // A pipe can be read only once, and that reading is the caller's.
    if !path.is_file() {
        return stream::pending().boxed();
    }
    let start = fingerprint(&path);
    let watch = Watch { path, loaded: start.clone(), last_seen: start };
    stream::unfold(watch, |mut watch| async move {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let outcome;
            (outcome, watch) = tokio::task::spawn_blocking(move || (watch.poll(), watch)).await.ok()?;
            if let Some(outcome) = outcome {
                return Some((outcome, watch));
            }
        }
    })
    .boxed()
}

struct Watch {
    path: PathBuf,
    loaded: Fingerprint,
    last_seen: Fingerprint,
}

impl Watch {
    /// A half-written file can be valid and lack a pool, so only files that have stood still are loaded.
    fn poll(&mut self) -> Option<Result<Config, ConfigError>> {
        let before = std::mem::replace(&mut self.last_seen, fingerprint(&self.path));
        if self.last_seen != before || self.last_seen == self.loaded {
            return None;
        }
        let outcome = load(&self.path);
        (fingerprint(&self.path) == before).then(|| {
            self.loaded = before;
            outcome
        })
    }
}

fn fingerprint(config: &Path) -> Fingerprint {
    let stamp = |file: PathBuf| {
        let stamp = file.metadata().ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
        (file, stamp)
    };
    files_of(config).into_iter().map(stamp).collect()
}
