//! Between the tree and JSON, the form in which Kubernetes objects are passed around.

use serde_json::Value as Json;

use super::{Node, Text, Value};
use crate::config::error::Problem;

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

    /// Under a key in `verbatim`, no variable is filled in. One that cannot be is left as written, and reported.
    pub fn to_json(&self, verbatim: &[&str]) -> (Json, Option<Problem>) {
        let mut conversion = Conversion { verbatim, problem: None };
        (conversion.value(self, true), conversion.problem)
    }
}

struct Conversion<'a> {
    verbatim: &'a [&'a str],
    problem: Option<Problem>,
}

impl Conversion<'_> {
    fn value(&mut self, node: &Node, expand: bool) -> Json {
        match &node.value {
            Value::Null => Json::Null,
            Value::Quoted(text) => self.text(text, node.line, expand).into(),
            Value::Plain(text) => {
                let text = self.text(text, node.line, expand);
                plain_value(&text).unwrap_or(Json::String(text))
            }
            Value::List(items) => items.iter().map(|item| self.value(item, expand)).collect(),
            Value::Map(entries) => entries
                .iter()
                .map(|(key, child)| {
                    let key = self.text(key, child.line, expand);
                    let value = self.value(child, expand && !self.verbatim.contains(&key.as_str()));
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

/// The number or boolean that unquoted text stands for.
pub(super) fn plain_value(text: &str) -> Option<Json> {
    match text {
        "true" | "True" | "TRUE" => Some(true.into()),
        "false" | "False" | "FALSE" => Some(false.into()),
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => None,
        _ => match text.parse::<i64>() {
            Ok(whole) => Some(whole.into()),
            Err(_) => serde_json::Number::from_f64(text.parse().ok()?).map(Json::Number),
        },
    }
}
