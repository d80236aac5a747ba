//! What a reader has asked of a document, from which follows what it has not understood.

use std::collections::{BTreeMap, BTreeSet};

use spotlevel_core::model::RefusedField;

use super::{Node, Text, Value, child_path};
use crate::error::{Problem, closest, one_slip_from};

#[derive(Default)]
pub struct Ledger {
    /// By path, also where the document has nothing.
    maps: BTreeMap<String, Opened>,
    pub ignores_case: bool,
    pub warnings: Vec<Problem>,
    pub refused: Vec<RefusedField>,
}

#[derive(Default)]
pub struct Opened {
    node: Option<Node>,
    pub asked: BTreeSet<&'static str>,
    pub passed_over: BTreeSet<&'static str>,
}

impl Ledger {
    pub fn open(&mut self, path: &str, node: Option<&Node>) -> &mut Opened {
        self.maps
            .entry(path.to_owned())
            .or_insert_with(|| Opened { node: node.cloned(), ..Opened::default() })
    }

    pub fn is_key(&self, written: &Text, key: &str) -> bool {
        written.is(key) || self.ignores_case && written.verbatim().eq_ignore_ascii_case(key)
    }

    pub fn check_shapes(&self) -> Result<(), Problem> {
        let mut given = self.maps.iter().filter_map(|(path, it)| Some((path, it.node.as_ref()?)));
        given.find(|(_, node)| !matches!(node.value, Value::Map(_))).map_or(Ok(()), |(path, node)| {
            let found = node.description();
            Err(Problem::new(node.line, format!("{path}: expected keys and values, but found {found}")))
        })
    }

    /// A misspelt or misplaced key is an error, since what it protects would be lost. Any other unknown key
    /// may be from a newer version, and is a warning.
    pub fn unknown_keys(&self) -> Result<Vec<Problem>, Problem> {
        let mut warnings = Vec::new();
        for (path, map) in &self.maps {
            let known = || map.asked.iter().chain(&map.passed_over).copied();
            for (key, node) in map.node.iter().flat_map(Node::entries) {
                if known().any(|it| self.is_key(key, it)) {
                    continue;
                }
                let key = key.verbatim();
                let problem =
                    |rest: String| Problem::new(node.line, format!("{} {rest}", child_path(path, &key)));
                if let Some(meant) = one_slip_from(&key, map.asked.iter().copied()) {
                    return Err(problem(format!("is not a field; did you mean `{meant}`?")));
                }
                if let Some(home) = self.home_of(&key, path) {
                    let home = if home.is_empty() { "the top level" } else { home };
                    return Err(problem(format!("is in the wrong place; move it to {home}")));
                }
                let hint = closest(&key, known()).map(|it| format!("; did you mean `{it}`?"));
                warnings.push(problem(format!(
                    "is not a field that spotlevel knows{}",
                    hint.unwrap_or_default()
                )));
            }
        }
        Ok(warnings)
    }

    /// The nearest other place that takes `key`, within the same `spec` or node group.
    fn home_of(&self, key: &str, path: &str) -> Option<&str> {
        let shared = |other: &str| path.split('.').zip(other.split('.')).take_while(|(a, b)| a == b).count();
        // Too many things have a name for a stray one to say where it belongs.
        let homes = self.maps.iter().filter(|(_, map)| key != "name" && map.asked.contains(key));
        homes
            .map(|(home, _)| home.as_str())
            .filter(|home| path.is_empty() || home.is_empty() || shared(home) > 0)
            .max_by_key(|home| (shared(home), std::cmp::Reverse(home.len())))
    }
}
