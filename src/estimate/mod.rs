//! From evidence to weights. Pure: no I/O, clock or randomness.
