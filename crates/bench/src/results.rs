//! The files of `hardware.results`.

use std::path::PathBuf;

use itertools::Itertools;
use spotlevel_core::{
    catalogue,
    model::{Arch, Measurement, Performance, TypeName, WorkMix},
};

use super::{Summary, suite::KERNELS, table, type_name};

/// Reads the files of `hardware.results`, with warnings.
pub fn load_results(paths: &[PathBuf]) -> Result<(Performance, Vec<String>), String> {
    let (mut reports, mut tables, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    for path in paths.iter().unique() {
        let located = |message: String| format!("{}: {message}", path.display());
        let text = std::fs::read_to_string(path).map_err(|error| {
            located(format!("{error}\n  fix: list JSON or CSV files, in UTF-8, under hardware.results"))
        })?;
        let text = text.trim_start_matches('\u{feff}');
        let mut own = Vec::new();
        if path.extension().is_some_and(|it| it == "json") || text.trim_start().starts_with('{') {
            reports.extend(read_reports(text, &mut own).map_err(located)?);
        } else {
            tables.push(table::read(text, &mut own).map_err(located)?);
        }
        warnings.extend(own.into_iter().map(located));
    }
    match tables.pop() {
        None => Ok((Performance::from_suite(without_disagreements(reports, &mut warnings)), warnings)),
        Some(table) if paths.iter().all_equal() => Ok((table, warnings)),
        Some(_) => Err("hardware.results lists a table beside other files, whose scores are on another scale\n  \
                        fix: list either one table, with a column for each benchmark, or files from `bench -o json`"
            .into()),
    }
}

/// Nothing says which of two runs that disagree is right, so all of that type's are left out.
fn without_disagreements(mut runs: Vec<Measurement>, warnings: &mut Vec<String>) -> Vec<Measurement> {
    let is_disputed = |run: &&Measurement| {
        runs.iter().any(|it| it.instance_type == run.instance_type && !it.agrees_with(run))
    };
    let noisy = runs.iter().filter(is_disputed).map(|run| run.instance_type.clone()).unique().collect_vec();
    warnings.extend(noisy.iter().map(|name| {
        format!("the results for {name} are left out as noisy: they differ by more than 5%; measure it again")
    }));
    runs.retain(|run| !noisy.contains(&run.instance_type));
    runs
}

/// One report, or several in a row.
fn read_reports(text: &str, warnings: &mut Vec<String>) -> Result<Vec<Measurement>, String> {
    const FIX: &str = "fix: write it with `spotlevel bench -o json --instance-type TYPE`";
    let summaries: Vec<Summary> = serde_json::Deserializer::from_str(text)
        .into_iter()
        .try_collect()
        .map_err(|error| format!("not a benchmark result: {error}\n  {FIX}"))?;
    if summaries.is_empty() {
        return Err(format!("the file is empty\n  {FIX}"));
    }
    let mut measurements = Vec::new();
    for summary in summaries {
        let named = summary.host.instance_type.as_ref().and_then(|name| type_name(name.as_str()));
        let name =
            named.ok_or_else(|| format!("host.instanceType does not name an instance type\n  {FIX}"))?;
        if let Some(mismatch) = summary.host.arch.and_then(|arch| arch_mismatch(&name, arch)) {
            warnings.push(format!("the result for {name} is left out: {mismatch}"));
            continue;
        }
        match summary.measurement(&name) {
            Ok(measurement) => measurements.push(measurement),
            Err(unusable) => warnings.push(format!("the result for {name} is left out: {unusable}")),
        }
    }
    Ok(measurements)
}

/// Why a run on `measured` cannot stand for that type, as far as the built-in catalogue knows its family.
pub fn arch_mismatch(name: &TypeName, measured: Arch) -> Option<String> {
    let market = catalogue::embedded_market(&catalogue::WIDEST_REGION.into()).ok()?;
    let arch = market.catalogue.types.values().find(|it| it.name.family() == name.family())?.arch;
    (arch != measured).then(|| format!("{name} is an {arch} type, and the run is on {measured}"))
}

/// What to tell the owner of a pool whose mix names a benchmark that no result will have.
pub fn mix_warning(mix: &WorkMix, performance: &Performance) -> Option<String> {
    let known: Vec<&str> = if performance.is_imported() {
        performance.benchmarks().collect()
    } else {
        KERNELS.iter().map(|kernel| kernel.name).collect()
    };
    let unknown = mix.0.keys().filter(|name| !known.contains(&name.as_str())).join(", ");
    (!unknown.is_empty()).then(|| {
        format!("spotlevel/work-mix names {unknown}, which is ignored; choose from {}", known.join(", "))
    })
}
