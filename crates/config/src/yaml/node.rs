//! The tree.

use std::rc::Rc;

use super::Text;
use crate::error::Problem;

pub(super) const MAX_DEPTH: usize = 64;

pub(super) fn too_deep(line: u32) -> Problem {
    Problem::new(line, format!("nested more than {MAX_DEPTH} levels deep; flatten it"))
}

/// Cheap to clone, so that an alias costs nothing until it is read.
#[derive(Clone, Debug)]
pub struct Node {
    /// For the value of a key, the key's line.
    pub line: u32,
    pub value: Value,
}

impl Node {
    pub fn entries(&self) -> &[(Text, Node)] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().rfind(|(name, _)| name.is(key)).map(|(_, node)| node)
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
    pub(super) fn description(&self) -> String {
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

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    /// Unquoted, so it may be a number or a boolean.
    Plain(Text),
    Quoted(Text),
    List(Rc<[Node]>),
    Map(Rc<[(Text, Node)]>),
}

/// `spec.limits` for `limits` under `spec`.
pub fn child_path(parent: &str, key: &str) -> String {
    match (parent, key.starts_with('[')) {
        ("", _) | (_, true) => format!("{parent}{key}"),
        _ => format!("{parent}.{key}"),
    }
}
