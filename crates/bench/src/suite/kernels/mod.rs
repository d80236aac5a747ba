//! The work that is timed. Every kernel has fixed input, so a pass computes the same result on every machine.

mod compute;
mod data;
mod memory;

pub use memory::MEMORY_MIB;

/// A millisecond or so of work, and a digest of what it computed.
pub type Pass = Box<dyn FnMut() -> u64>;

#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    pub name: &'static str,
    pub unit: &'static str,
    /// The rate of one vCPU of the reference machine, a 2.0 GHz Skylake Xeon, rounded.
    pub reference: f64,
    /// In the unit's numerator.
    pub(super) work_per_pass: f64,
    pub(super) result: u64,
    pub(super) prepare: fn() -> Pass,
}

pub const KERNELS: [Kernel; 7] = [
    compute::INTEGER,
    compute::FLOAT,
    data::COMPRESSION,
    data::HASHING,
    data::JSON,
    memory::BANDWIDTH,
    memory::LATENCY,
];

impl Kernel {
    /// `rate` is that of all `threads` together.
    pub fn score(&self, rate: f64, threads: usize) -> f64 {
        rate / threads as f64 / self.reference
    }
}

/// A xorshift stream. It is spelled out here because the suite's input may never change with a library.
struct Numbers(u64);

impl Numbers {
    fn new() -> Self {
        Self(std::hint::black_box(0x9e37_79b9_7f4a_7c15))
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        ((self.0 >> 32) * limit) >> 32
    }
}

/// One step of FNV-1a, on a whole word.
fn absorb(digest: u64, value: u64) -> u64 {
    (digest ^ value).wrapping_mul(0x0100_0000_01b3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pass_of_every_kernel_computes_its_known_result() {
        for kernel in KERNELS {
            let mut pass = (kernel.prepare)();
            // Enough for the memory kernels to wrap around their buffers.
            let passes = if kernel.name.starts_with("memory") { 300 } else { 2 };
            assert!((0..passes).all(|_| pass() == kernel.result), "{}", kernel.name);
        }
    }
}
