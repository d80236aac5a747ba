//! spotlevel measures EC2 Spot capacity per zone and keeps a Kubernetes cluster level across zones.
//!
//! It is a program, not a library: its interface is its commands, config, routes and metrics.

// These macros panic when their reader has gone.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod aws;
mod cli;
mod outcome;
mod stderr;

fn main() -> std::process::ExitCode {
    cli::main()
}
