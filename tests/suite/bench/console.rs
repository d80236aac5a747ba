//! Reading a benchmark probe's console, which is untrusted.

use sha2::{Digest, Sha256};
use spotlevel_engine::probe::{ScriptFailure, read_console};

const SUMMARY: &str = r#"{"suite":"1","host":{"vcpus":4},"threads":4,"kernels":[],"noisy":false}"#;

pub fn line(nonce: &str, answer: &str) -> String {
    let checksum = hex::encode(Sha256::digest(format!("{nonce} {answer}")));
    format!("spotlevel-benchmark {nonce} {answer} {checksum}")
}

#[test]
fn an_answer_is_found_among_boot_messages_and_broken_copies() {
    let whole = line("n1", SUMMARY);
    let output = format!("[ 1.0] boot\r\n{}[ 9.1] eth0 up\r\nlogin: {whole}[ 9.2] more\r\n", &whole[..60]);
    assert_eq!(read_console(&output, "n1").unwrap().unwrap().threads, 4);
}

#[test]
fn a_line_cut_off_anywhere_is_no_answer() {
    let whole = line("n1", SUMMARY);
    assert!((0..whole.len()).all(|length| read_console(&whole[..length], "n1").is_none()));
}

#[test]
fn an_altered_or_foreign_or_oversized_line_is_no_answer() {
    assert_eq!(read_console(&line("n1", SUMMARY).replace(":4,", ":2,"), "n1"), None);
    assert_eq!(read_console(&line("n2", SUMMARY), "n1"), None);
    assert_eq!(read_console(&line("n2", SUMMARY).replace("n2", "n1"), "n1"), None);
    assert_eq!(read_console(&line("n1", &"[".repeat(5000)), "n1"), None);
}

#[test]
fn an_answer_that_is_no_summary_is_a_failure() {
    assert_eq!(read_console(&line("n1", &"[".repeat(4000)), "n1"), Some(Err(ScriptFailure::Unreadable)));
}
