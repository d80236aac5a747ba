//! Benchmarks and benchmark probes.
