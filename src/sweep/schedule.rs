//! What is left of a plan, given the samples that a run already has.

use std::collections::HashMap;

use super::history::History;
use crate::run::{Phase, Sample};
use crate::suite::Plan;

/// A *round* is one of the plan's loads of every model. Models take turns within it, so that drift in
/// the machine falls on all of them alike. A round that was cut short is finished in a new load.
pub struct Schedule<'a> {
    pub plan: &'a Plan,
    /// For each cell, how many rounds have sent each request. Empty in a new run.
    sent: Vec<Vec<u32>>,
    histories: HashMap<String, History>,
}

impl<'a> Schedule<'a> {
    pub fn new(plan: &'a Plan, samples: &[Sample]) -> Self {
        let mut schedule = Self { plan, sent: vec![Vec::new(); plan.cells.len()], histories: HashMap::new() };
        let mut place = 0;
        for sample in samples {
            match sample {
                Sample::Load(load) => schedule.histories.entry(load.model.clone()).or_default().add(load),
                Sample::Request(request)
                    if request.phase == Phase::Measured && request.index < plan.requests =>
                {
                    let Some(found) = plan.place_of(&request.cell, place) else { continue };
                    place = found;
                    schedule.sent[place].resize(plan.requests as usize, 0);
                    schedule.sent[place][request.index as usize] += 1;
                }
                Sample::Request(_) => {}
            }
        }
        schedule
    }

    /// Each round and model that has work left, in running order.
    pub fn turns(&self) -> impl Iterator<Item = (u32, &'a str)> {
        let all = (0..self.plan.loads)
            .flat_map(|round| self.plan.models.iter().map(move |model| (round, model.as_str())));
        all.filter(|&(round, model)| self.places(round, model).next().is_some())
    }

    /// The places in the plan of a model's cells that have work left in a round.
    pub fn places(&self, round: u32, model: &str) -> impl Iterator<Item = usize> {
        (0..self.plan.cells.len()).filter(move |&place| {
            self.plan.cells[place].model == model && self.measured(round, place).next().is_some()
        })
    }

    /// The indexes of a cell's measured requests that a round has still to send.
    pub fn measured(&self, round: u32, place: usize) -> impl Iterator<Item = u32> {
        (0..self.plan.requests)
            .filter(move |&index| self.sent[place].get(index as usize).is_none_or(|&rounds| rounds <= round))
    }

    pub fn measured_count(&self, round: u32, place: usize) -> u64 {
        u64::from(self.plan.requests)
            - self.sent[place].iter().filter(|&&rounds| rounds > round).count() as u64
    }

    /// A resumed run gives every model its load attempts afresh.
    pub(super) fn history(&self, model: &str) -> History {
        History { failures_in_a_row: 0, ..self.histories.get(model).cloned().unwrap_or_default() }
    }
}
