//! Kernels that wait for main memory.

use std::hint::black_box;

use super::{Kernel, Pass};

/// For each thread. Four threads together outgrow any last-level cache that an instance of that size shares.
pub const MEMORY_MIB: u64 = 128;

const WORDS: usize = (MEMORY_MIB as usize) << 17;
const WORDS_PER_PASS: usize = WORDS / 64;

/// Reads the buffer from end to end.
pub const BANDWIDTH: Kernel = Kernel {
    name: "memory-bandwidth",
    unit: "GB/s",
    reference: 7.3,
    work_per_pass: (WORDS_PER_PASS * size_of::<u64>()) as f64 / 1e9,
    result: 0x0015_554d_5556_0000,
    prepare: bandwidth,
};

fn bandwidth() -> Pass {
    let stretch: Vec<u64> = (0..WORDS_PER_PASS as u64).map(|index| index * index).collect();
    let buffer = stretch.repeat(WORDS / WORDS_PER_PASS);
    let mut start = 0;
    Box::new(move || {
        start = (start + WORDS_PER_PASS) % WORDS;
        black_box(&buffer[start..][..WORDS_PER_PASS]).iter().fold(0, |sum, word| word.wrapping_add(sum))
    })
}

const WORDS_PER_LINE: usize = 8;
const LINES: usize = WORDS / WORDS_PER_LINE;
const LOADS: usize = 8192;

/// Follows a chain through every cache line of the buffer, so that each load waits for the one before.
pub const LATENCY: Kernel = Kernel {
    name: "memory-latency",
    unit: "Mloads/s",
    reference: 6.5,
    work_per_pass: LOADS as f64 / 1e6,
    // The count of loads that led where the chain's formula says.
    result: LOADS as u64,
    prepare: latency,
};

fn latency() -> Pass {
    let mut buffer = vec![0; WORDS];
    for (line, words) in buffer.chunks_exact_mut(WORDS_PER_LINE).enumerate() {
        words[0] = line_after(line);
    }
    let mut line = 0;
    Box::new(move || {
        let buffer = black_box(&buffer);
        let mut right = 0;
        for _ in 0..LOADS {
            let loaded = buffer[line * WORDS_PER_LINE];
            right += u64::from(loaded == line_after(line));
            line = loaded;
        }
        right
    })
}

/// A congruential generator of full period: it visits every line, with no stride for a prefetcher to learn.
fn line_after(line: usize) -> usize {
    line.wrapping_mul(1_664_525).wrapping_add(1_013_904_223) % LINES
}
