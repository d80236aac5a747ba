//! spotlevel.yaml as a JSON Schema, with which Helm checks the chart's `config`.

use itertools::Itertools;
use schemars::{
    Schema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Value, json};

use super::Settings;

/// Any value can be `${NAME}`, which only the daemon can fill in.
const VARIABLE: &str = r"\$\{";

/// Refuses unknown keys and wrong shapes, and nothing that the daemon would accept.
pub fn settings_schema() -> Value {
    let settings = SchemaSettings::draft07().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<Settings>();
    RecursiveTransform(loosen).transform(&mut schema);
    schema.to_value()
}

/// The daemon's reader lets the key decide what a scalar is, so `"5"` is a number and `1.34` a version.
fn loosen(schema: &mut Schema) {
    // The descriptions are comments for those who read the code.
    for keyword in ["title", "description", "default", "format", "uniqueItems"] {
        schema.remove(keyword);
    }
    let kind = match schema.get("type") {
        Some(Value::Array(kinds)) if kinds.contains(&json!("null")) => kinds[0].clone(),
        kind => kind.cloned().unwrap_or_default(),
    };
    let (kinds, pattern) = match (kind.as_str(), schema.remove("enum")) {
        (_, Some(Value::Array(words))) => (
            json!(["string", "null"]),
            Some(format!("^({})$", words.iter().filter_map(Value::as_str).join("|"))),
        ),
        (Some("string"), _) => (json!(["string", "number", "boolean", "null"]), None),
        (Some("boolean"), _) => (json!(["boolean", "string", "null"]), None),
        (Some(number @ ("integer" | "number")), _) => {
            (json!([number, "string", "null"]), Some("^[0-9.]+$".to_owned()))
        }
        (Some(collection), _) => (json!([collection, "null"]), None),
        (None, _) => return,
    };
    schema.insert("type".to_owned(), kinds);
    if let Some(pattern) = pattern {
        schema.insert("pattern".to_owned(), format!("{pattern}|{VARIABLE}").into());
    }
}
