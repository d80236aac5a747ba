//! From JSON text to trees. YAML's parser would refuse some escapes, and objects that follow one another.

use std::fmt;

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::{
    Node, Text, Value,
    node::{MAX_DEPTH, too_deep},
};
use crate::error::Problem;

pub struct JsonDocuments<'a> {
    documents: std::vec::IntoIter<&'a RawValue>,
    /// The text from the start of the last value on, and the line that it starts on.
    rest: &'a str,
    line: u32,
}

impl<'a> JsonDocuments<'a> {
    /// `None` if the text is not JSON.
    pub fn new(source: &'a str) -> Option<Self> {
        source.trim_start().starts_with(['{', '[']).then_some(())?;
        let documents: Result<Vec<_>, _> = serde_json::Deserializer::from_str(source).into_iter().collect();
        Some(Self { documents: documents.ok()?.into_iter(), rest: source, line: 1 })
    }

    pub fn next_document(&mut self) -> Result<Option<Node>, Problem> {
        self.documents.next().map(|raw| self.node(raw, 0)).transpose()
    }

    fn node(&mut self, raw: &'a RawValue, depth: usize) -> Result<Node, Problem> {
        let text = raw.get();
        let (passed, rest) = self.rest.split_at(text.as_ptr().addr() - self.rest.as_ptr().addr());
        let line = self.line + passed.matches('\n').count() as u32;
        (self.rest, self.line) = (rest, line);
        if depth > MAX_DEPTH {
            return Err(too_deep(line));
        }
        let invalid = |error| Problem::new(line, format!("not valid JSON: {error} of this value"));
        let value = match text.as_bytes()[0] {
            b'{' => {
                let Members(members) = serde_json::from_str(text).map_err(invalid)?;
                let entry = |(key, raw): (String, _)| Ok((Text::parsed(&key), self.node(raw, depth + 1)?));
                Value::Map(members.into_iter().map(entry).collect::<Result<_, _>>()?)
            }
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).map_err(invalid)?;
                Value::List(items.into_iter().map(|raw| self.node(raw, depth + 1)).collect::<Result<_, _>>()?)
            }
            b'"' => Value::Quoted(Text::parsed(&serde_json::from_str::<String>(text).map_err(invalid)?)),
            b'n' => Value::Null,
            _ => Value::Plain(Text::parsed(text)),
        };
        Ok(Node { line, value })
    }
}

/// An object's, in the order of the text.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> de::Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
