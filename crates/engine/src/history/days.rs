//! Where each day's rows are kept, and how they are spelt.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use csv::StringRecord;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use jiff::civil::Date;

use super::FORMAT_VERSION;
use crate::{
    recording::{self, HEADER, Row},
    state::write_whole,
};

/// A month of days up to this size stays under 50 MB.
const LARGEST_PLAIN_DAY: u64 = 1_400_000;

type Texts = BTreeMap<Date, Vec<u8>>;

#[derive(Debug)]
pub enum Days {
    /// Files named like `2026-01-05.v1.csv`, or that with `.gz`. No other file there is touched.
    Folder(PathBuf),
    Memory(Mutex<Texts>),
}

#[derive(Default)]
pub struct Listing {
    /// Oldest first.
    pub readable: Vec<Date>,
    /// The names of files in a later format.
    pub newer: Vec<String>,
}

impl Days {
    pub fn list(&self) -> io::Result<Listing> {
        let mut listing = Listing::default();
        match self {
            Self::Memory(texts) => listing.readable.extend(locked(texts).keys()),
            Self::Folder(folder) => {
                let entries = at(folder, unless_missing(fs::read_dir(folder)))?;
                for entry in entries.into_iter().flatten() {
                    let name = at(folder, entry)?.file_name().to_string_lossy().into_owned();
                    match parse_name(&name) {
                        Some((day, FORMAT_VERSION)) => listing.readable.push(day),
                        Some((_, version)) if version > FORMAT_VERSION => listing.newer.push(name),
                        _ => {}
                    }
                }
            }
        }
        listing.readable.sort();
        listing.readable.dedup();
        listing.newer.sort();
        Ok(listing)
    }

    pub fn read(&self, day: Date) -> io::Result<Vec<u8>> {
        match self {
            Self::Memory(texts) => Ok(locked(texts).get(&day).cloned().unwrap_or_default()),
            Self::Folder(folder) => on_file(folder, day, read_both),
        }
    }

    /// Leaves a day of the usual size as plain text.
    pub fn compress(&self, day: Date) -> io::Result<()> {
        let Self::Folder(folder) = self else { return Ok(()) };
        on_file(folder, day, |path| {
            if unless_missing(fs::metadata(path))?.is_none_or(|it| it.len() <= LARGEST_PLAIN_DAY) {
                return Ok(());
            }
            let Some(file) = unless_missing(File::options().append(true).open(path))? else { return Ok(()) };
            file.lock()?;
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(whole_lines(&read_both(path)?))?;
            write_whole(&compressed(path), &encoder.finish()?)?;
            remove_file(path)
        })
    }

    /// Adds all of the lines or none.
    pub fn append(&self, day: Date, lines: &[u8]) -> io::Result<()> {
        match self {
            Self::Memory(texts) => {
                locked(texts).entry(day).or_default().extend(lines);
                Ok(())
            }
            Self::Folder(folder) => {
                at(folder, fs::create_dir_all(folder))?;
                on_file(folder, day, |path| append_whole(path, lines))
            }
        }
    }

    pub fn remove(&self, day: Date) -> io::Result<()> {
        match self {
            Self::Memory(texts) => {
                locked(texts).remove(&day);
                Ok(())
            }
            Self::Folder(folder) => {
                on_file(folder, day, |path| remove_file(path).and_then(|()| remove_file(&compressed(path))))
            }
        }
    }
}

fn locked(texts: &Mutex<Texts>) -> MutexGuard<'_, Texts> {
    texts.lock().unwrap_or_else(PoisonError::into_inner)
}

fn compressed(path: &Path) -> PathBuf {
    path.with_extension("csv.gz")
}

fn remove_file(path: &Path) -> io::Result<()> {
    unless_missing(fs::remove_file(path)).map(drop)
}

/// The plain file is read first, since it goes only once the compressed one holds its rows.
fn read_both(path: &Path) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    if let Some(file) = unless_missing(File::open(path))? {
        let size = file.metadata()?.len();
        file.take(size).read_to_end(&mut plain)?;
    }
    let Some(file) = unless_missing(File::open(compressed(path)))? else { return Ok(plain) };
    let mut text = Vec::new();
    if GzDecoder::new(file).read_to_end(&mut text).is_err() {
        // What is lost counts as one damaged line, and hides no other day.
        text = [whole_lines(&text), b"damaged\n"].concat();
    }
    text.extend(plain);
    Ok(text)
}

/// A line with no end was torn by a kill or is still being written, and could read as 1 where it meant 10.
fn whole_lines(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|byte| *byte == b'\n').map_or(0, |newline| newline + 1)]
}

fn parse_name(name: &str) -> Option<(Date, u32)> {
    let (day, version) = name.strip_suffix(".gz").unwrap_or(name).strip_suffix(".csv")?.split_once(".v")?;
    Some((day.parse().ok().filter(|parsed: &Date| parsed.to_string() == day)?, version.parse().ok()?))
}

fn on_file<T>(folder: &Path, day: Date, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = folder.join(format!("{day}.v{FORMAT_VERSION}.csv"));
    at(&path, work(&path))
}

fn at<T>(path: &Path, outcome: io::Result<T>) -> io::Result<T> {
    outcome.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn append_whole(path: &Path, lines: &[u8]) -> io::Result<()> {
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    file.lock()?;
    let size = file.metadata()?.len();
    let whole = end_of_last_line(&file, size)?;
    if whole < size {
        file.set_len(whole)?;
    }
    let header = if whole == 0 { header() } else { Vec::new() };
    let written = file.write_all(&[header.as_slice(), lines].concat()).and_then(|()| file.sync_data());
    // A full disk can take half of a line. Should this fail too, the next append cuts it off.
    written.inspect_err(|_| _ = file.set_len(whole))
}

fn end_of_last_line(file: &File, size: u64) -> io::Result<u64> {
    let (mut end, mut block) = (size, [0; 512]);
    while end > 0 {
        let start = end.saturating_sub(block.len() as u64);
        let block = &mut block[..(end - start) as usize];
        file.read_exact_at(block, start)?;
        if let Some(newline) = block.iter().rposition(|byte| *byte == b'\n') {
            return Ok(start + newline as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

pub fn header() -> Vec<u8> {
    format!("{}\n", HEADER.join(",")).into_bytes()
}

pub fn encode(rows: &[Row]) -> io::Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    for row in rows {
        writer.serialize(row)?;
    }
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}

/// The rows, and how many lines were not rows.
pub fn decode(text: &[u8]) -> (Vec<Row>, u64) {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(whole_lines(text));
    let (mut rows, mut damaged, mut record) = (Vec::new(), 0, StringRecord::new());
    loop {
        match reader.read_record(&mut record).map(|is_record| is_record.then(|| row_of(&record))) {
            Ok(None) => return (rows, damaged),
            Ok(Some(Some(row))) => rows.push(row),
            Ok(Some(None)) if record.iter().eq(HEADER) => {}
            Ok(Some(None)) | Err(_) => damaged += 1,
        }
    }
}

/// Stricter and quicker than [`recording::parse`], which has to read what people save.
fn row_of(record: &StringRecord) -> Option<Row> {
    let row = Row {
        time: record.get(0)?.parse().ok()?,
        zone: record.get(1)?.to_owned(),
        subject: record.get(2)?.to_owned(),
        signal: record.get(3)?.parse().ok()?,
        asked: record.get(4)?.parse().ok()?,
        value: record.get(5)?.parse().ok()?,
    };
    let is_sound = row.asked > 0 && recording::values(row.signal, row.asked).contains(&row.value);
    (is_sound && record.len() == HEADER.len()).then_some(row)
}
