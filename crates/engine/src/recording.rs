//! Recordings of Spot capacity, as CSV with the header `time,zone,type,signal,asked,value`.

use std::{fs::File, io::Read, ops::RangeInclusive, path::Path};

use csv::StringRecord;
use itertools::Itertools;
use jiff::{Timestamp, civil::DateTime, tz::Offset};
use serde::Serialize;
use spotlevel_core::named_enum;

pub const HEADER: [&str; 6] = ["time", "zone", "type", "signal", "asked", "value"];
/// About a million rows.
pub const MOST_BYTES: u64 = 64 << 20;
const DELIMITERS: [u8; 4] = *b",;\t|";
/// Leaves room for a title and notes above the header.
const HEADER_WITHIN_ROWS: usize = 50;

named_enum! {
    pub enum Signal {
        /// Instances obtained out of those asked for.
        Launched = "launched",
        /// Instances still running out of those that were kept running.
        Held = "held",
        /// The largest request whose single-type placement score was the best possible.
        ScoredUpTo = "scored-up-to",
        /// A placement score. `type` holds the profile's name, and `asked` its vCPUs.
        Score = "score",
    }
}

/// Its value stands until the next row of the same zone, type and signal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Row {
    pub time: Timestamp,
    /// A zone's name or its ID.
    pub zone: String,
    /// An instance type, or for a score a profile.
    #[serde(rename = "type")]
    pub subject: String,
    pub signal: Signal,
    pub asked: u32,
    pub value: u32,
}

/// The rows in order of time.
pub fn read(path: &Path) -> Result<Vec<Row>, String> {
    let mut bytes = Vec::new();
    let whole = File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    let rows = match whole {
        Err(error) => Err(error.to_string()),
        Ok(size) if size as u64 > MOST_BYTES => {
            Err(format!("it is over {} MiB\n  fix: keep fewer days or fewer types", MOST_BYTES >> 20))
        }
        Ok(_) => parse(&encoding_rs::UTF_8.decode(&bytes).0),
    };
    rows.map_err(|problem| format!("{}: {problem}", path.display()))
}

pub fn parse(text: &str) -> Result<Vec<Row>, String> {
    let found = DELIMITERS.into_iter().find_map(|delimiter| {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut records = reader.from_reader(text.as_bytes()).into_records();
        let columns = records.by_ref().take(HEADER_WITHIN_ROWS).flatten().find_map(|it| columns_of(&it))?;
        Some((columns, records))
    });
    let (columns, records) = found.ok_or_else(|| {
        format!("no row is the header\n  fix: save it as CSV with the columns {}", HEADER.join(","))
    })?;
    let mut rows = Vec::new();
    for record in records {
        let record = record.map_err(|error| error.to_string())?;
        let cells = columns.map(|at| record.get(at).unwrap_or_default());
        if cells.iter().any(|cell| !cell.is_empty()) && columns_of(&record) != Some(columns) {
            let line = record.position().map_or(0, csv::Position::line);
            rows.push((row(cells).map_err(|problem| format!("line {line}: {problem}"))?, line));
        }
    }
    let key =
        |(row, _): &(Row, u64)| (row.time, row.zone.clone(), row.subject.clone(), row.signal, row.asked);
    rows.sort_by_cached_key(key);
    let mut pairs = rows.iter().tuple_windows();
    if let Some((one, other)) = pairs.find(|(one, other)| key(one) == key(other) && one.0 != other.0) {
        return Err(format!(
            "lines {} and {} give different values for one moment\n  fix: remove one, or restore the seconds of their times",
            one.1, other.1
        ));
    }
    Ok(rows.into_iter().map(|(row, _)| row).dedup().collect())
}

/// Where each column of [`HEADER`] is, if the record is a header.
fn columns_of(record: &StringRecord) -> Option<[usize; 6]> {
    let position = |name: &&str| record.iter().position(|cell| cell.eq_ignore_ascii_case(name));
    HEADER.iter().map_while(position).collect_array()
}

fn row(cells: [&str; 6]) -> Result<Row, String> {
    if let Some((name, _)) = HEADER.iter().zip(cells).find(|(_, cell)| cell.is_empty()) {
        return Err(format!("`{name}` is empty\n  fix: fill it in, or remove the row"));
    }
    let [time, zone, subject, signal, asked, value] = cells;
    let signal = signal.to_lowercase().parse().map_err(|problem| format!("signal {problem}"))?;
    let row = Row {
        time: moment(time)?,
        zone: aws_name("zone", zone)?,
        subject: if signal == Signal::Score { subject.to_owned() } else { aws_name("type", subject)? },
        signal,
        asked: count("asked", asked)?,
        value: count("value", value)?,
    };
    let (least, most) = values(row.signal, row.asked).into_inner();
    if row.asked == 0 {
        return Err("`asked` is 0, which measures nothing\n  fix: remove the row".to_owned());
    }
    if !(least..=most).contains(&row.value) {
        return Err(format!("this `{}` value goes from {least} to {most}, not {value}", row.signal));
    }
    Ok(row)
}

pub fn values(signal: Signal, asked: u32) -> RangeInclusive<u32> {
    if signal == Signal::Score { 1..=10 } else { 0..=asked }
}

/// A stray character would make a series of its own.
fn aws_name(column: &str, text: &str) -> Result<String, String> {
    match text.chars().find(|c| !c.is_ascii_alphanumeric() && !".-".contains(*c)) {
        Some(stray) => Err(format!("{column} {text:?} holds {stray:?}\n  fix: write it as AWS does")),
        None => Ok(text.to_lowercase()),
    }
}

/// A time with no offset is UTC.
fn moment(text: &str) -> Result<Timestamp, String> {
    let plain = |_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?);
    text.parse().or_else(plain).map_err(|_: jiff::Error| {
        format!("time `{text}` is not in ISO 8601\n  fix: write it like 2024-09-13T02:00:00Z, or format the column as yyyy-mm-dd hh:mm:ss")
    })
}

/// Spreadsheets write 15 as 15.0, 15,00 or 1.50E+01. Three last digits could be a thousands group, and are refused.
fn count(column: &str, text: &str) -> Result<u32, String> {
    let is_grouped = text.rsplit_once(['.', ',']).is_some_and(|(_, last)| last.len() == 3);
    let number = text.replace(',', ".").parse::<f64>().ok().filter(|_| !is_grouped);
    number.map(|it| it as u32).filter(|whole| Some(f64::from(*whole)) == number).ok_or_else(|| {
        format!("{column} `{text}` is not a whole number\n  fix: write it in plain digits, like 1500")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "time,zone,type,signal,asked,value
2024-09-13T02:00:00Z,use1-az2,c7a.large,launched,50,45
2024-09-13T02:10:00Z,use1-az2,c7a.large,launched,50,0
";

    #[test]
    fn a_file_as_a_spreadsheet_saves_it_gives_the_clean_files_rows() {
        let saved = "My probes;;\r\n\r\nValue;Time;Zone;Type;Signal;Asked;Note\r\n\
                     0,00;2024-09-13T04:10:00+02:00;use1-az2;c7a.large;Launched;50;\"a; b\"\r\n;;;;;;\r\n\
                     4.50E+01; 2024-09-13 02:00 ;USE1-AZ2;c7a.large;launched;50\r\n";
        let rows = parse(CLEAN).unwrap();
        assert_eq!(rows.iter().map(|it| (it.asked, it.value)).collect_vec(), [(50, 45), (50, 0)]);
        assert_eq!(parse(saved).unwrap(), rows);
        assert_eq!(parse(&CLEAN.repeat(2)).unwrap(), rows);
    }

    #[test]
    fn what_cannot_be_read_for_certain_is_refused_with_its_line_and_cause() {
        for (from, to, cause) in [
            ("2024-09-13T02:10:00Z", "9/10/2024 2:10", "line 3: time `9/10/2024 2:10` is not in ISO 8601"),
            ("50,45", "1.000,45", "line 2: asked `1.000` is not a whole number"),
            ("50,45", "50,51", "line 2: this `launched` value goes from 0 to 50, not 51"),
            ("50,45", "50", "line 2: `value` is empty"),
            ("use1-az2", "use1-az2*", "line 2: zone \"use1-az2*\" holds '*'"),
            ("50,0", "0,0", "line 3: `asked` is 0"),
            ("launched,50,0", "lunched,50,0", "line 3: signal `lunched` is not one of: launched"),
            ("02:10", "02:00", "lines 2 and 3 give different values"),
            ("signal", "kind", "no row is the header"),
        ] {
            let problem = parse(&CLEAN.replace(from, to)).unwrap_err();
            assert!(problem.starts_with(cause), "{problem}");
        }
    }
}
