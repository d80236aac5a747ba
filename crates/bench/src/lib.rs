//! Measuring how much work a machine does, and reading what others measured.

mod results;
pub mod suite;
mod summary;
mod table;
mod type_name;

pub use results::{arch_mismatch, load_results, mix_warning};
pub use summary::{HostSummary, KernelRate, Summary, Unusable};
pub use type_name::type_name;
