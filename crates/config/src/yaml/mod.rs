//! YAML and JSON as a tree that remembers its lines, and the ways to read that tree.

mod field;
mod json;
mod json_text;
mod ledger;
mod node;
mod parse;
mod slips;
mod text;
mod typed;

pub use field::{Field, read_fields};
use node::child_path;
pub use node::{Node, Value};
pub use parse::Documents;
pub use slips::{joined_objects, lost_indentation, repeated_key};
pub use text::{Text, prepare};

use crate::error::{ConfigError, Problem};

/// One YAML document in a format of our own, where an unknown key is an error with a suggestion.
pub fn parse_strict<T: serde::de::DeserializeOwned>(name: &str, text: &str) -> Result<T, ConfigError> {
    only_document(text).and_then(|root| root.parse("")).map_err(|problem| problem.in_text(name, text))
}

pub fn only_document(text: &str) -> Result<Node, Problem> {
    let text = prepare(text);
    let mut documents = Documents::new(&text);
    let root = documents.next_document()?.unwrap_or(Node { line: 1, value: Value::Null });
    match documents.next_document()? {
        Some(second) => {
            Err(Problem::new(second.line, "this file takes one document; move this one to a file of its own"))
        }
        None => repeated_key(&root).map_or(Ok(root), Err),
    }
}
