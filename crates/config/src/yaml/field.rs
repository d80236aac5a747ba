//! Reads someone else's format field by field. Whatever the reader never asks for becomes a warning.

use std::{cell::RefCell, collections::BTreeMap, fmt::Display};

use serde::de::DeserializeOwned;

use super::{Node, Value, child_path};
use crate::error::{Problem, closest};

/// Runs `read` on `root`, and returns its result with the warnings, in the order of their lines.
pub fn read_fields<T>(
    root: &Node,
    read: impl FnOnce(&Field<'_>) -> Result<T, Problem>,
) -> Result<(T, Vec<Problem>), Problem> {
    let ledger = Ledger::default();
    let result = read(&Field { node: Some(root), line: root.line, path: String::new(), ledger: &ledger });
    let mut warnings = ledger.warnings.take();
    for (path, Opened { node, asked }) in ledger.opened.take() {
        // This comes first, because it explains any field that then seemed to be missing.
        if !matches!(node.value, Value::Map(_)) {
            let message = format!("{path}: expected keys and values, but found {}", node.description());
            return Err(Problem::new(node.line, message));
        }
        for (key, unread) in node.entries().iter().filter(|(key, _)| !asked.iter().any(|it| key.is(it))) {
            let key = key.verbatim();
            let absent = asked.iter().copied().filter(|it| node.get(it).is_none());
            let hint =
                closest(&key, absent).map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
            let message = format!("{} is not a field that spotlevel honours{hint}", child_path(&path, &key));
            warnings.push(Problem::new(unread.line, message));
        }
    }
    warnings.sort();
    warnings.dedup();
    Ok((result?, warnings))
}

#[derive(Default)]
struct Ledger {
    opened: RefCell<BTreeMap<String, Opened>>,
    warnings: RefCell<Vec<Problem>>,
}

struct Opened {
    node: Node,
    asked: Vec<&'static str>,
}

/// A place in a document, which may be empty.
pub struct Field<'a> {
    node: Option<&'a Node>,
    /// For an absent field, that of its nearest parent.
    pub line: u32,
    path: String,
    ledger: &'a Ledger,
}

impl<'a> Field<'a> {
    pub fn get(&self, key: &'static str) -> Self {
        if let Some(node) = self.node {
            let mut opened = self.ledger.opened.borrow_mut();
            let first = || Opened { node: node.clone(), asked: Vec::new() };
            opened.entry(self.path.clone()).or_insert_with(first).asked.push(key);
        }
        self.child(key, self.node.and_then(|node| node.get(key)))
    }

    fn child(&self, step: &str, node: Option<&'a Node>) -> Self {
        let line = node.map_or(self.line, |node| node.line);
        Self {
            node: node.filter(|it| !it.is_null()),
            line,
            path: child_path(&self.path, step),
            ledger: self.ledger,
        }
    }

    pub fn is_given(&self) -> bool {
        self.node.is_some()
    }

    pub fn is_list(&self) -> bool {
        self.node.is_some_and(|node| matches!(node.value, Value::List(_)))
    }

    /// This field if it is given, else the other.
    pub fn or(self, other: Self) -> Self {
        if self.is_given() || !other.is_given() { self } else { other }
    }

    pub fn items(&self) -> Result<Vec<Self>, Problem> {
        match self.node.map(|node| (node, &node.value)) {
            None => Ok(Vec::new()),
            Some((_, Value::List(items))) => Ok(items
                .iter()
                .enumerate()
                .map(|(nth, it)| self.child(&format!("[{nth}]"), Some(it)))
                .collect()),
            Some((node, _)) => Err(self.error(format!("expected a list, but found {}", node.description()))),
        }
    }

    /// For a map whose keys are the user's own.
    pub fn entries(&self) -> Result<Vec<(String, Self)>, Problem> {
        let Some(node) = self.node else { return Ok(Vec::new()) };
        let Value::Map(entries) = &node.value else {
            return Err(self.error(format!("expected keys and values, but found {}", node.description())));
        };
        let entries = entries.iter().map(|(key, node)| {
            let field = self.child(&key.verbatim(), Some(node));
            Ok((field.check(key.expanded())?.into_owned(), field))
        });
        entries.collect()
    }

    pub fn optional<T: DeserializeOwned>(&self) -> Result<Option<T>, Problem> {
        self.node.map(|node| node.parse(&self.path)).transpose()
    }

    pub fn or_default<T: DeserializeOwned + Default>(&self) -> Result<T, Problem> {
        Ok(self.optional()?.unwrap_or_default())
    }

    pub fn required<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        self.optional()?.ok_or_else(|| Problem::new(self.line, format!("{} is missing; add it", self.path)))
    }

    /// The text as `parse` reads it.
    pub fn read<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<Option<T>, Problem> {
        self.optional::<String>()?.map(|text| self.check(parse(&text))).transpose()
    }

    /// For a script, whose variables are the node's to fill in.
    pub fn verbatim(&self) -> Result<Option<String>, Problem> {
        let text = self.node.map(|node| {
            node.text().ok_or_else(|| self.error(format!("expected text, but found {}", node.description())))
        });
        Ok(text.transpose()?.map(|text| text.verbatim().into_owned()))
    }

    pub fn check<T>(&self, result: Result<T, String>) -> Result<T, Problem> {
        result.map_err(|message| self.error(message))
    }

    pub fn error(&self, message: impl Display) -> Problem {
        Problem::new(self.line, format!("{}: {message}", self.path))
    }

    pub fn warn(&self, message: impl Display) {
        self.ledger.warnings.borrow_mut().push(self.error(message));
    }

    /// Warns if the field is given, saying what happens instead.
    pub fn not_honoured(&self, instead: &str) {
        if self.is_given() {
            self.warn(format!("not honoured; {instead}"));
        }
    }

    /// For keys that ask for nothing, such as those that the API server adds.
    pub fn pass_over(&self, keys: &[&'static str]) {
        keys.iter().for_each(|key| drop(self.get(key)));
    }
}
