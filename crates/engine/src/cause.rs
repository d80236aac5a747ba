//! What an error says: its chain of causes, and outside text made fit for a log.

use std::error::Error;

/// Room for AWS's longest useful message, a denial that names two ARNs.
const LONGEST_EXCERPT: usize = 1000;

/// Text that someone else wrote, as one line of bounded length.
pub fn excerpt(text: &str) -> String {
    let mut characters = text.trim().chars().map(|it| if it.is_control() { ' ' } else { it });
    let start: String = characters.by_ref().take(LONGEST_EXCERPT).collect();
    if characters.next().is_some() { format!("{start}... ({} bytes in all)", text.len()) } else { start }
}

/// Libraries wrap the one useful sentence in several that say only that something failed.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

pub fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_one_short_line() {
        assert_eq!(excerpt("a\nforged\u{1b}line\n"), "a forged line");
        assert_eq!(excerpt(&"é".repeat(1001)), format!("{}... (2002 bytes in all)", "é".repeat(1000)));
    }
}
