//! The real SDK against the simulated region and moto.
