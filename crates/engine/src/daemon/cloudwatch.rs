//! The few values worth paying CloudWatch for.

use crate::{cloud::Datum, status::Status};

/// CloudWatch bills each combination of dimensions as a metric, so this bounds the bill.
const MOST_DATA: usize = 100;
const LONGEST_DIMENSION: usize = 1024;

/// Weights, skews and scores, in that order of keeping. One invalid datum would fail the whole call, so none is.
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
    let weights = status.capacity.weights.iter().map(|row| {
        datum("ZoneWeight", &[("Zone", row.zone.as_str()), ("Arch", row.arch.as_str())], row.weight)
    });
    let skews = status.balance.iter().map(|row| {
        datum("ZoneSkew", &[("Group", row.group.as_str()), ("Arch", row.arch.as_str())], row.skew)
    });
    let scores = status.capacity.zones.iter().filter_map(|row| {
        let dimensions =
            [("Zone", row.zone.as_str()), ("Arch", row.arch.as_str()), ("Profile", row.profile.as_str())];
        Some(datum("PlacementScore", &dimensions, row.score?.into()))
    });
    weights.chain(skews).chain(scores).filter(|datum| datum.value.is_finite()).take(MOST_DATA).collect()
}

/// CloudWatch takes only printable ASCII that is not blank.
fn dimension_value(text: &str) -> String {
    if text.trim().is_empty() {
        return "-".to_owned();
    }
    text.escape_default().take(LONGEST_DIMENSION).collect()
}
