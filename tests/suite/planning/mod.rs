//! The planner against its checker and the real scheduler.
