//! A scalar's text, and the `${VARIABLE}` references in it.
//!
//! A variable is filled in after parsing, and only in a field that is read. So its value is never syntax, and
//! comments and scripts are left alone.

use std::{borrow::Cow, rc::Rc};

/// Stand in for a reference's braces, which YAML would take for its own inside `[...]` or `{...}`.
/// Unicode sets these code points aside for a program's internal use.
const OPEN: char = '\u{FDD0}';
const CLOSE: char = '\u{FDD1}';

pub const TEMPLATE_PROBLEM: &str = "this is an unrendered template (`{{ ... }}`); render it first, as in `helm template CHART | spotlevel check -f -`";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Text(Rc<str>);

impl Text {
    /// From text that went through [`prepare`].
    pub(super) fn parsed(text: &str) -> Self {
        Self(text.into())
    }

    /// Holds no reference, whatever it looks like.
    pub(super) fn literal(text: &str) -> Self {
        Self(text.replace([OPEN, CLOSE], "").into())
    }

    pub fn is(&self, text: &str) -> bool {
        *self.0 == *text
    }

    pub fn verbatim(&self) -> Cow<'_, str> {
        if self.0.contains(OPEN) {
            self.0.replace(OPEN, "{").replace(CLOSE, "}").into()
        } else {
            Cow::Borrowed(&self.0)
        }
    }

    pub fn expanded(&self) -> Result<Cow<'_, str>, String> {
        if is_template(&self.0) {
            return Err(TEMPLATE_PROBLEM.to_owned());
        }
        if !self.0.contains(OPEN) {
            return Ok(Cow::Borrowed(&self.0));
        }
        let mut pieces = self.0.split(OPEN);
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (reference, rest) = piece.split_once(CLOSE).unwrap_or((piece, ""));
            expanded.pop();
            expanded += &lookup(reference)?;
            expanded += rest;
        }
        Ok(expanded.into())
    }
}

fn lookup(reference: &str) -> Result<String, String> {
    let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, it)| (name, Some(it)));
    match (std::env::var(name).ok(), default) {
        (Some(value), None) => Ok(value),
        (value, Some(default)) => Ok(value.filter(|it| !it.is_empty()).unwrap_or_else(|| default.to_owned())),
        (None, None) => Err(format!(
            "the variable {name} is not set; export it, or give it a default as in ${{{name}:-VALUE}}"
        )),
    }
}

pub(super) fn is_template(text: &str) -> bool {
    text.contains("{{")
        && text.split("{{").skip(1).any(|inside| {
            let inside = inside.trim_start_matches(['-', ' ']);
            inside.starts_with(|c: char| c.is_ascii_alphabetic() || ".$/(".contains(c))
                && !inside.starts_with("resolve:")
                && inside.contains("}}")
        })
}

/// Makes a file's text ready for the parser, with every line where it was.
pub fn prepare(source: &str) -> String {
    let source = source.strip_prefix('\u{FEFF}').unwrap_or(source);
    let indent = |line: &str| line.bytes().take_while(|byte| *byte == b' ').count();
    // A file that is indented as a whole has its `---` indented too, where YAML would not see it.
    let content =
        source.lines().filter(|line| !matches!(line.trim_ascii_start().bytes().next(), None | Some(b'#')));
    let margin =
        content.map(indent).try_fold(usize::MAX, |least, it| (it > 0).then(|| least.min(it))).unwrap_or(0);
    let mut prepared = String::with_capacity(source.len());
    for line in source.split_inclusive('\n') {
        mask_references(&line[indent(line).min(margin)..], &mut prepared);
    }
    prepared
}

fn mask_references(line: &str, out: &mut String) {
    let mut pieces = line.split("${");
    out.push_str(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.split_once('}').filter(|(reference, _)| is_reference(reference)) {
            Some((reference, rest)) => out.push_str(&format!("${OPEN}{reference}{CLOSE}{rest}")),
            None => out.extend(["${", piece]),
        }
    }
}

fn is_reference(reference: &str) -> bool {
    let name = reference.split_once(":-").map_or(reference, |(name, _)| name);
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
