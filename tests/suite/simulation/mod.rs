//! `demo` and `simulate`.
