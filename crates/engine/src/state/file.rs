//! The state in a file, which is replaced whole or not at all.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};
use spotlevel_core::model::{Revision, Stored};

/// `state.json.damaged` for `state.json`.
pub fn beside(path: &Path, suffix: &str) -> PathBuf {
    path.with_added_extension(suffix)
}

fn revision_of(bytes: &[u8]) -> Revision {
    hex::encode(Sha256::digest(bytes)).into()
}

pub fn read(path: &Path) -> io::Result<Option<Stored<Vec<u8>>>> {
    match fs::read(path) {
        Ok(value) => Ok(Some(Stored { revision: revision_of(&value), value })),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// `None` if the file is not at `expected`: the daemon and `spotlevel probe --launch` can share one.
pub fn replace(path: &Path, bytes: &[u8], expected: Option<&Revision>) -> io::Result<Option<Revision>> {
    let lock = lock_file(path)?;
    lock.lock()?;
    if read(path)?.map(|stored| stored.revision).as_ref() != expected {
        return Ok(None);
    }
    write_whole(path, bytes)?;
    Ok(Some(revision_of(bytes)))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// What a writer of `path` must lock.
pub fn lock_file(path: &Path) -> io::Result<File> {
    fs::create_dir_all(folder_of(path))?;
    File::create(beside(path, "lock"))
}

/// For the holder of the lock.
pub fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // One fixed name, so that a crash loop leaves no litter.
    let draft_path = beside(path, "new");
    let mut draft = File::create(&draft_path)?;
    draft.write_all(bytes)?;
    draft.sync_all()?;
    fs::rename(draft_path, path)?;
    File::open(folder_of(path))?.sync_all()
}
