//! Reads the tree into any serde type. The type decides what a scalar is, so quotes make no difference.

use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use super::{Node, Text, Value, child_path, json::plain_value};
use crate::{
    error::{Problem, suggestion},
    limits::MOST_OF_ANYTHING,
};

impl Node {
    /// An unknown key is an error. `path` leads to this node, for messages.
    pub fn parse<T: DeserializeOwned>(&self, path: &str) -> Result<T, Problem> {
        T::deserialize(self).map_err(|Mismatch { line, steps, message }| {
            let path = steps.iter().rev().fold(path.to_owned(), |path, step| child_path(&path, step));
            let message = if path.is_empty() { message } else { format!("{path}: {message}") };
            Problem::new(line.unwrap_or(self.line), message)
        })
    }

    fn expected(&self, what: &str) -> Mismatch {
        de::Error::custom(format!("expected {what}, but found {}", self.description()))
    }

    fn scalar(&self, what: &str) -> Result<String, Mismatch> {
        expanded(self.text().ok_or_else(|| self.expected(what))?)
    }

    fn check_size(&self) -> Result<(), Mismatch> {
        match self.number::<f64>("a number") {
            Ok(size) if size > MOST_OF_ANYTHING.into() => Err(de::Error::custom(format!(
                "{} is too many; the most is {MOST_OF_ANYTHING}",
                self.description()
            ))),
            _ => Ok(()),
        }
    }

    fn number<T: std::str::FromStr>(&self, what: &str) -> Result<T, Mismatch> {
        let text = self.scalar(what)?;
        // Some JSON writers put a point after every number.
        text.trim().strip_suffix(".0").unwrap_or(text.trim()).parse().map_err(|_| self.expected(what))
    }
}

fn expanded(text: &Text) -> Result<String, Mismatch> {
    text.expanded().map(String::from).map_err(de::Error::custom)
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Mismatch {
    line: Option<u32>,
    /// Innermost first.
    steps: Vec<String>,
    message: String,
}

impl Mismatch {
    fn under(mut self, step: Option<String>, node: &Node) -> Self {
        self.line.get_or_insert(node.line);
        self.steps.extend(step);
        self
    }
}

impl de::Error for Mismatch {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { line: None, steps: Vec::new(), message: message.to_string() }
    }

    fn unknown_field(field: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format!("unknown key `{field}`; {}", suggestion(field, known)))
    }

    fn unknown_variant(variant: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format!("unknown value `{variant}`; {}", suggestion(variant, known)))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format!("`{field}` is missing; add it"))
    }
}

macro_rules! whole_numbers {
    ($visit:ident, $what:literal: $($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
            self.check_size()?;
            visitor.$visit(self.number($what)?)
        }
    )+};
}

impl<'de> de::Deserializer<'de> for &Node {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match &self.value {
            Value::Null => visitor.visit_unit(),
            Value::Quoted(text) => visitor.visit_string(expanded(text)?),
            Value::Plain(text) => {
                let text = expanded(text)?;
                match plain_value(&text) {
                    Some(value) => value.deserialize_any(visitor).map_err(de::Error::custom),
                    None => visitor.visit_string(text),
                }
            }
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.scalar("true or false")?.to_lowercase().as_str() {
            "true" | "yes" | "y" | "on" => visitor.visit_bool(true),
            "false" | "no" | "n" | "off" => visitor.visit_bool(false),
            _ => Err(self.expected("true or false")),
        }
    }

    whole_numbers!(visit_i64, "a whole number": deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    whole_numbers!(visit_u64, "a whole number, 0 or more": deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let number: f64 = self.number("a number")?;
        if number.is_finite() { visitor.visit_f64(number) } else { Err(self.expected("a number")) }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_string(if self.is_null() { String::new() } else { self.scalar("a single value")? })
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match &self.value {
            Value::Null => visitor.visit_seq(Items([].iter().enumerate())),
            Value::List(items) => visitor.visit_seq(Items(items.iter().enumerate())),
            _ => Err(self.expected("a list, as in [a, b]")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.value {
            Value::Null | Value::Map(_) => visitor.visit_map(Entries(self.entries())),
            _ => Err(self.expected("keys and values")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match self.entries().iter().find(|(key, _)| !known.iter().any(|it| key.is(it))) {
            Some((key, node)) => {
                Err(<Mismatch as de::Error>::unknown_field(&key.verbatim(), known).under(None, node))
            }
            None => self.deserialize_map(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match self.entries() {
            single @ [_] => visitor.visit_enum(de::value::MapAccessDeserializer::new(Entries(single))),
            _ => visitor
                .visit_enum(self.scalar(&format!("one of {}", variants.join(", ")))?.into_deserializer()),
        }
    }

    serde::forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Node>>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Mismatch;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mismatch> {
        let Some((index, node)) = self.0.next() else { return Ok(None) };
        seed.deserialize(node).map(Some).map_err(|error| error.under(Some(format!("[{index}]")), node))
    }
}

struct Entries<'a>(&'a [(Text, Node)]);

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Mismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Mismatch> {
        let Some((key, node)) = self.0.first() else { return Ok(None) };
        let key = Node { line: node.line, value: Value::Quoted(key.clone()) };
        seed.deserialize(&key).map(Some).map_err(|error| error.under(None, node))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        let (key, node) = self.0.split_off_first().ok_or_else(|| de::Error::custom("a key has no value"))?;
        seed.deserialize(node).map_err(|error| error.under(Some(key.verbatim().into_owned()), node))
    }
}
