//! What a benchmark probe is told in its user data, and what it answers on its console.

use sha2::{Digest, Sha256};
use spotlevel_bench::Summary;
use spotlevel_config::Binary;

const SCRIPT: &str = include_str!("../../../scripts/benchmark.sh");
/// Several times a real summary.
const LONGEST_ANSWER: usize = 4096;

/// What the script says when it has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScriptFailure {
    #[error("it could not download the binary; check the URL, and that the probes' subnets reach it")]
    Download,
    #[error("the download has another SHA-256 than probes.benchmark.binaries gives, so it was not run")]
    Checksum,
    #[error("the binary did not run; it must be built for this architecture and for Amazon Linux 2023")]
    Run,
    #[error("the binary printed no summary that this build can read; use the daemon's own release")]
    Unreadable,
}

pub fn user_data(binary: &Binary, nonce: &str) -> String {
    let settings = [("URL", binary.url.as_str()), ("SHA256", binary.sha256.as_str()), ("NONCE", nonce)];
    let assignments =
        settings.map(|(name, value)| format!("SPOTLEVEL_{name}='{}'\n", value.replace('\'', r"'\''")));
    SCRIPT.replacen('\n', &format!("\n{}", assignments.concat()), 1)
}

/// The first whole answer to `nonce`, if there is one yet. Anything on the instance can write to its console,
/// and lines get cut or interleaved, so an answer counts only with its checksum.
pub fn read_console(output: &str, nonce: &str) -> Option<Result<Summary, ScriptFailure>> {
    let answer = output.split(&format!("spotlevel-benchmark {nonce} ")).skip(1).find_map(|rest| {
        let (answer, rest) = rest.split_once(' ').filter(|(answer, _)| answer.len() <= LONGEST_ANSWER)?;
        rest.starts_with(&hex::encode(Sha256::digest(format!("{nonce} {answer}")))).then_some(answer)
    })?;
    Some(match answer {
        "download-failed" => Err(ScriptFailure::Download),
        "checksum-failed" => Err(ScriptFailure::Checksum),
        "run-failed" => Err(ScriptFailure::Run),
        summary => serde_json::from_str(summary).map_err(|_| ScriptFailure::Unreadable),
    })
}
