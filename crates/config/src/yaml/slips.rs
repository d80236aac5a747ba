//! Text that is valid YAML and not what its author meant.

use std::collections::BTreeMap;

use super::{Node, Text, Value};
use crate::error::Problem;

/// The first key that any map beneath `node` has twice with different values, one of which would be lost.
pub fn repeated_key(node: &Node) -> Option<Problem> {
    if let Value::List(items) = &node.value {
        return items.iter().find_map(repeated_key);
    }
    let mut seen = BTreeMap::new();
    node.entries().iter().find_map(|(key, child)| match seen.insert(key, child.text()) {
        Some(earlier) if earlier.is_none() || earlier != child.text() => {
            Some(Problem::new(child.line, format!("`{}` is given twice; keep one", key.verbatim())))
        }
        _ => repeated_key(child),
    })
}

/// Recognises two objects with no `---` between them.
pub fn joined_objects(entries: &[(Text, Node)]) -> Option<Problem> {
    let second =
        |key| entries.iter().enumerate().filter(|(_, (it, _))| it.is(key)).nth(1).map(|(at, _)| (at, key));
    let (at, key) = ["apiVersion", "kind"].into_iter().filter_map(second).min()?;
    let line = entries[at].1.line;
    let joined = format!("`{key}` at line {line} starts a second object; put a line of `---` before it");
    Some(match lost_indentation(&entries[..at]) {
        Some(first) => Problem::new(first.line, format!("{}. Also, {joined}", first.message)),
        None => Problem::new(line, joined),
    })
}

/// Recognises an object whose fields have slipped out from under `metadata` or `spec`, as in a paste.
pub fn lost_indentation(entries: &[(Text, Node)]) -> Option<Problem> {
    entries.iter().zip(entries.iter().skip(1)).find_map(|((parent, empty), (child, stray))| {
        let slipped = empty.is_null() && (parent.is("metadata") || parent.is("spec"));
        (slipped && !["spec", "status", "apiVersion", "kind"].iter().any(|key| child.is(key))).then(|| {
            let (parent, child) = (parent.verbatim(), child.verbatim());
            let fix = format!("indent `{child}` and the lines that go with it under `{parent}:`");
            Problem::new(
                stray.line,
                format!("`{parent}` is empty, so indentation was lost, as in a paste; {fix}"),
            )
        })
    })
}
