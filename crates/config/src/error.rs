//! Where in a file something is wrong, and what to say about it.

use std::{fmt, sync::Arc};

/// Displays as file, line, cause and fix.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl ConfigError {
    pub(super) fn at(place: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self(format!("{place}: {message}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// Or an object in the cluster, which has no lines.
    pub file: Arc<str>,
    pub line: Option<u32>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file)?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))
    }
}

/// An error or a warning, before the file's name is put to it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub line: u32,
    pub message: String,
}

impl Problem {
    pub fn new(line: u32, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }

    /// As [`Self::in_file`], and names what a paste may have left near the line, since it is hard to see.
    pub fn in_text(mut self, file: &str, text: &str) -> ConfigError {
        for (number, line) in
            (1..=self.line + 1).zip(text.lines()).skip((self.line as usize).saturating_sub(2))
        {
            if line.starts_with("```") {
                self = Self::new(number, "this is a Markdown code fence, not YAML; remove it");
            } else if line.contains('\u{A0}') {
                self.message +=
                    &format!(" (line {number} has a no-break space; replace it with a plain one)");
            }
        }
        self.in_file(file)
    }

    pub fn in_file(self, file: &str) -> ConfigError {
        ConfigError::at(format_args!("{file}:{}", self.line), self.message)
    }
}

/// Without what people vary freely: case, hyphens and underscores.
fn plain(word: &str) -> String {
    word.chars().take(128).filter(|c| !"-_".contains(*c)).flat_map(char::to_lowercase).collect()
}

/// The known word that `word` misses by one character added, dropped, changed or swapped.
pub fn one_slip_from<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let written = plain(word);
    let scored =
        known.into_iter().map(|it| (it != word, strsim::damerau_levenshtein(&written, &plain(it)), it));
    scored.min().filter(|(differs, slips, _)| *differs && *slips <= 1).map(|(.., it)| it)
}

/// The known word that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = plain(word);
    let scored = known.into_iter().map(|it| (strsim::normalized_damerau_levenshtein(&word, &plain(it)), it));
    scored.filter(|(score, _)| *score >= 0.7).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, it)| it)
}

/// The fix for a word that is not among `known`.
pub fn suggestion(word: &str, known: &[&str]) -> String {
    match closest(word, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("use one of: {}", known.join(", ")),
    }
}
