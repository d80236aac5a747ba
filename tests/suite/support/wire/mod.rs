//! The simulated region, served over HTTP in AWS's wire formats.
