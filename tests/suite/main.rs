//! The tests that need the binary or an adapter. They are one program, because each would link the AWS SDK again.
//!
//! Tests marked `ignore` need the tools that `tests/install-tools.sh` installs, or outside data.

mod aws;
mod bench;
mod cluster;
mod diagnose;
mod files;
mod laptop;
mod layout;
mod operate;
mod planning;
mod probing;
mod simulation;
mod support;
