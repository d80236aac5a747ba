//! Reads someone else's format field by field. Whatever the reader never asks for is reported.

use std::{cell::RefCell, fmt::Display};

use serde::de::DeserializeOwned;
use spotlevel_core::model::RefusedField;

use super::{Node, Value, child_path, ledger::Ledger};
use crate::{
    error::{Problem, one_slip_from},
    unhonoured::{Object, UNHONOURED, Unhonoured, Verdict},
};

/// Runs `read` on `root`, and returns its result with the warnings, in the order of their lines.
pub fn read_fields<T>(
    root: &Node,
    read: impl FnOnce(&Field<'_>) -> Result<T, Problem>,
) -> Result<(T, Vec<Problem>), Problem> {
    let ledger = RefCell::default();
    let result = read(&Field { node: Some(root), line: root.line, path: String::new(), ledger: &ledger });
    let ledger = ledger.into_inner();
    // This comes first, because it explains any field that then seemed to be missing.
    ledger.check_shapes()?;
    let value = result?;
    let mut warnings = ledger.unknown_keys()?;
    warnings.extend(ledger.warnings);
    warnings.sort();
    warnings.dedup();
    Ok((value, warnings))
}

/// A place in a document, which may be empty.
pub struct Field<'a> {
    node: Option<&'a Node>,
    /// For an absent field, that of its nearest parent.
    pub line: u32,
    path: String,
    ledger: &'a RefCell<Ledger>,
}

impl<'a> Field<'a> {
    pub fn get(&self, key: &'static str) -> Self {
        let mut ledger = self.ledger.borrow_mut();
        ledger.open(&self.path, self.node).asked.insert(key);
        let found = self.node.and_then(|node| node.entries().iter().rfind(|(it, _)| ledger.is_key(it, key)));
        self.child(key, found.map(|(_, node)| node))
    }

    /// From now on, and in the whole document.
    pub fn ignore_case_of_keys(&self) {
        self.ledger.borrow_mut().ignores_case = true;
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

    /// Tools write out every field, with `false`, `0` or nothing for those that are not in use.
    pub fn asks_for_something(&self) -> bool {
        self.node.is_some_and(|node| !is_blank(node))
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

    /// `None` for empty text too.
    pub fn text(&self) -> Result<Option<String>, Problem> {
        Ok(self.optional::<String>()?.filter(|text| !text.is_empty()))
    }

    pub fn count(&self, most: u32) -> Result<Option<u32>, Problem> {
        match self.optional::<f64>() {
            Ok(Some(count)) if count > most.into() => {
                Err(self.error(format!("{count} is too many; the most is {most}")))
            }
            _ => self.optional(),
        }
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
        self.ledger.borrow_mut().warnings.push(self.error(message));
    }

    /// For this field's own `key`, in a map that also takes keys that spotlevel does not know.
    pub fn refuse_slip(&self, key: &str, known: &[&str]) -> Result<(), Problem> {
        one_slip_from(key, known.iter().copied())
            .map_or(Ok(()), |meant| Err(self.error(format!("unknown key; did you mean `{meant}`?"))))
    }

    /// Reports the field if it asks for something.
    pub fn not_honoured(&self, row: &Unhonoured) {
        if self.asks_for_something() {
            self.report(row, row.note);
        }
    }

    /// Reports the field whatever it holds, with a note that may say more than the row's.
    pub fn report(&self, row: &Unhonoured, note: impl Display) {
        if row.verdict == Verdict::Harmless {
            return self.warn(format!("not honoured; {note}"));
        }
        self.warn(format!("not honoured, so no node is launched; {note}"));
        self.ledger
            .borrow_mut()
            .refused
            .push(RefusedField { path: self.path.clone(), note: note.to_string() });
    }

    /// Reports the fields of this `object` that are not honoured whatever their value.
    pub fn report_unhonoured(&self, object: Object) -> Result<(), Problem> {
        for row in UNHONOURED.iter().filter(|row| row.object == object && row.when.is_empty()) {
            row.paths.iter().try_for_each(|path| self.report_at(path, row))?;
        }
        Ok(())
    }

    fn report_at(&self, path: &'static str, row: &Unhonoured) -> Result<(), Problem> {
        match path.split_once('.').map(|(step, rest)| (step, step.strip_suffix("[]"), rest)) {
            Some((_, Some(list), rest)) => {
                self.get(list).items()?.iter().try_for_each(|it| it.report_at(rest, row))
            }
            Some((step, None, rest)) => self.get(step).report_at(rest, row),
            None => {
                self.get(path).not_honoured(row);
                Ok(())
            }
        }
    }

    /// Those reported since the last call, for the pool that has just been read.
    pub fn take_refused(&self) -> Vec<RefusedField> {
        std::mem::take(&mut self.ledger.borrow_mut().refused)
    }

    /// For keys that ask for nothing, such as those that the API server adds.
    pub fn pass_over(&self, keys: &[&'static str]) {
        self.ledger.borrow_mut().open(&self.path, self.node).passed_over.extend(keys);
    }
}

fn is_blank(node: &Node) -> bool {
    match &node.value {
        Value::Null => true,
        Value::Plain(text) | Value::Quoted(text) => ["", "0", "false", "no", "n", "off", "disabled"]
            .iter()
            .any(|it| text.verbatim().eq_ignore_ascii_case(it)),
        Value::List(items) => items.iter().all(is_blank),
        Value::Map(entries) => entries.iter().all(|(_, it)| is_blank(it)),
    }
}
