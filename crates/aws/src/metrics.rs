//! CloudWatch data, kept within its limits, since one bad value fails a whole call.

use aws_sdk_cloudwatch::types::{Dimension, MetricDatum};
use spotlevel_engine::cloud::{CloudResult, Datum};

use super::{Aws, error::During};

pub(super) const PUT: &str = "cloudwatch:PutMetricData";
const MAX_DATA_IN_A_CALL: usize = 1000;
/// Of names and values. The rest of a call's megabyte is left for the encoding.
const MAX_TEXT_IN_A_CALL: usize = 400_000;
const MAX_DIMENSION_LENGTH: usize = 1024;
/// Just under 2^360.
const MAX_MAGNITUDE: f64 = 2.3e108;

pub(super) async fn put(aws: &Aws, namespace: &str, data: &[Datum]) -> CloudResult<()> {
    for batch in batches(data) {
        let request = aws.cloudwatch.put_metric_data().namespace(namespace);
        request.set_metric_data(Some(batch)).send().await.during(PUT)?;
    }
    Ok(())
}

fn batches(data: &[Datum]) -> Vec<Vec<MetricDatum>> {
    let mut batches: Vec<Vec<MetricDatum>> = Vec::new();
    let mut text_in_last = 0;
    // The comparison is also false for NaN.
    for datum in data.iter().filter(|datum| datum.value.abs() <= MAX_MAGNITUDE) {
        let dimensions = datum.dimensions.iter().map(|(name, value)| name.len() + value.len());
        let text = datum.name.len() + dimensions.sum::<usize>();
        match batches.last_mut() {
            Some(last) if last.len() < MAX_DATA_IN_A_CALL && text_in_last + text <= MAX_TEXT_IN_A_CALL => {
                last.push(metric_datum(datum));
                text_in_last += text;
            }
            _ => {
                batches.push(vec![metric_datum(datum)]);
                text_in_last = text;
            }
        }
    }
    batches
}

fn metric_datum(datum: &Datum) -> MetricDatum {
    let dimensions =
        datum.dimensions.iter().filter(|(_, value)| !value.trim().is_empty()).map(|(name, value)| {
            let printable = value.chars().map(|c| if c == ' ' || c.is_ascii_graphic() { c } else { '?' });
            Dimension::builder()
                .name(name)
                .value(String::from_iter(printable.take(MAX_DIMENSION_LENGTH)))
                .build()
        });
    MetricDatum::builder()
        .metric_name(&datum.name)
        .value(datum.value)
        .set_dimensions(Some(dimensions.collect()))
        .build()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn datum(value: f64, dimension: &str) -> Datum {
        Datum {
            name: "ZoneWeight".to_owned(),
            dimensions: vec![("Group".to_owned(), dimension.to_owned())],
            value,
        }
    }

    fn sizes(data: &[Datum]) -> Vec<usize> {
        batches(data).iter().map(Vec::len).collect()
    }

    #[test]
    fn data_is_split_by_count_and_by_size() {
        assert_eq!(sizes(&vec![datum(1.0, "a"); 2001]), [1000, 1000, 1]);
        assert_eq!(sizes(&vec![datum(1.0, &"a".repeat(985)); 1000]), [400, 400, 200]);
    }

    #[test]
    fn values_that_cloudwatch_rejects_are_left_out() {
        assert_eq!(sizes(&[f64::NAN, f64::INFINITY, -1e200, 0.0].map(|value| datum(value, "a"))), [1]);
        assert!(sizes(&[datum(f64::NAN, "a")]).is_empty());
    }

    #[test]
    fn a_dimension_is_made_ascii_or_dropped_if_blank() {
        assert_eq!(metric_datum(&datum(1.0, "café\n")).dimensions()[0].value(), Some("caf??"));
        assert!(metric_datum(&datum(1.0, " ")).dimensions().is_empty());
    }
}
