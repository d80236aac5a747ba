//! Finding and opening the files that a path stands for.

use std::{
    collections::BTreeSet,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use super::ConfigError;

const MAX_FILE_MIB: u64 = 64;
const STDIN: &str = "-";

pub struct Source {
    /// For messages.
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self, ConfigError> {
        let stdin = path == Path::new(STDIN);
        let name = if stdin { "stdin".to_owned() } else { path.display().to_string() };
        let too_large =
            || ConfigError::at(&name, format!("larger than {MAX_FILE_MIB} MiB; split it into several files"));
        let limit = MAX_FILE_MIB << 20;
        if !stdin && path.metadata().is_ok_and(|it| it.len() > limit) {
            return Err(too_large());
        }
        let mut bytes = Vec::new();
        let read = if stdin {
            std::io::stdin().take(limit + 1).read_to_end(&mut bytes)
        } else {
            File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        };
        if read.map_err(|error| unreadable(path, error))? as u64 > limit {
            return Err(too_large());
        }
        // A byte-order mark selects UTF-16, which PowerShell writes and kubectl reads.
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().split('\n').count();
            return Err(ConfigError::at(
                format!("{name}:{line}"),
                "this is not UTF-8 text; save the file as UTF-8",
            ));
        }
        Ok(Self { name, text: text.into_owned() })
    }
}

/// Each file once. A folder gives the YAML and JSON files beneath it, by name.
pub fn files_under(paths: &[PathBuf]) -> Result<Vec<PathBuf>, ConfigError> {
    let mut files = Vec::new();
    for path in paths {
        if path == Path::new(STDIN) || !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        // Hidden folders include .git, and the second copy of its files that a mounted ConfigMap keeps.
        let visible = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
        };
        for entry in
            WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(visible)
        {
            let entry = entry.map_err(|error| unreadable(path, error))?;
            let extension = entry.path().extension().unwrap_or_default();
            if entry.file_type().is_file()
                && ["yaml", "yml", "json"].iter().any(|it| extension.eq_ignore_ascii_case(it))
            {
                files.push(entry.into_path());
            }
        }
        if files.len() == before {
            return Err(ConfigError::at(
                path.display(),
                "this folder has no .yaml, .yml or .json file; check the path",
            ));
        }
    }
    let mut seen = BTreeSet::new();
    files.retain(|file| seen.insert(identity(file)));
    Ok(files)
}

/// The same for every path to one file.
pub fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn unreadable(path: &Path, error: impl std::fmt::Display) -> ConfigError {
    ConfigError::at(path.display(), format!("cannot be read: {error}; check the path and its permissions"))
}
