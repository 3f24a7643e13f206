//! Runs a plan: each model in turn is loaded, warmed up and measured.

mod cell;
mod fairness;
mod target;

use std::collections::HashMap;
use std::time::Instant;

pub use target::Target;

use crate::error::Result;
use crate::run::{Failure, LoadSample, RunFolder, Sample, milliseconds};
use crate::suite::Plan;
use crate::workload::Workload;
use fairness::Presence;

/// After this many failed loads in a row, a model is left out of the rest of the sweep.
const LOAD_ATTEMPTS: u32 = 2;

/// What a sweep tells whoever is watching.
#[derive(Debug)]
pub enum Event<'a> {
    /// The next of [`Plan::turns`] begins.
    Turn {
        model: &'a str,
        load: u32,
    },
    Recorded(&'a Sample),
    GaveUp {
        model: &'a str,
    },
}

pub struct Sweep<'a> {
    plan: &'a Plan,
    workload: &'a Workload,
    target: &'a Target,
    folder: &'a mut RunFolder,
    watcher: &'a mut dyn FnMut(Event<'_>),
    began: Instant,
    has_had_reply: bool,
}

impl<'a> Sweep<'a> {
    pub fn new(
        plan: &'a Plan,
        workload: &'a Workload,
        target: &'a Target,
        folder: &'a mut RunFolder,
        watcher: &'a mut dyn FnMut(Event<'_>),
    ) -> Self {
        Self { plan, workload, target, folder, watcher, began: Instant::now(), has_had_reply: false }
    }

    /// Samples are saved as they end, so this future may be dropped at any time.
    pub async fn run(mut self) -> Result<()> {
        let plan = self.plan;
        let mut failed_loads: HashMap<&str, u32> = HashMap::new();
        let mut previous = None;
        for (load, model) in plan.turns() {
            let failures = failed_loads.entry(model).or_default();
            if *failures == LOAD_ATTEMPTS {
                continue;
            }
            (self.watcher)(Event::Turn { model, load });
            if self.load(model, load, previous.replace(model)).await? {
                *failures = 0;
                let presence = Presence::of(model, &self.target.endpoint).await;
                for (place, cell) in plan.cells_of(model).enumerate() {
                    self.measure_cell(cell, load, place == 0, &presence).await?;
                }
            } else {
                *failures += 1;
                if *failures == LOAD_ATTEMPTS && load + 1 < plan.loads {
                    (self.watcher)(Event::GaveUp { model });
                }
            }
        }
        Ok(())
    }

    /// Whether the model is ready.
    async fn load(&mut self, model: &str, load: u32, previous: Option<&str>) -> Result<bool> {
        let mut sample = LoadSample { model: model.to_owned(), load, ..LoadSample::default() };
        match self.target.load_afresh(model, previous, &self.plan.models).await {
            Ok(time) => {
                sample.load_ms = time.map(milliseconds);
                sample.engine = self.target.endpoint.engine(model).await;
            }
            Err(failure) => {
                self.stop_if_key_refused(&failure)?;
                sample.error = Some(failure.message);
            }
        }
        let ready = sample.error.is_none();
        self.record(Sample::Load(sample))?;
        Ok(ready)
    }

    fn record(&mut self, sample: Sample) -> Result<()> {
        self.folder.append(&sample)?;
        (self.watcher)(Event::Recorded(&sample));
        Ok(())
    }

    /// Some servers look at the key only when they are given work. A 403 may concern one model
    /// alone, and so may any refusal once a request has passed.
    fn stop_if_key_refused(&self, failure: &Failure) -> Result<()> {
        let concerns_all = failure.status == Some(401) && !self.has_had_reply;
        self.target.endpoint.key_refusal(failure).filter(|_| concerns_all).map_or(Ok(()), Err)
    }
}
