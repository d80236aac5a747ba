//! Between the tree and JSON, the form in which Kubernetes objects are passed around.

use serde_json::Value as Json;

use super::{Node, Text, Value};
use crate::error::Problem;

/// Beneath these keys, `${NAME}` and `{{ ... }}` are for some other program to fill in.
const VERBATIM_KEYS: &[&str] = &[
    "annotations",
    "args",
    "command",
    "env",
    "image",
    "managedFields",
    "parameters",
    "status",
    "volumeAttributes",
];
/// Beneath these, a value is text even without quotes.
const TEXT_KEYS: &[&str] = &[
    "annotations",
    "labels",
    "matchLabels",
    "name",
    "namespace",
    "nodeSelector",
    "parameters",
    "value",
    "values",
];
/// These are numbers even within quotes.
const NUMBER_KEYS: &[&str] = &[
    "completions",
    "containerPort",
    "hostPort",
    "maxSkew",
    "minDomains",
    "parallelism",
    "priority",
    "replicas",
    "terminationGracePeriodSeconds",
    "weight",
];

impl Node {
    pub fn from_json(json: &Json) -> Self {
        let value = match json {
            Json::Null => Value::Null,
            Json::String(text) => Value::Quoted(Text::literal(text)),
            Json::Bool(_) | Json::Number(_) => Value::Plain(Text::literal(&json.to_string())),
            Json::Array(items) => Value::List(items.iter().map(Self::from_json).collect()),
            Json::Object(map) => {
                Value::Map(map.iter().map(|(key, it)| (Text::literal(key), Self::from_json(it))).collect())
            }
        };
        Self { line: 1, value }
    }

    /// A variable that cannot be filled in is left as written, and the first such is reported.
    pub fn to_manifest(&self) -> (Json, Option<Problem>) {
        let mut conversion = Conversion { problem: None };
        (conversion.value(self, Reading::default()), conversion.problem)
    }
}

#[derive(Clone, Copy, Default)]
struct Reading {
    verbatim: bool,
    text: bool,
    number: bool,
}

impl Reading {
    fn under(self, key: &str) -> Self {
        Self {
            verbatim: self.verbatim || VERBATIM_KEYS.contains(&key),
            text: self.text || TEXT_KEYS.contains(&key),
            number: NUMBER_KEYS.contains(&key),
        }
    }
}

struct Conversion {
    problem: Option<Problem>,
}

impl Conversion {
    fn value(&mut self, node: &Node, reading: Reading) -> Json {
        match &node.value {
            Value::Null => Json::Null,
            Value::Plain(text) | Value::Quoted(text) => {
                let text = self.text(text, node.line, !reading.verbatim);
                let typed = !reading.text && (reading.number || matches!(node.value, Value::Plain(_)));
                typed.then(|| plain_value(&text)).flatten().unwrap_or(Json::String(text))
            }
            Value::List(items) => items.iter().map(|item| self.value(item, reading)).collect(),
            Value::Map(entries) => entries
                .iter()
                .map(|(key, child)| {
                    let key = self.text(key, child.line, !reading.verbatim);
                    let value = self.value(child, reading.under(&key));
                    (key, value)
                })
                .collect(),
        }
    }

    fn text(&mut self, text: &Text, line: u32, expand: bool) -> String {
        match expand.then(|| text.expanded()) {
            Some(Ok(expanded)) => return expanded.into_owned(),
            Some(Err(message)) => drop(self.problem.get_or_insert(Problem::new(line, message))),
            None => {}
        }
        text.verbatim().into_owned()
    }
}

/// The number or boolean that unquoted text stands for, in the YAML 1.1 that kubectl reads.
pub(super) fn plain_value(text: &str) -> Option<Json> {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true.into()),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false.into()),
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => None,
        _ => match text.parse::<i64>() {
            Ok(whole) => Some(whole.into()),
            Err(_) => serde_json::Number::from_f64(text.parse().ok()?).map(Json::Number),
        },
    }
}
