//! A seeded mutation fuzzer for text. `SPOTLEVEL_FUZZ_CASES` sets how many cases each target gets.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use spotlevel_core::Random;

#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "0", "1", "-1", "255", "65536", "2147483648", "4294967295", "4294967296", "9223372036854775807",
    "18446744073709551615", "1e308", "-1e308", "1e-320", "0.5", "9999",
];

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "null", "true", "[]", "{}", "\"\"", "''", "~", ".nan", "8Ei", "9999999999h", "0s", "100%", "101%", "Never",
    "&a", "*a", "<<: *a", "!!str", "? ", "|", ">", "---", "...", "- ", ": ", "\t", "\r", "\n", "#", "%YAML 1.2",
    "${", "${X}", "${X:-}", "${PATH}", "{{ .x }}", "é", "\u{FDD0}", "\u{FDD1}", "\u{FEFF}", "\u{1F600}", "\0", "\\",
    "\\ud800", "* * 31 2 *", "*/0", "L", "@reboot", "us-1é", "é-é-1a", "windows",
];

const TIMES: &[&str] =
    &["9999-12-30T22:00:00Z", "-009999-01-03T00:00:00Z", "1970-01-01T00:00:00Z", "2100-01-01T00:00:00Z"];

/// Runs `target` on mutations of the seeds. It says whether it accepted the text, and must not panic.
pub fn fuzz(seeds: &[String], usual_cases: u64, mut target: impl FnMut(&str) -> bool) {
    assert!(seeds.iter().all(|seed| target(seed)), "every seed is valid");
    let cases = std::env::var("SPOTLEVEL_FUZZ_CASES").map_or(usual_cases, |count| count.parse().unwrap());
    let (mut accepted, mut failed) = (0, Vec::new());
    for case in 0..cases {
        let mut random = Random::seed_from_u64(case);
        let mut text = seeds.choose(&mut random).unwrap().clone();
        for _ in 0..*[1, 1, 2, 4].choose(&mut random).unwrap() {
            text = mutated(&text, seeds.choose(&mut random).unwrap(), &mut random);
        }
        match catch_unwind(AssertUnwindSafe(|| target(&text))) {
            Ok(verdict) => accepted += u64::from(verdict),
            Err(_) => failed.push((case, text)),
        }
    }
    if let Some((case, text)) = failed.first() {
        panic!("{} cases panicked; the first is {case}:\n{text}", failed.len());
    }
    println!("{accepted} of {cases} accepted");
    assert!(
        accepted > cases / 50 && accepted < cases,
        "the mutations reach past the parser, and some are refused"
    );
}

/// Runs of the characters that a value is made of, and single characters between them.
fn tokens(text: &str) -> Vec<&str> {
    let inside = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"./-_%@".contains(byte);
    let mut start = 0;
    let mut tokens = Vec::new();
    let bytes = text.as_bytes();
    for end in 1..=bytes.len() {
        // A timestamp is one token, colons and all.
        let is_time = end - start > 10 && bytes[start].is_ascii_digit();
        let belongs = |byte: &u8| inside(byte) || (is_time && *byte == b':');
        let joined = belongs(&bytes[end - 1]) && bytes.get(end).is_some_and(belongs);
        if !joined {
            tokens.push(&text[start..end]);
            start = end;
        }
    }
    tokens
}

fn mutated(text: &str, other: &str, random: &mut Random) -> String {
    let by_line = random.random_ratio(1, 4) && text.contains('\n');
    let split = |text| if by_line { str::split_inclusive(text, '\n').collect() } else { tokens(text) };
    let (mut pieces, donors): (Vec<&str>, Vec<&str>) = (split(text), split(other));
    let pick = |wanted: fn(&str) -> bool, random: &mut Random| {
        let places: Vec<_> = (0..pieces.len()).filter(|nth| wanted(pieces[*nth])).collect();
        places.choose(random).copied()
    };
    let Some(any) = pick(|_| true, random) else { return other.to_owned() };
    let number =
        pick(|it| it.trim_end_matches(char::is_alphabetic).parse::<f64>().is_ok(), random).unwrap_or(any);
    let time = pick(|it| it.parse::<jiff::Timestamp>().is_ok(), random);
    let word = pick(|it| it.starts_with(char::is_alphanumeric), random).unwrap_or(any);
    match random.random_range(0..22) {
        19.. if time.is_some() => pieces[time.unwrap()] = TIMES.choose(random).unwrap(),
        0..5 | 16.. => pieces[number] = NUMBERS.choose(random).unwrap(),
        5..7 => pieces[number] = WORDS.choose(random).unwrap(),
        7..9 => pieces[word] = WORDS.choose(random).unwrap(),
        9..11 => pieces[word] = donors.choose(random).unwrap(),
        11 => pieces.insert(any, WORDS.choose(random).unwrap()),
        12 => pieces.insert(any, donors.choose(random).unwrap()),
        13 => pieces.swap(any, word),
        14 => pieces[any] = "",
        _ => pieces.truncate(any),
    }
    pieces.concat()
}
