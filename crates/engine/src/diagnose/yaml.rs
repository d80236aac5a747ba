//! A manifest as YAML that a person would write.

use itertools::Itertools;
use serde_json::Value;

/// Fields that are null are left out.
pub fn document(object: &Value) -> String {
    block(object).join("\n")
}

fn block(value: &Value) -> Vec<String> {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let field = |(key, value): (&String, &Value)| match is_nested(value) {
                true => [format!("{}:", text(key))]
                    .into_iter()
                    .chain(block(value).iter().map(|line| format!("  {line}")))
                    .collect(),
                false => vec![format!("{}: {}", text(key), flow(value))],
            };
            fields.iter().filter(|(_, value)| !value.is_null()).flat_map(field).collect()
        }
        Value::Array(items) if is_nested(value) => {
            items.iter().map(|item| format!("- {}", flow(item))).collect()
        }
        _ => vec![flow(value)],
    }
}

fn is_nested(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|value| !value.is_null()),
        Value::Array(items) => items.iter().any(Value::is_object),
        _ => false,
    }
}

fn flow(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            let given = fields.iter().filter(|(_, value)| !value.is_null());
            format!("{{{}}}", given.map(|(key, value)| format!("{}: {}", text(key), flow(value))).join(", "))
        }
        Value::Array(items) => format!("[{}]", items.iter().map(flow).join(", ")),
        Value::String(string) => text(string),
        _ => value.to_string(),
    }
}

/// In quotes, unless YAML 1.1 is sure to read it as this same text.
fn text(string: &str) -> String {
    let is_word = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"]
        .contains(&string.to_lowercase().as_str());
    let is_plain = string.starts_with(|c: char| c.is_ascii_alphabetic())
        && string.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    if is_plain && !is_word { string.to_owned() } else { Value::from(string).to_string() }
}
