//! The few values worth paying CloudWatch for.

use spotlevel_core::model::duration;

use crate::{cloud::Datum, probe::WeightRow, status::Status};

/// CloudWatch bills each combination of dimensions as a metric, so this bounds the bill.
const MOST_DATA: usize = 100;
const LONGEST_DIMENSION: usize = 1024;

/// Weights, skews, shortages, scores and the weights' grounds, in that order of keeping.
/// One invalid datum would fail the whole call, so none is.
pub fn cloudwatch_data(status: &Status) -> Vec<Datum> {
    if !status.leader {
        return Vec::new();
    }
    let cluster = status.cluster.as_ref().map(|name| ("Cluster", name.as_str()));
    let datum = |name: &str, dimensions: &[(&str, &str)], value: f64| Datum {
        name: name.to_owned(),
        dimensions: cluster
            .iter()
            .chain(dimensions)
            .map(|&(name, value)| (name.to_owned(), dimension_value(value)))
            .collect(),
        value,
    };
    let of_zones = |name: &str, value: &dyn Fn(&WeightRow) -> Option<f64>| -> Vec<Datum> {
        let rows = status.capacity.weights.iter().filter_map(|row| Some((row, value(row)?)));
        rows.map(|(row, value)| {
            datum(name, &[("Zone", row.zone.as_str()), ("Arch", row.arch.as_str())], value)
        })
        .collect()
    };
    let age = |moment| duration::between(moment, status.now).as_secs_f64();
    let weights = of_zones("ZoneWeight", &WeightRow::known_weight);
    let shortages = of_zones("ZoneShortSeconds", &|row| Some(row.short_since.map_or(0.0, age)));
    let ages = of_zones("ZoneWeightAgeSeconds", &|row| row.grounds.last_evidence.map(age));
    let uncertainties =
        of_zones("ZoneWeightUncertainty", &|row| row.known_weight().map(|_| row.grounds.uncertainty));
    let sources = status.capacity.weights.iter().map(|row| {
        let (zone, arch, source) = (row.zone.as_str(), row.arch.as_str(), row.grounds.source.as_str());
        datum("ZoneWeightSource", &[("Zone", zone), ("Arch", arch), ("Source", source)], 1.0)
    });
    let skews = status.balance.iter().map(|row| {
        datum("ZoneSkew", &[("Group", row.group.as_str()), ("Arch", row.arch.as_str())], row.skew)
    });
    let scores = status.capacity.zones.iter().filter_map(|row| {
        let dimensions =
            [("Zone", row.zone.as_str()), ("Arch", row.arch.as_str()), ("Profile", row.profile.as_str())];
        Some(datum("PlacementScore", &dimensions, row.score?.into()))
    });
    itertools::chain!(weights, skews, shortages, scores, ages, uncertainties, sources)
        .filter(|datum| datum.value.is_finite())
        .take(MOST_DATA)
        .collect()
}

/// CloudWatch takes only printable ASCII that is not blank.
fn dimension_value(text: &str) -> String {
    if text.trim().is_empty() {
        return "-".to_owned();
    }
    text.escape_default().take(LONGEST_DIMENSION).collect()
}
