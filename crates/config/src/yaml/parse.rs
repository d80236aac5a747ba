//! From text to trees, within limits that a hostile file cannot get round.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufReader, Chain, Read},
    panic::{AssertUnwindSafe, catch_unwind},
};

use libyaml_safer::{EventData, Parser, STR_TAG, ScalarStyle};

use super::{
    Node, Text, Value,
    json_text::JsonDocuments,
    node::{MAX_DEPTH, too_deep},
    text::{TEMPLATE_PROBLEM, is_template},
};
use crate::error::Problem;

/// What all the aliases of one file may expand to.
const MAX_ALIASED_MIB: usize = 16;
/// Roughly what a value takes in memory, besides its text.
const BYTES_PER_NODE: usize = 32;

/// The documents of one file, parsed one at a time. Empty ones are left out.
pub enum Documents<'a> {
    Json(JsonDocuments<'a>),
    Yaml(Box<YamlDocuments<'a>>),
}

impl<'a> Documents<'a> {
    /// `source` comes from [`super::prepare`].
    pub fn new(source: &'a str) -> Self {
        JsonDocuments::new(source)
            .map_or_else(|| Self::Yaml(Box::new(YamlDocuments::new(source))), Self::Json)
    }

    pub fn next_document(&mut self) -> Result<Option<Node>, Problem> {
        match self {
            Self::Json(documents) => documents.next_document(),
            Self::Yaml(documents) => documents.next_document(),
        }
    }
}

/// The parser is a port of libyaml, as is kubectl's, so the two accept the same text.
pub struct YamlDocuments<'a> {
    source: &'a str,
    events: Parser<BufReader<Chain<&'a [u8], &'a [u8]>>>,
    /// Of the last event.
    line: u32,
    anchors: BTreeMap<String, Measured>,
    aliased_bytes: usize,
}

/// A node, with its extent once every alias in it is expanded.
#[derive(Clone)]
struct Measured {
    node: Node,
    bytes: usize,
    height: usize,
}

impl<'a> YamlDocuments<'a> {
    fn new(source: &'a str) -> Self {
        let mut events = Parser::new();
        // kubectl ends the last line too, and the parser cannot do without it.
        let line_end = if source.ends_with('\n') { "" } else { "\n" };
        events.set_input(BufReader::new(source.as_bytes().chain(line_end.as_bytes())));
        Self { source, events, line: 1, anchors: BTreeMap::new(), aliased_bytes: 0 }
    }

    fn next_document(&mut self) -> Result<Option<Node>, Problem> {
        loop {
            match self.event()? {
                EventData::StreamEnd => return Ok(None),
                EventData::DocumentStart { .. } => {
                    if let Some(root) = self.node(0)?.filter(|root| !root.node.is_null()) {
                        return Ok(Some(root.node));
                    }
                }
                _ => {}
            }
        }
    }

    fn event(&mut self) -> Result<EventData, Problem> {
        // The parser panics at a tag that a comma follows, as in `[!a, b]`. No file may end a daemon.
        match catch_unwind(AssertUnwindSafe(|| self.events.parse())) {
            Ok(Ok(event)) => {
                self.line = event.start_mark.line as u32 + 1;
                Ok(event.data)
            }
            Ok(Err(error)) => Err(self.syntax_problem(self.line_of(&error), error.problem())),
            Err(_) => {
                Err(Problem::new(self.line, "not valid YAML: `!` starts a tag; put the value in quotes"))
            }
        }
    }

    fn line_of(&self, error: &libyaml_safer::Error) -> u32 {
        let lines = self.source.lines().count().max(1);
        let is_control = |c: char| c.is_control() && !"\t\r\u{85}".contains(c);
        let index = match (error.problem_mark(), error.context_mark()) {
            // What was left open is more use than the end of the file.
            (Some(mark), Some(opened)) if mark.line as usize >= lines => opened.line as usize,
            (Some(mark), _) => mark.line as usize,
            (None, _) => self.source.lines().position(|line| line.contains(is_control)).unwrap_or_default(),
        };
        (index + 1).min(lines) as u32
    }

    /// `None` is the end of the enclosing collection.
    fn node(&mut self, depth: usize) -> Result<Option<Measured>, Problem> {
        let (event, line) = (self.event()?, self.line);
        if depth > MAX_DEPTH {
            return Err(too_deep(line));
        }
        let (measured, anchor) = match event {
            EventData::Scalar { value: text, style, anchor, tag, .. } => {
                let plain = style == ScalarStyle::Plain && tag.is_none_or(|tag| tag != STR_TAG);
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
            EventData::SequenceStart { anchor, .. } => (self.collection(line, depth, Self::list)?, anchor),
            EventData::MappingStart { anchor, .. } => (self.collection(line, depth, Self::map)?, anchor),
            EventData::Alias { anchor } => (self.alias(&anchor, line)?, None),
            _ => return Ok(None),
        };
        if depth + measured.height > MAX_DEPTH {
            return Err(too_deep(line));
        }
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, measured.clone());
        }
        Ok(Some(measured))
    }

    fn alias(&mut self, anchor: &str, line: u32) -> Result<Measured, Problem> {
        let target = self.anchors.get(anchor).cloned().ok_or_else(|| {
            Problem::new(
                line,
                format!("no `&{anchor:.60}` ends before this alias; add one, or put the value in quotes"),
            )
        })?;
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
        let mut merged = Vec::new();
        let mut children = keys_and_values.into_iter();
        while let (Some(Node { line, value: key }), Some(node)) = (children.next(), children.next()) {
            match (key, node.value) {
                (Value::Plain(key), Value::List(sources)) if key.is("<<") => {
                    merged.extend_from_slice(&sources)
                }
                (Value::Plain(key), value) if key.is("<<") => merged.push(Node { line, value }),
                (Value::Plain(key) | Value::Quoted(key), value) => entries.push((key, Node { line, value })),
                _ => return Err(self.syntax_problem(line, "a key must be plain text")),
            }
        }
        let mut seen = BTreeSet::new();
        if !merged.is_empty() {
            seen.extend(entries.iter().map(|(key, _)| key.clone()));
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
