//! Building Prometheus metric families from values that are already counted elsewhere.

use std::collections::BTreeMap;

use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType, Quantile, Summary};
use spotlevel_engine::latency::Latency;

/// Label values, in the order of their names, and a sample.
pub type Series<'a, const LABELS: usize, Value = f64> = ([&'a str; LABELS], Value);

/// Holds a family for every metric declared, even one with no series.
pub struct Exposition {
    families: Vec<MetricFamily>,
    help_prefix: &'static str,
}

impl Exposition {
    pub fn new(simulated: bool) -> Self {
        Self { families: Vec::new(), help_prefix: if simulated { "SIMULATED. " } else { "" } }
    }

    pub fn into_families(self) -> Vec<MetricFamily> {
        self.families
    }

    /// A gauge with no labels, absent while its value is unknown.
    pub fn value(&mut self, name: &str, help: &str, value: impl Into<Option<f64>>) {
        self.gauge(name, help, [], value.into().map(|value| ([], value)));
    }

    pub fn gauge<'a, const LABELS: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&str; LABELS],
        series: impl IntoIterator<Item = Series<'a, LABELS>>,
    ) {
        self.add(name, help, MetricType::GAUGE, labels, summed(series), |metric, value| {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
        });
    }

    pub fn counter<'a, const LABELS: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&str; LABELS],
        series: impl IntoIterator<Item = Series<'a, LABELS, u64>>,
    ) {
        let series = summed(series.into_iter().map(|(values, count)| (values, count as f64)));
        self.add(name, help, MetricType::COUNTER, labels, series, |metric, value| {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
        });
    }

    pub fn summary<'a, const LABELS: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&str; LABELS],
        series: impl IntoIterator<Item = Series<'a, LABELS, Latency>>,
    ) {
        self.add(name, help, MetricType::SUMMARY, labels, series, |metric, latency| {
            metric.set_summary(summary_of(latency));
        });
    }

    fn add<'a, const LABELS: usize, Value>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        labels: [&str; LABELS],
        series: impl IntoIterator<Item = Series<'a, LABELS, Value>>,
        set_value: impl Fn(&mut Metric, Value),
    ) {
        let metrics = series.into_iter().map(|(values, value)| {
            let mut metric = Metric::from_label(labels.into_iter().zip(values).map(label_pair).collect());
            set_value(&mut metric, value);
            metric
        });
        let mut family = MetricFamily::default();
        family.set_name(name.to_owned());
        family.set_help(format!("{}{help}", self.help_prefix));
        family.set_field_type(kind);
        family.set_metric(metrics.collect());
        self.families.push(family);
    }
}

/// Prometheus rejects a repeated series, so rows with the same labels add up. One NaN would spoil every sum over it.
fn summed<'a, const LABELS: usize>(
    series: impl IntoIterator<Item = Series<'a, LABELS>>,
) -> BTreeMap<[&'a str; LABELS], f64> {
    let mut sums = BTreeMap::new();
    for (labels, value) in series.into_iter().filter(|(_, value)| value.is_finite()) {
        *sums.entry(labels).or_default() += value;
    }
    sums
}

fn label_pair((name, value): (&str, &str)) -> LabelPair {
    let mut pair = LabelPair::default();
    pair.set_name(name.to_owned());
    pair.set_value(value.to_owned());
    pair
}

fn summary_of(latency: Latency) -> Summary {
    let mut summary = Summary::default();
    summary.set_sample_count(latency.count);
    summary.set_sample_sum(latency.sum_seconds);
    if latency.count > 0 {
        let ranks = [(0.5, latency.p50_seconds), (0.9, latency.p90_seconds), (0.99, latency.p99_seconds)];
        summary.set_quantile(Vec::from(ranks.map(|(rank, seconds)| {
            let mut quantile = Quantile::default();
            quantile.set_quantile(rank);
            quantile.set_value(seconds);
            quantile
        })));
    }
    summary
}

pub fn flag(on: bool) -> f64 {
    f64::from(u8::from(on))
}

pub fn flag_label(on: bool) -> &'static str {
    if on { "true" } else { "false" }
}
