//! Requests in any of AWS's protocols, read into one shape.

use axum::http::{HeaderMap, Uri};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use spotlevel_core::model::Tags;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Ec2,
    Query,
    Json,
    Cbor,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// The IAM action, such as `ec2:CreateFleet`.
    pub action: String,
    /// Whether it is meant to change anything. A DryRun is not, nor is a batch that AWS must refuse.
    pub changes: bool,
    /// The region that it was signed for.
    pub region: String,
    /// A form's `A.1.B=x` is here as `{"A": [{"B": "x"}]}`. CloudWatch's body is not decoded.
    pub params: Value,
    pub(super) protocol: Protocol,
    /// A batch that is empty or too large.
    pub(super) is_invalid: bool,
}

impl Request {
    pub(super) fn read(uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        // Credential=KEY/DATE/REGION/SERVICE/aws4_request
        let scope = |part| header("authorization").split('/').nth(part).unwrap_or_default();
        let last_segment = percent_decode_str(uri.path().rsplit('/').next().unwrap()).decode_utf8_lossy();
        let (protocol, operation, params) = match scope(3) {
            "ec2" | "iam" | "sts" => {
                let form = read_form(body);
                let protocol = if scope(3) == "ec2" { Protocol::Ec2 } else { Protocol::Query };
                (protocol, text(&form["Action"]).to_owned(), form)
            }
            "eks" => (Protocol::Json, "DescribeCluster".to_owned(), json!({"name": last_segment})),
            "arc-zonal-shift" => {
                (Protocol::Json, "GetManagedResource".to_owned(), json!({"arn": last_segment}))
            }
            "monitoring" => (Protocol::Cbor, last_segment.into_owned(), Value::Null),
            _ => {
                let operation = header("x-amz-target").rsplit('.').next().unwrap();
                (Protocol::Json, operation.to_owned(), serde_json::from_slice(body).unwrap_or_default())
            }
        };
        let action = match (scope(3), operation.as_str()) {
            ("monitoring", _) => format!("cloudwatch:{operation}"),
            ("sqs", "DeleteMessageBatch") => "sqs:DeleteMessage".to_owned(),
            (service, _) => format!("{service}:{operation}"),
        };
        // Receiving counts as a change, because it hides a message from other readers.
        let only_reads = ["Describe", "Get", "List"].iter().any(|verb| operation.starts_with(verb));
        let is_invalid = match action.as_str() {
            "sqs:ReceiveMessage" => params["MaxNumberOfMessages"].as_u64().is_some_and(|count| count > 10),
            "sqs:DeleteMessage" => !(1..=10).contains(&list(&params["Entries"]).len()),
            "cloudwatch:PutMetricData" => {
                header("content-encoding").is_empty() && !String::from_utf8_lossy(body).contains("MetricData")
            }
            _ => false,
        };
        let changes = !only_reads && !is_invalid && params["DryRun"] != "true";
        Self { action, changes, region: scope(2).to_owned(), params, protocol, is_invalid }
    }

    pub fn is_dry_run(&self) -> bool {
        self.params["DryRun"] == "true"
    }

    /// The tags that it puts on what it creates of one kind, such as `instance`.
    pub fn tags_on(&self, resource_type: &str) -> Tags {
        let chosen =
            list(&self.params["TagSpecification"]).iter().filter(|it| it["ResourceType"] == resource_type);
        let tags = chosen.flat_map(|specification| list(&specification["Tag"]));
        tags.map(|tag| (text(&tag["Key"]).to_owned(), text(&tag["Value"]).to_owned())).collect()
    }

    /// The values of one of EC2's filters.
    pub fn filter(&self, name: &str) -> Option<Vec<&str>> {
        list(&self.params["Filter"])
            .iter()
            .find(|filter| filter["Name"] == name)
            .map(|it| texts(&it["Value"]))
    }

    pub(super) fn admits(&self, filter: &str, value: &str) -> bool {
        self.filter(filter).is_none_or(|values| values.contains(&value))
    }
}

fn read_form(body: &[u8]) -> Value {
    let mut root = Value::Null;
    for (path, value) in form_urlencoded::parse(body) {
        let slot = path.split('.').fold(&mut root, |parent, step| match step.parse::<usize>() {
            Err(_) => &mut parent[step],
            Ok(ordinal) => {
                if !parent.is_array() {
                    *parent = json!([]);
                }
                let items = parent.as_array_mut().unwrap();
                items.resize(items.len().max(ordinal), Value::Null);
                &mut items[ordinal - 1]
            }
        });
        *slot = json!(value);
    }
    root
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn texts(value: &Value) -> Vec<&str> {
    list(value).iter().map(text).collect()
}

/// A number or a flag from a form.
pub fn parsed<T: std::str::FromStr>(value: &Value) -> Option<T> {
    value.as_str()?.parse().ok()
}
