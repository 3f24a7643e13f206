//! `summary.json`: the figures of a run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::tally::Tally;
use super::{Cause, Cell, Exclusion, LoadSample, Metric, Sample, Stats};
use crate::error::Exit;
use crate::suite::Plan;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    pub cells: Vec<CellSummary>,
    pub loads: Vec<LoadSummary>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CellSummary {
    #[serde(flatten)]
    pub cell: Cell,
    /// Measured requests only.
    pub requests: Counts,
    /// More than `requests` adds up to when a load failed or the run was cut short.
    pub planned_requests: usize,
    /// Of every phase.
    pub failures: Vec<FailureCount>,
    pub exclusions: BTreeMap<Exclusion, usize>,
    /// Requests of every phase that were sent again because a proxy lost them.
    pub repeated_requests: usize,
    /// Fair requests whose token counts, and so their rates, are only estimates.
    pub estimated_requests: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throughput_tokens_per_s: Option<f64>,
    pub metrics: BTreeMap<Metric, Stats>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub ok: usize,
    pub failed: usize,
    pub excluded: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailureCount {
    pub cause: Cause,
    pub count: usize,
    /// How many of them were first or warm-up requests.
    pub unmeasured: usize,
    /// The first one's message.
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LoadSummary {
    #[serde(flatten)]
    pub load: LoadSample,
    /// The whole latency of the first request after this load.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_request_ms: Option<f64>,
}

impl Summary {
    pub fn of(plan: &Plan, samples: &[Sample]) -> Self {
        let mut tally = Tally::new(plan);
        samples.iter().for_each(|sample| tally.add(sample));
        tally.finish()
    }

    /// A sweep does not judge speed; only whether its figures can be trusted.
    pub fn exit(&self) -> Exit {
        let load_failed = self.loads.iter().any(|summary| summary.load.error.is_some());
        if load_failed || self.cells.iter().any(|cell| !cell.failures.is_empty()) {
            Exit::Failed
        } else if self.cells.iter().any(|cell| cell.requests.excluded > cell.requests.ok) {
            Exit::NoVerdict
        } else {
            Exit::Done
        }
    }
}
