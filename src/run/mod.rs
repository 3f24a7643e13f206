//! The run folder: what was asked, every sample, and the summary computed from them.

mod cell;
mod folder;
mod manifest;
mod metric;
mod sample;
mod stats;
mod stored;
mod summary;
mod tally;

use std::time::Duration;

pub use cell::Cell;
pub use folder::RunFolder;
pub use manifest::{Engine, Gpu, Host, Manifest, Server, ServerKind, Settings};
pub use metric::Metric;
pub use sample::{Cause, Exclusion, Failure, LoadSample, Phase, Reply, RequestSample, Sample, Timings};
pub use stats::Stats;
pub use stored::Run;
pub use summary::{CellSummary, Counts, FailureCount, LoadSummary, Summary};

/// The version of `run.json`, `samples.jsonl` and `summary.json`.
pub const FORMAT: u32 = 1;

/// Rounded to a microsecond, which keeps stored numbers short.
pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
