//! The daemon's own code on the simulated region and cluster.
