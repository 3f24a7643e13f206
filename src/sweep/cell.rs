//! Measures one cell in one load.

use std::pin::pin;
use std::time::Instant;

use futures_util::{StreamExt, stream};

use super::Sweep;
use super::fairness::{CacheCheck, Presence};
use crate::endpoint::Endpoint;
use crate::error::Result;
use crate::run::{Cause, Cell, Exclusion, Phase, RequestSample, Sample, milliseconds};
use crate::workload::Template;

/// A hung server would otherwise cost the whole time limit for every request in the plan.
const TIMEOUTS_IN_A_ROW: u32 = 3;
/// Bodies are built on another thread and ahead of time, so that none delays a clock or a GPU.
const BODIES_AHEAD: usize = 2;

struct Sender<'a> {
    endpoint: &'a Endpoint,
    template: Template,
    presence: &'a Presence,
    cache: CacheCheck,
    cell: &'a Cell,
    load: u32,
    began: Instant,
}

/// One cell's part in one turn.
pub(super) struct Visit {
    /// The cell's place in the plan.
    pub place: usize,
    pub round: u32,
    pub load: u32,
    pub follows_load: bool,
}

impl Sweep<'_> {
    pub(super) async fn measure_cell(&mut self, visit: Visit, presence: &Presence) -> Result<()> {
        let (schedule, endpoint) = (self.schedule, &self.target.endpoint);
        let cell = &schedule.plan.cells[visit.place];
        let sender = Sender {
            endpoint,
            template: self.workload.template(schedule.plan, cell, endpoint.wire()),
            presence,
            cache: CacheCheck::default(),
            cell,
            load: visit.load,
            began: self.began,
        };
        // Every stream is warmed up, and with the cell's own work, since the first picture of each
        // size is slower than the rest.
        let phases: [(Phase, Box<dyn Iterator<Item = u32>>); 3] = [
            (Phase::First, Box::new(0..visit.follows_load.into())),
            (Phase::WarmUp, Box::new(0..cell.streams())),
            (Phase::Measured, Box::new(schedule.measured(visit.round, visit.place))),
        ];
        let mut timeouts = 0;
        for (phase, indexes) in phases {
            let samples = stream::iter(indexes)
                .map(|index| sender.build(index))
                .buffered(BODIES_AHEAD)
                .map(|(index, body)| sender.send(phase, index, body))
                .buffer_unordered(cell.streams() as usize);
            let mut samples = pin!(samples);
            while let Some(sample) = samples.next().await {
                if let Some(failure) = &sample.failure {
                    self.stop_if_key_refused(failure)?;
                }
                self.has_had_reply |= sample.reply.is_some();
                let timed_out = sample
                    .failure
                    .as_ref()
                    .is_some_and(|failure| matches!(failure.cause, Cause::Timeout | Cause::Stalled));
                timeouts = if timed_out { timeouts + 1 } else { 0 };
                self.record(Sample::Request(Box::new(sample)))?;
                if timeouts == TIMEOUTS_IN_A_ROW * cell.streams() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

impl Sender<'_> {
    /// Starts at once, not when it is first polled.
    fn build(&self, index: u32) -> impl Future<Output = (u32, Vec<u8>)> + use<> {
        let template = self.template.clone();
        let body = tokio::task::spawn_blocking(move || template.fresh_body(index));
        async move { (index, body.await.expect("building a body cannot fail")) }
    }

    async fn send(&self, phase: Phase, index: u32, body: Vec<u8>) -> RequestSample {
        let mut sample = RequestSample::new(self.cell.clone(), self.load, phase, index);
        let must_reload = self.presence.is_lost(self.endpoint).await;
        let mut exchange = self.endpoint.chat(body).await;
        // A proxy gives the same error when the request crashed the model, which must count.
        if let Err(failure) = &exchange.outcome
            && self.endpoint.lost_by_proxy(failure)
            && !self.presence.is_lost(self.endpoint).await
        {
            sample.repeated_after = Some(failure.clone());
            exchange = self.endpoint.chat(self.build(index).await.1).await;
        }
        sample.started_ms = milliseconds(exchange.started - self.began);
        match exchange.outcome {
            Ok(mut streamed) => {
                let may_have_queued = self.cell.streams() > 1 && self.endpoint.prefill_includes_queue();
                if let Some(timings) = streamed.reply.timings.as_mut().filter(|_| may_have_queued) {
                    timings.prefill_ms = None;
                }
                if must_reload || streamed.waited_for_load {
                    sample.excluded = Some(Exclusion::Reloaded);
                } else if self.cache.is_hit(&streamed.reply, self.endpoint, &self.template).await {
                    sample.excluded = Some(Exclusion::Cached);
                }
                sample.reply = Some(streamed.reply);
            }
            Err(failure) => sample.failure = Some(failure),
        }
        sample
    }
}
