//! Samples to summary: the one piece of code that every figure comes from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::metric::per_second;
use super::{Cause, Cell, Exclusion, FORMAT, LoadSample, Metric, Phase, Reply, RequestSample, Sample, Stats};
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
        let mut loads = Vec::new();
        let mut by_cell = vec![Vec::new(); plan.cells.len()];
        let mut place = 0;
        for sample in samples {
            match sample {
                Sample::Load(load) => loads.push(LoadSummary { load: load.clone(), first_request_ms: None }),
                Sample::Request(request) => {
                    if request.phase == Phase::First {
                        note_first_request(&mut loads, request);
                    }
                    // A cell's samples come in runs, so the search starts at the last match.
                    let mut places = (place..plan.cells.len()).chain(0..place);
                    if let Some(found) = places.find(|&index| plan.cells[index] == request.cell) {
                        place = found;
                        by_cell[place].push(request.as_ref());
                    }
                }
            }
        }
        let planned = plan.loads as usize * plan.requests as usize;
        let cells =
            plan.cells.iter().zip(&by_cell).map(|(cell, requests)| CellSummary::of(cell, planned, requests));
        Self { format: FORMAT, cells: cells.collect(), loads }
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

fn note_first_request(loads: &mut [LoadSummary], request: &RequestSample) {
    let its_load = loads.iter_mut().rfind(|summary| summary.load.model == request.cell.model);
    if let (Some(summary), None) = (its_load, request.excluded) {
        summary.first_request_ms = request.reply.as_ref().map(|reply| reply.latency_ms);
    }
}

impl CellSummary {
    fn of(cell: &Cell, planned_requests: usize, requests: &[&RequestSample]) -> Self {
        let measured = || requests.iter().filter(|request| request.phase == Phase::Measured);
        let fair: Vec<&Reply> = requests.iter().filter_map(|request| request.fair_reply()).collect();
        let mut exclusions = BTreeMap::new();
        for reason in measured().filter_map(|request| request.excluded) {
            *exclusions.entry(reason).or_default() += 1;
        }
        Self {
            cell: cell.clone(),
            requests: Counts {
                ok: fair.len(),
                failed: measured().filter(|request| request.failure.is_some()).count(),
                excluded: exclusions.values().sum(),
            },
            planned_requests,
            failures: count_failures(requests),
            exclusions,
            repeated_requests: requests.iter().filter(|request| request.repeated_after.is_some()).count(),
            throughput_tokens_per_s: throughput(requests),
            metrics: Metric::ALL
                .into_iter()
                .filter_map(|metric| Some((metric, stats(metric, &fair)?)))
                .collect(),
        }
    }
}

fn stats(metric: Metric, replies: &[&Reply]) -> Option<Stats> {
    match metric {
        Metric::ItlMs => Stats::of_many_durations(replies.iter().flat_map(|reply| reply.token_gaps_ms())),
        _ => Stats::exact(replies.iter().filter_map(|reply| metric.of(reply))),
    }
}

fn count_failures(requests: &[&RequestSample]) -> Vec<FailureCount> {
    let mut counts: Vec<FailureCount> = Vec::new();
    for request in requests {
        let Some(failure) = &request.failure else { continue };
        let place = counts.iter().position(|known| known.cause == failure.cause).unwrap_or_else(|| {
            counts.push(FailureCount {
                cause: failure.cause,
                count: 0,
                unmeasured: 0,
                message: failure.message.clone(),
            });
            counts.len() - 1
        });
        counts[place].count += 1;
        counts[place].unmeasured += usize::from(request.phase != Phase::Measured);
    }
    counts
}

/// Output tokens over the time during which at least one of their requests was running.
fn throughput(requests: &[&RequestSample]) -> Option<f64> {
    let mut tokens = 0.0;
    let mut spans = Vec::new();
    for request in requests {
        let Some(reply) = request.fair_reply() else { continue };
        tokens += f64::from(reply.output_tokens?);
        spans.push((request.load, request.started_ms, request.started_ms + reply.latency_ms));
    }
    spans.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let mut busy_ms = 0.0;
    // Clocks need not agree between loads, so each is measured alone.
    for load in spans.chunk_by(|a, b| a.0 == b.0) {
        let mut counted_until = f64::NEG_INFINITY;
        for &(_, start, end) in load {
            busy_ms += (end - start.max(counted_until)).max(0.0);
            counted_until = counted_until.max(end);
        }
    }
    per_second(tokens, busy_ms)
}
