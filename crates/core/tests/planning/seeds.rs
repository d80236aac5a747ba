//! Longer runs of a seeded test.

/// The seeds of a seeded test: `default` of them, unless the variable gives a count or a range such as `17..18`.
pub fn seeds(variable: &str, default: u64) -> std::ops::Range<u64> {
    let Ok(text) = std::env::var(variable) else { return 0..default };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    first.parse().unwrap()..end.parse().unwrap()
}
