//! What a run is judged by.

use serde::Serialize;

use super::statistics::{average, deviation, interval};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub mean_skew: f64,
    /// Over only the zones that had Spot at each moment.
    pub avoidable_skew: f64,
    /// The share of pods that would be lost with the fullest zone.
    pub fullest_zone_share: f64,
    pub pending_pod_seconds: f64,
    /// Probes included.
    pub cost_usd: f64,
    pub probe_cost_usd: f64,
    pub interruptions: f64,
    /// Nodes drained by choice for anything but scale-down: for risk, balance or price.
    pub planned_moves: f64,
    /// Those of them that left an offering at risk.
    pub at_risk_moves: f64,
    pub evictions: f64,
    /// The share of the nodes asked for that came from the fleet that asked.
    pub first_choice_success: f64,
    /// The share that came as the type which that fleet listed first.
    pub first_type_share: f64,
    pub failed_launches: f64,
    pub failed_probes: f64,
    /// vCPU-hours, each counted at its measured work rate, for a dollar.
    pub work_per_usd: f64,
}

pub struct Column {
    pub heading: &'static str,
    pub decimals: usize,
    /// Adds up over regions, where the others are averaged.
    is_total: bool,
    field: fn(&mut Figures) -> &mut f64,
}

impl Column {
    pub fn of(&self, mut figures: Figures) -> f64 {
        *(self.field)(&mut figures)
    }
}

const fn mean(heading: &'static str, decimals: usize, field: fn(&mut Figures) -> &mut f64) -> Column {
    Column { heading, decimals, is_total: false, field }
}

const fn total(heading: &'static str, decimals: usize, field: fn(&mut Figures) -> &mut f64) -> Column {
    Column { heading, decimals, is_total: true, field }
}

pub const COLUMNS: [Column; 15] = [
    mean("skew", 3, |it| &mut it.mean_skew),
    mean("avoidable skew", 3, |it| &mut it.avoidable_skew),
    mean("pods in fullest zone", 2, |it| &mut it.fullest_zone_share),
    total("pending pod-seconds", 0, |it| &mut it.pending_pod_seconds),
    total("cost $", 2, |it| &mut it.cost_usd),
    total("of it probes $", 2, |it| &mut it.probe_cost_usd),
    total("interruptions", 0, |it| &mut it.interruptions),
    total("planned moves", 0, |it| &mut it.planned_moves),
    total("of them for risk", 0, |it| &mut it.at_risk_moves),
    total("evictions", 0, |it| &mut it.evictions),
    mean("first choice success", 3, |it| &mut it.first_choice_success),
    mean("first type", 2, |it| &mut it.first_type_share),
    total("failed launches", 0, |it| &mut it.failed_launches),
    total("failed probes", 0, |it| &mut it.failed_probes),
    mean("work per $", 1, |it| &mut it.work_per_usd),
];

impl Figures {
    fn combine(runs: &[Self], combine: impl Fn(&Column, &[f64]) -> f64) -> Self {
        let mut combined = Self::default();
        for column in &COLUMNS {
            let values: Vec<f64> = runs.iter().map(|run| column.of(*run)).collect();
            *(column.field)(&mut combined) = combine(column, &values);
        }
        combined
    }

    pub fn over_regions(regions: &[Self]) -> Self {
        Self::combine(
            regions,
            |column, values| if column.is_total { values.iter().sum() } else { average(values) },
        )
    }

    pub fn mean(seeds: &[Self]) -> Self {
        Self::combine(seeds, |_, values| average(values))
    }

    /// The sample standard deviation, which is zero for one seed.
    pub fn spread(seeds: &[Self]) -> Self {
        Self::combine(seeds, |_, values| deviation(values))
    }

    /// Half the width of each mean's 95% confidence interval, which is zero for one seed.
    pub fn interval(seeds: &[Self]) -> Self {
        Self::combine(seeds, |_, values| interval(values))
    }
}
