//! YAML and JSON as a tree that remembers its lines, and the ways to read that tree.

mod field;
mod json;
mod parse;
mod text;
mod typed;

use std::rc::Rc;

use crate::error::{ConfigError, Problem};
pub use field::{Field, read_fields};
pub use parse::{Documents, lost_indentation};
pub use text::{Text, prepare};

/// Cheap to clone, so that an alias costs nothing until it is read.
#[derive(Clone, Debug)]
pub struct Node {
    /// For the value of a key, the key's line.
    pub line: u32,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    /// Unquoted, so it may be a number or a boolean.
    Plain(Text),
    Quoted(Text),
    List(Rc<[Node]>),
    Map(Rc<[(Text, Node)]>),
}

impl Node {
    pub fn entries(&self) -> &[(Text, Node)] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|(name, _)| name.is(key)).map(|(_, node)| node)
    }

    pub fn text(&self) -> Option<&Text> {
        match &self.value {
            Value::Plain(text) | Value::Quoted(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// For the message that says what was found in place of what was expected.
    fn description(&self) -> String {
        match &self.value {
            Value::Null => "nothing".to_owned(),
            Value::Plain(text) | Value::Quoted(text) => {
                format!("`{:.60}`", text.verbatim().replace('\n', " "))
            }
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "keys and values".to_owned(),
        }
    }
}

/// `spec.limits` for `limits` under `spec`.
fn child_path(parent: &str, key: &str) -> String {
    match (parent, key.starts_with('[')) {
        ("", _) | (_, true) => format!("{parent}{key}"),
        _ => format!("{parent}.{key}"),
    }
}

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
        None => Ok(root),
    }
}
