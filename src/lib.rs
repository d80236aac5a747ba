//! spotlevel measures EC2 Spot capacity per zone and keeps a Kubernetes cluster level across zones.
//!
//! It is a program, not a library: its interface is its commands, config, routes and metrics.

mod aws;
mod bench;
mod catalogue;
mod cli;
mod clock;
mod cloud;
mod cluster;
mod config;
mod daemon;
mod estimate;
mod http;
mod jobs;
mod k8s;
mod launch;
mod model;
mod plan;
mod probe;
mod provision;
mod sim;
mod state;
mod status;
mod telemetry;

/// Runs the command line.
pub fn main() -> std::process::ExitCode {
    cli::main()
}

/// For this package's own tests and benchmarks. Not public API: any of it may change in any release.
#[doc(hidden)]
pub mod internal {
    macro_rules! expose {
        ($($name:ident),+) => {$(
            pub mod $name {
                pub use crate::$name::*;
            }
        )+};
    }
    expose!(
        aws, bench, catalogue, clock, cloud, cluster, config, daemon, estimate, http, k8s, launch, model,
        plan, probe, sim, state, status, telemetry
    );
}
