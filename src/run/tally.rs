//! Samples to summary: the one piece of code that every figure comes from.
//!
//! Tallies of consecutive parts of a run can be merged, so a long run is read on every core.

use std::collections::BTreeMap;

use super::metric::per_second;
use super::stats::DurationTally;
use super::{
    Cell, CellSummary, Counts, Exclusion, FORMAT, FailureCount, LoadSample, LoadSummary, Metric, Phase,
    Reply, RequestSample, Sample, Stats, Summary,
};
use crate::suite::Plan;

pub(super) struct Tally<'a> {
    plan: &'a Plan,
    cells: Vec<CellTally>,
    last_place: usize,
    loads: Vec<LoadSample>,
    /// Latencies, by model and load.
    first_requests: BTreeMap<(String, u32), f64>,
}

#[derive(Default)]
struct CellTally {
    repeated: usize,
    estimated: usize,
    failures: Vec<FailureCount>,
    exclusions: BTreeMap<Exclusion, usize>,
    /// In the order of [`Metric::ALL`].
    values: [Vec<f64>; Metric::ALL.len()],
    token_gaps: DurationTally,
    /// Load, start and end of each fair request.
    spans: Vec<(u32, f64, f64)>,
}

impl<'a> Tally<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let cells = plan.cells.iter().map(|_| CellTally::default()).collect();
        Self { plan, cells, last_place: 0, loads: Vec::new(), first_requests: BTreeMap::new() }
    }

    pub fn add(&mut self, sample: &Sample) {
        match sample {
            Sample::Load(load) => self.loads.push(LoadSample::clone(load)),
            Sample::Request(request) => {
                if let (Phase::First, Some(reply), None) = (request.phase, &request.reply, request.excluded) {
                    self.first_requests.insert((request.cell.model.clone(), request.load), reply.latency_ms);
                }
                if let Some(place) = self.plan.place_of(&request.cell, self.last_place) {
                    self.last_place = place;
                    self.cells[place].add(request);
                }
            }
        }
    }

    pub fn merge(mut self, later: Self) -> Self {
        self.cells.iter_mut().zip(later.cells).for_each(|(cell, later)| cell.merge(later));
        self.loads.extend(later.loads);
        self.first_requests.extend(later.first_requests);
        self
    }

    pub fn finish(self) -> Summary {
        let planned = self.plan.loads as usize * self.plan.requests as usize;
        let cells =
            self.cells.into_iter().zip(&self.plan.cells).map(|(tally, cell)| tally.finish(cell, planned));
        let loads = self.loads.into_iter().map(|load| LoadSummary {
            first_request_ms: self.first_requests.get(&(load.model.clone(), load.load)).copied(),
            load,
        });
        Summary { format: FORMAT, cells: cells.collect(), loads: loads.collect() }
    }
}

impl CellTally {
    fn add(&mut self, request: &RequestSample) {
        let is_measured = request.phase == Phase::Measured;
        self.repeated += usize::from(request.repeated_after.is_some());
        if let Some(failure) = &request.failure {
            let unmeasured = usize::from(!is_measured);
            self.add_failures(FailureCount {
                cause: failure.cause,
                count: 1,
                unmeasured,
                message: failure.message.clone(),
            });
        }
        if let Some(reason) = request.excluded.filter(|_| is_measured) {
            *self.exclusions.entry(reason).or_default() += 1;
        }
        if let Some(reply) = request.fair_reply() {
            self.spans.push((request.load, request.started_ms, request.started_ms + reply.latency_ms));
            self.add_fair(reply);
        }
    }

    fn add_fair(&mut self, reply: &Reply) {
        self.estimated += usize::from(reply.tokens_estimated);
        self.values.iter_mut().zip(Metric::ALL).for_each(|(values, metric)| values.extend(metric.of(reply)));
        self.token_gaps.extend(reply.token_gaps_ms());
    }

    fn add_failures(&mut self, more: FailureCount) {
        match self.failures.iter_mut().find(|known| known.cause == more.cause) {
            Some(known) => {
                (known.count, known.unmeasured) =
                    (known.count + more.count, known.unmeasured + more.unmeasured)
            }
            None => self.failures.push(more),
        }
    }

    fn merge(&mut self, later: Self) {
        self.repeated += later.repeated;
        self.estimated += later.estimated;
        later.failures.into_iter().for_each(|more| self.add_failures(more));
        later
            .exclusions
            .into_iter()
            .for_each(|(reason, count)| *self.exclusions.entry(reason).or_default() += count);
        self.values.iter_mut().zip(later.values).for_each(|(values, later)| values.extend(later));
        self.token_gaps.merge(later.token_gaps);
        self.spans.extend(later.spans);
    }

    fn finish(self, cell: &Cell, planned_requests: usize) -> CellSummary {
        let ok = self.spans.len();
        let failed = self.failures.iter().map(|failure| failure.count - failure.unmeasured).sum();
        let mut tokens = None;
        let metrics = Metric::ALL.into_iter().zip(self.values).filter_map(|(metric, values)| {
            if metric == Metric::OutputTokens && values.len() == ok {
                tokens = Some(values.iter().sum());
            }
            let stats = if metric == Metric::ItlMs {
                self.token_gaps.stats()
            } else {
                Stats::exact(values.into_iter())
            };
            Some((metric, stats?))
        });
        let metrics = metrics.collect();
        CellSummary {
            cell: cell.clone(),
            requests: Counts { ok, failed, excluded: self.exclusions.values().sum() },
            planned_requests,
            failures: self.failures,
            exclusions: self.exclusions,
            repeated_requests: self.repeated,
            estimated_requests: self.estimated,
            throughput_tokens_per_s: tokens.and_then(|tokens| per_second(tokens, busy_ms(self.spans))),
            metrics,
        }
    }
}

/// The time during which at least one request was running.
fn busy_ms(mut spans: Vec<(u32, f64, f64)>) -> f64 {
    spans.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let mut busy_ms = 0.0;
    // The clock starts again when a run is resumed, so each load is measured alone.
    for load in spans.chunk_by(|a, b| a.0 == b.0) {
        let mut counted_until = f64::NEG_INFINITY;
        for &(_, start, end) in load {
            busy_ms += (end - start.max(counted_until)).max(0.0);
            counted_until = counted_until.max(end);
        }
    }
    busy_ms
}
