//! spotlevel measures EC2 Spot capacity per zone and keeps a Kubernetes cluster level across zones.
//!
//! It is a program, not a library: its interface is its commands, config, routes and metrics.

mod aws;
mod cli;
mod outcome;

fn main() -> std::process::ExitCode {
    cli::main()
}
