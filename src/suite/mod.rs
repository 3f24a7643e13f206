//! Suites describe work; a plan is a suite with the command's flags applied.

mod file;
mod list;
mod plan;
mod threshold;
mod values;

pub use file::Suite;
pub use plan::{Case, Overrides, Plan};
pub use threshold::Threshold;
pub use values::{Concurrency, Count, ImageSize, Loads, MaxTokens, Requests};
