//! From text to trees, within limits that a hostile file cannot get round.

use std::collections::{BTreeMap, BTreeSet};

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{
    Node, Text, Value,
    text::{TEMPLATE_PROBLEM, is_template},
};
use crate::error::Problem;

const MAX_DEPTH: usize = 64;
/// What all the aliases of one file may expand to.
const MAX_ALIASED_MIB: usize = 16;
/// Roughly what a value takes in memory, besides its text.
const BYTES_PER_NODE: usize = 32;

/// The documents of one file, parsed one at a time. Empty ones are left out.
pub struct Documents<'a> {
    source: &'a str,
    events: Parser<'a, StrInput<'a>>,
    anchors: BTreeMap<usize, Measured>,
    aliased_bytes: usize,
}

/// A node, with its extent once every alias in it is expanded.
#[derive(Clone)]
struct Measured {
    node: Node,
    bytes: usize,
    height: usize,
}

impl<'a> Documents<'a> {
    /// `source` comes from [`super::prepare`].
    pub fn new(source: &'a str) -> Self {
        Self { source, events: Parser::new_from_str(source), anchors: BTreeMap::new(), aliased_bytes: 0 }
    }

    pub fn next_document(&mut self) -> Result<Option<Node>, Problem> {
        loop {
            match self.event()? {
                (Event::StreamEnd, _) => return Ok(None),
                (Event::DocumentStart(_), _) => {
                    if let Some(root) = self.node(0)?.filter(|root| !root.node.is_null()) {
                        return Ok(Some(root.node));
                    }
                }
                _ => {}
            }
        }
    }

    fn event(&mut self) -> Result<(Event<'a>, u32), Problem> {
        match self.events.next_event() {
            None => Ok((Event::StreamEnd, 0)),
            Some(Ok((event, span))) => Ok((event, span.start.line() as u32)),
            Some(Err(error)) => Err(self.syntax_problem(error.marker().line() as u32, error.info())),
        }
    }

    /// `None` is the end of the enclosing collection.
    fn node(&mut self, depth: usize) -> Result<Option<Measured>, Problem> {
        let (event, line) = self.event()?;
        let too_deep = || Problem::new(line, format!("nested more than {MAX_DEPTH} levels deep; flatten it"));
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let (measured, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let plain = style == ScalarStyle::Plain && tag.is_none_or(|tag| tag.suffix != "str");
                let value = match &*text {
                    "" | "~" | "null" | "Null" | "NULL" if plain => Value::Null,
                    text if plain => Value::Plain(Text::parsed(text)),
                    text => Value::Quoted(Text::parsed(text)),
                };
                (
                    Measured { node: Node { line, value }, bytes: BYTES_PER_NODE + text.len(), height: 0 },
                    anchor,
                )
            }
            Event::SequenceStart(anchor, _) => (self.collection(line, depth, Self::list)?, anchor),
            Event::MappingStart(anchor, _) => (self.collection(line, depth, Self::map)?, anchor),
            Event::Alias(anchor) => (self.alias(anchor, line)?, 0),
            _ => return Ok(None),
        };
        if depth + measured.height > MAX_DEPTH {
            return Err(too_deep());
        }
        if anchor != 0 {
            self.anchors.insert(anchor, measured.clone());
        }
        Ok(Some(measured))
    }

    fn alias(&mut self, anchor: usize, line: u32) -> Result<Measured, Problem> {
        let target = self.anchors.get(&anchor).cloned();
        let target =
            target.ok_or_else(|| Problem::new(line, "this alias is inside its own anchor; move it out"))?;
        self.aliased_bytes += target.bytes;
        if self.aliased_bytes > MAX_ALIASED_MIB << 20 {
            return Err(Problem::new(
                line,
                format!("aliases expand to more than {MAX_ALIASED_MIB} MiB; use fewer"),
            ));
        }
        Ok(target)
    }

    fn collection(
        &mut self,
        line: u32,
        depth: usize,
        build: fn(&Self, Vec<Node>) -> Result<Value, Problem>,
    ) -> Result<Measured, Problem> {
        let (mut children, mut bytes, mut height) = (Vec::new(), BYTES_PER_NODE, 0);
        while let Some(child) = self.node(depth + 1)? {
            bytes += child.bytes;
            height = height.max(child.height + 1);
            children.push(child.node);
        }
        Ok(Measured { node: Node { line, value: build(self, children)? }, bytes, height })
    }

    fn list(&self, items: Vec<Node>) -> Result<Value, Problem> {
        Ok(Value::List(items.into()))
    }

    fn map(&self, keys_and_values: Vec<Node>) -> Result<Value, Problem> {
        let mut entries = Vec::with_capacity(keys_and_values.len() / 2);
        let (mut seen, mut merged) = (BTreeSet::new(), Vec::new());
        let mut children = keys_and_values.into_iter();
        while let (Some(Node { line, value: key }), Some(node)) = (children.next(), children.next()) {
            match (key, node.value) {
                (Value::Plain(key), Value::List(sources)) if key.is("<<") => {
                    merged.extend_from_slice(&sources)
                }
                (Value::Plain(key), value) if key.is("<<") => merged.push(Node { line, value }),
                (Value::Plain(key) | Value::Quoted(key), value) => {
                    if !seen.insert(key.clone()) {
                        return Err(self.as_template(line).unwrap_or_else(|| repeated(&key, line, &entries)));
                    }
                    entries.push((key, Node { line, value }));
                }
                _ => return Err(self.syntax_problem(line, "a key must be plain text")),
            }
        }
        for source in merged {
            let Value::Map(inherited) = source.value else {
                return Err(Problem::new(
                    source.line,
                    "`<<` merges keys and values; give it an alias of some",
                ));
            };
            entries.extend(inherited.iter().filter(|(key, _)| seen.insert(key.clone())).cloned());
        }
        Ok(Value::Map(entries.into()))
    }

    fn syntax_problem(&self, line: u32, cause: &str) -> Problem {
        let text = self.source.lines().nth((line as usize).saturating_sub(1)).unwrap_or_default();
        let fix = if text.trim_start_matches(' ').starts_with('\t') {
            "indent with spaces, not tabs"
        } else {
            "check the indentation, quotes and brackets on this line and the one before"
        };
        self.as_template(line)
            .unwrap_or_else(|| Problem::new(line, format!("not valid YAML: {cause}; {fix}")))
    }

    /// A template's action tends to upset the parser a line or two further on.
    fn as_template(&self, line: u32) -> Option<Problem> {
        let mut near = (1..=line).zip(self.source.lines()).skip((line as usize).saturating_sub(4));
        let found = near.find(|(_, text)| is_template(text) && !text.trim_start().starts_with('#'));
        found.map(|(line, _)| Problem::new(line, TEMPLATE_PROBLEM))
    }
}

fn repeated(key: &Text, line: u32, earlier: &[(Text, Node)]) -> Problem {
    let name = key.verbatim();
    if !key.is("apiVersion") && !key.is("kind") {
        return Problem::new(line, format!("`{name}` is given twice; keep one"));
    }
    let joined = format!("`{name}` at line {line} starts a second object; put a line of `---` before it");
    match lost_indentation(earlier) {
        Some(first) => Problem::new(first.line, format!("{}. Also, {joined}", first.message)),
        None => Problem::new(line, joined),
    }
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
