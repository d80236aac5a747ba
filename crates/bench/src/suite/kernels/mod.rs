//! The work that is timed. Every kernel has fixed input, so a pass computes the same result on every machine.

mod compute;
mod data;
mod kernel;
mod memory;

pub use kernel::{Kernel, Pass};
use kernel::{Numbers, absorb};
pub use memory::MEMORY_MIB;

pub const KERNELS: [Kernel; 7] = [
    compute::INTEGER,
    compute::FLOAT,
    data::COMPRESSION,
    data::HASHING,
    data::JSON,
    memory::BANDWIDTH,
    memory::LATENCY,
];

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
