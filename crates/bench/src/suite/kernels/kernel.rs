//! What every kernel is made of.

/// A millisecond or so of work, and a digest of what it computed.
pub type Pass = Box<dyn FnMut() -> u64>;

#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    pub name: &'static str,
    pub unit: &'static str,
    /// The rate of one vCPU of the reference machine, a 2.0 GHz Skylake Xeon, rounded.
    pub reference: f64,
    /// In the unit's numerator.
    pub work_per_pass: f64,
    pub result: u64,
    pub prepare: fn() -> Pass,
}

impl Kernel {
    /// `rate` is that of all `threads` together.
    pub fn score(&self, rate: f64, threads: usize) -> f64 {
        rate / threads as f64 / self.reference
    }
}

/// A xorshift stream. It is spelled out here because the suite's input may never change with a library.
pub struct Numbers(u64);

impl Numbers {
    pub(super) fn new() -> Self {
        Self(std::hint::black_box(0x9e37_79b9_7f4a_7c15))
    }

    pub(super) fn below(&mut self, limit: u64) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        ((self.0 >> 32) * limit) >> 32
    }
}

/// One step of FNV-1a, on a whole word.
pub fn absorb(digest: u64, value: u64) -> u64 {
    (digest ^ value).wrapping_mul(0x0100_0000_01b3)
}
