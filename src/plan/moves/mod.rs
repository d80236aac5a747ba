//! Which nodes to remove or replace, and why.
