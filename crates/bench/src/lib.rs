//! Measuring how much work a machine does, and reading what others measured.

mod results;
pub mod suite;
mod summary;
mod table;

pub use results::{arch_mismatch, load_results, mix_warning, type_name};
pub use summary::{HostSummary, KernelRate, Summary, Unusable};
