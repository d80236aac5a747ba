//! The one way to standard error. No line is unbounded, and a line that cannot be written is dropped.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use itertools::Itertools;
use serde_json::{Map, Value};

/// Of a long text, the start says what failed and the end says how to fix it.
const KEPT_AT_START: usize = 3000;
const KEPT_AT_END: usize = 1000;

/// A message for whoever runs the command.
pub fn say(message: &str) {
    write(&format!("{}\n", message.split('\n').map(cut).join("\n")));
}

/// Leaves the line open for the answer.
pub fn prompt(question: &str) {
    write(&cut(question));
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Takes one whole log record in each write.
pub struct LogWriter(pub LogFormat);

impl Write for LogWriter {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(record);
        write(&match (cut(&text), self.0) {
            (Cow::Owned(short), LogFormat::Json) => cut_fields(&text).map_or(short.into(), Cow::Owned),
            (short, _) => short,
        });
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write(text: &str) {
    let _nowhere_to_report = io::stderr().write_all(text.as_bytes());
}

fn cut(text: &str) -> Cow<'_, str> {
    if text.len() <= KEPT_AT_START + KEPT_AT_END {
        return text.into();
    }
    let (from, to) =
        (text.floor_char_boundary(KEPT_AT_START), text.ceil_char_boundary(text.len() - KEPT_AT_END));
    format!("{}[{} bytes left out]{}", &text[..from], to - from, &text[to..]).into()
}

/// So that the record is still JSON.
fn cut_fields(record: &str) -> Option<String> {
    let mut fields: Map<String, Value> = serde_json::from_str(record).ok()?;
    for value in fields.values_mut() {
        if let Value::String(text) = value {
            *text = cut(text).into_owned();
        }
    }
    Some(format!("{}\n", Value::Object(fields)))
}
