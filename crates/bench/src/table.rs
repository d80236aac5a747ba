//! A CSV table of instance types and their scores in someone else's benchmarks.

use std::collections::BTreeSet;

use csv::StringRecord;
use itertools::Itertools;
use spotlevel_core::{
    catalogue,
    model::{Measurement, Performance, Scores, TypeName},
};

use super::type_name;

const TYPE_HEADINGS: [&str; 4] = ["type", "instance-type", "instancetype", "instance"];
/// The Spare Cores columns that load every vCPU. Its single-thread ones would flatter a vCPU that is half a core.
const SPARE_CORES: [(&str, &str); 3] =
    [("geekbench-multi", "geekbench"), ("passmark-cpu", "passmark"), ("stressng-best", "stressng")];
const NO_VALUE: [&str; 7] = ["", "-", "na", "nan", "n/a", "#n/a", "null"];

struct Columns {
    delimiter: u8,
    count: usize,
    instance_type: usize,
    vcpus: Option<usize>,
    scores: Vec<(usize, String)>,
}

pub fn read(text: &str, warnings: &mut Vec<String>) -> Result<Performance, String> {
    let (columns, rows) = split(text)?;
    let (mut measurements, mut unknown) = (Vec::new(), BTreeSet::new());
    for row in rows.iter().filter(|row| !row.iter().all(str::is_empty)) {
        let located = |message| format!("line {}: {message}", row.position().map_or(0, csv::Position::line));
        let (instance_type, scores) = columns.scores(row).map_err(located)?;
        match columns.vcpus(row).map_err(located)?.or_else(|| catalogued_vcpus(&instance_type)) {
            Some(vcpus) => {
                let per_vcpu = scores.into_iter().map(|(name, it)| (name, it / f64::from(vcpus))).collect();
                measurements.push(Measurement { instance_type, vcpus, per_vcpu });
            }
            None => unknown.extend([instance_type]),
        }
    }
    if !unknown.is_empty() {
        warnings.push(format!(
            "{} types are not in the embedded catalogue and are left out ({}); check them, or add a `vcpus` column",
            unknown.len(),
            unknown.iter().take(5).join(", ")
        ));
    }
    if measurements.iter().all(|measurement| measurement.per_vcpu.is_empty()) {
        return Err("no row gives a score for a known type\n  fix: add rows like `c7g.xlarge,4789`".into());
    }
    Performance::from_table(measurements).ok_or_else(|| {
        "no family has a score in every column, so the columns cannot be put on one scale\n  \
         fix: run all of the benchmarks on one type"
            .into()
    })
}

/// The header is the first row with a column of types, under whichever delimiter gives it one.
fn split(text: &str) -> Result<(Columns, Vec<StringRecord>), String> {
    for delimiter in [b',', b';', b'\t'] {
        let mut reader = csv::ReaderBuilder::new();
        reader
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .trim(csv::Trim::All)
            .comment(Some(b'#'));
        let rows = reader.from_reader(text.as_bytes()).into_records();
        let mut rows: Vec<StringRecord> = rows.try_collect().map_err(|error| error.to_string())?;
        if let Some((index, columns)) =
            rows.iter().enumerate().find_map(|(at, row)| Some((at, Columns::of(row, delimiter)?)))
        {
            if let Some(name) = columns.scores.iter().map(|(_, name)| name).duplicates().next() {
                return Err(format!("two columns are named for `{name}`\n  fix: rename or remove one"));
            }
            return Ok((columns, rows.split_off(index + 1)));
        }
    }
    Err("no header names a column of types and a column of scores\n  \
         fix: start with `type,score`; further benchmarks go in columns named `NAME_score`"
        .into())
}

impl Columns {
    fn of(header: &StringRecord, delimiter: u8) -> Option<Self> {
        let headings: Vec<String> =
            header.iter().map(|it| it.to_lowercase().replace([' ', '_'], "-")).collect();
        let find = |names: &[&str]| headings.iter().position(|heading| names.contains(&heading.as_str()));
        let scores: Vec<_> = headings
            .iter()
            .enumerate()
            .filter_map(|(at, it)| Some((at, benchmark(it)?.to_owned())))
            .collect();
        let (instance_type, vcpus) = (find(&TYPE_HEADINGS)?, find(&["vcpus", "vcpu"]));
        (!scores.is_empty()).then_some(Self {
            delimiter,
            count: headings.len(),
            instance_type,
            vcpus,
            scores,
        })
    }

    fn scores(&self, row: &StringRecord) -> Result<(TypeName, Scores), String> {
        if row.iter().skip(self.count).any(|cell| !cell.is_empty()) {
            return Err("more cells than the header has\n  fix: write numbers like 1234.5".into());
        }
        let cell = row.get(self.instance_type).unwrap_or_default();
        let instance_type = type_name(cell)
            .ok_or_else(|| format!("`{cell}` is not an instance type\n  fix: write it like c7g.xlarge"))?;
        let mut scores = Scores::new();
        for (column, name) in &self.scores {
            scores.extend(self.number(row, *column)?.map(|score| (name.clone(), score)));
        }
        Ok((instance_type, scores))
    }

    fn vcpus(&self, row: &StringRecord) -> Result<Option<u32>, String> {
        match self.vcpus.map_or(Ok(None), |column| self.number(row, column))? {
            Some(vcpus) if vcpus.fract() != 0.0 => Err(format!("{vcpus} is not a whole number of vCPUs")),
            vcpus => Ok(vcpus.map(|vcpus| vcpus as u32)),
        }
    }

    /// Zero is how published tables mark a run that failed.
    fn number(&self, row: &StringRecord, column: usize) -> Result<Option<f64>, String> {
        let cell = row.get(column).unwrap_or_default();
        if NO_VALUE.iter().any(|none| none.eq_ignore_ascii_case(cell)) {
            return Ok(None);
        }
        // Where spreadsheets write semicolons, a point can separate thousands too.
        let separators: &[char] = if self.delimiter == b';' { &[',', '.'] } else { &[','] };
        let may_be_thousands =
            |(whole, rest): (&str, &str)| whole.len() <= 3 && whole != "0" && rest.len() == 3;
        if cell.split_once(separators).is_some_and(may_be_thousands) {
            return Err(format!("`{cell}` may be thousands or a fraction\n  fix: write 1234, or 1.2340"));
        }
        match cell.replace(',', ".").parse::<f64>() {
            Ok(0.0) => Ok(None),
            Ok(number) if (1e-15..1e15).contains(&number) => Ok(Some(number)),
            _ => Err(format!("`{cell}` is not a plain positive number\n  fix: write it like 1234.5")),
        }
    }
}

/// A column counts only if it says that it is a score, lest a price or a latency be taken for one.
fn benchmark(heading: &str) -> Option<&str> {
    let published = SPARE_CORES.iter().find(|(column, _)| *column == heading).map(|(_, name)| *name);
    published.or(heading.strip_suffix("-score")).or((heading == "score").then_some(heading))
}

fn catalogued_vcpus(instance_type: &TypeName) -> Option<u32> {
    let market = catalogue::embedded_market(&catalogue::WIDEST_REGION.into()).ok()?;
    Some(market.catalogue.types.get(instance_type)?.vcpus)
}
