//! Runs a plan: each model in turn is loaded, warmed up and measured.

mod cell;
mod fairness;
mod history;
mod schedule;
mod target;

use std::collections::HashMap;
use std::time::Instant;

pub use schedule::Schedule;
pub use target::Target;

use crate::error::Result;
use crate::run::{Failure, LoadSample, RunFolder, Sample, milliseconds};
use crate::workload::Workload;
use fairness::Presence;
use history::History;

/// After this many failed loads in a row, a model is left out of the rest of the sweep.
const LOAD_ATTEMPTS: u32 = 2;

/// What a sweep tells whoever is watching.
#[derive(Debug)]
pub enum Event<'a> {
    /// The next of [`Schedule::turns`] begins.
    Turn {
        model: &'a str,
        round: u32,
    },
    Recorded(&'a Sample),
    GaveUp {
        model: &'a str,
    },
}

pub struct Sweep<'a> {
    schedule: &'a Schedule<'a>,
    workload: &'a Workload,
    target: &'a Target,
    folder: &'a mut RunFolder,
    watcher: &'a mut dyn FnMut(Event<'_>),
    models: HashMap<&'a str, History>,
    began: Instant,
    has_had_reply: bool,
}

impl<'a> Sweep<'a> {
    pub fn new(
        schedule: &'a Schedule<'a>,
        workload: &'a Workload,
        target: &'a Target,
        folder: &'a mut RunFolder,
        watcher: &'a mut dyn FnMut(Event<'_>),
    ) -> Self {
        let models =
            schedule.plan.models.iter().map(|model| (model.as_str(), schedule.history(model))).collect();
        Self {
            schedule,
            workload,
            target,
            folder,
            watcher,
            models,
            began: Instant::now(),
            has_had_reply: false,
        }
    }

    /// Samples are saved as they end, so this future may be dropped at any time.
    pub async fn run(mut self) -> Result<()> {
        let schedule = self.schedule;
        let mut previous = None;
        for (round, model) in schedule.turns() {
            if self.models[model].failures_in_a_row == LOAD_ATTEMPTS {
                continue;
            }
            (self.watcher)(Event::Turn { model, round });
            let load = self.models[model].loads;
            if let Some(presence) = self.load(model, load, previous.replace(model)).await? {
                for (order, place) in schedule.places(round, model).enumerate() {
                    self.measure_cell(
                        cell::Visit { place, round, load, follows_load: order == 0 },
                        &presence,
                    )
                    .await?;
                }
            } else if self.models[model].failures_in_a_row == LOAD_ATTEMPTS && round + 1 < schedule.plan.loads
            {
                (self.watcher)(Event::GaveUp { model });
            }
        }
        Ok(())
    }

    /// `None` if the model is not fit to be measured.
    async fn load(&mut self, model: &str, load: u32, previous: Option<&str>) -> Result<Option<Presence>> {
        let mut sample = LoadSample { model: model.to_owned(), load, ..LoadSample::default() };
        match self.target.load_afresh(model, previous, &self.schedule.plan.models).await {
            Ok(loaded) => {
                (sample.engine, sample.real_name) = (loaded.engine, loaded.real_name);
                sample.error = self.objection(&sample);
                sample.load_ms = loaded.time.filter(|_| sample.error.is_none()).map(milliseconds);
            }
            Err(failure) => {
                self.stop_if_key_refused(&failure)?;
                sample.error = Some(failure.message);
            }
        }
        let presence = sample.error.is_none().then(|| Presence { real_name: sample.real_name.clone() });
        self.models.get_mut(model).expect("every model has a history").add(&sample);
        self.record(Sample::Load(Box::new(sample)))?;
        Ok(presence)
    }

    /// Some mix-ups show only once a model is loaded.
    fn objection(&self, load: &LoadSample) -> Option<String> {
        let earlier = || self.models.values().filter_map(|history| history.last_good_load.as_ref());
        let is_twin = |other: &&LoadSample| {
            other.model != load.model && other.real_name.is_some() && other.real_name == load.real_name
        };
        if let Some(twin) = earlier().find(is_twin) {
            return Some(format!("it is the same model as `{}`, so it is not measured again", twin.model));
        }
        let before = earlier().find(|other| other.model == load.model)?.engine.as_ref()?;
        let change = before.difference(load.engine.as_ref()?)?;
        Some(format!("its {change} changed since its last load, and one run does not mix the two"))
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
