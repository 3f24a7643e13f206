//! How much of a sweep is left, from the pace of what is done.

use std::time::Duration;

use crate::run::{Cell, Phase, Sample};
use crate::suite::Plan;
use crate::sweep::Event;

/// Something that the sweep repeats: a model's load, its first request, or a cell's request.
struct Step<'a> {
    model: &'a str,
    kind: Kind<'a>,
    per_turn: u64,
    /// In the turn now running.
    left: u64,
    turns_to_come: u64,
    done: u64,
    total_ms: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind<'a> {
    Load,
    First,
    Request(&'a Cell),
}

pub(super) struct Estimate<'a> {
    steps: Vec<Step<'a>>,
    loads: u32,
}

impl<'a> Estimate<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let step = |model, kind, per_turn| Step {
            model,
            kind,
            per_turn,
            left: 0,
            turns_to_come: plan.loads.into(),
            done: 0,
            total_ms: 0.0,
        };
        let once =
            plan.models.iter().flat_map(|model| [Kind::Load, Kind::First].map(|kind| step(model, kind, 1)));
        let requests = plan.cells.iter().map(|cell| {
            let count = plan.phases(cell, false).iter().map(|&(_, count)| u64::from(count)).sum();
            step(&cell.model, Kind::Request(cell), count)
        });
        Self { steps: once.chain(requests).collect(), loads: plan.loads }
    }

    pub fn observe(&mut self, event: &Event<'_>) {
        match *event {
            Event::Turn { model, load } => {
                for step in &mut self.steps {
                    step.left = 0;
                    if step.model == model {
                        (step.left, step.turns_to_come) = (step.per_turn, (self.loads - load - 1).into());
                    }
                }
            }
            Event::GaveUp { model } => {
                self.steps
                    .iter_mut()
                    .filter(|step| step.model == model)
                    .for_each(|step| step.turns_to_come = 0);
            }
            Event::Recorded(Sample::Load(load)) => {
                self.complete(&load.model, Kind::Load, Some(load.load_ms.unwrap_or(0.0)))
            }
            Event::Recorded(Sample::Request(request)) => {
                let (kind, streams) = match request.phase {
                    Phase::First => (Kind::First, 1),
                    _ => (Kind::Request(&request.cell), request.cell.streams()),
                };
                let share = request.reply.as_ref().map(|reply| reply.latency_ms / f64::from(streams));
                self.complete(&request.cell.model, kind, share);
            }
        }
    }

    fn complete(&mut self, model: &str, kind: Kind<'_>, took_ms: Option<f64>) {
        if let Some(step) = self.steps.iter_mut().find(|step| step.model == model && step.kind == kind) {
            step.left = step.left.saturating_sub(1);
            step.done += u64::from(took_ms.is_some());
            step.total_ms += took_ms.unwrap_or(0.0);
        }
    }

    /// Loads and requests still to do.
    pub fn steps_left(&self) -> u64 {
        self.steps.iter().map(Step::to_do).sum()
    }

    /// A step that has not been timed yet is taken to be like its kin in other models and cells.
    /// `None` until the first reply.
    pub fn time_left(&self) -> Option<Duration> {
        let pace_of = |is_kin: fn(&Kind<'_>) -> bool| {
            let kin = || self.steps.iter().filter(|step| is_kin(&step.kind));
            pace(kin().map(|step| step.total_ms).sum(), kin().map(|step| step.done).sum())
        };
        let (load, first) = (pace_of(|kind| *kind == Kind::Load), pace_of(|kind| *kind == Kind::First));
        let request = pace_of(|kind| matches!(kind, Kind::Request(_)));
        let each = self.steps.iter().map(|step| {
            let kin = match step.kind {
                Kind::Load => load,
                Kind::First => first.or(request),
                Kind::Request(_) => request.or(first),
            };
            Some(pace(step.total_ms, step.done).or(kin)? * step.to_do() as f64)
        });
        Duration::try_from_secs_f64(each.sum::<Option<f64>>()? / 1000.0).ok()
    }
}

impl Step<'_> {
    fn to_do(&self) -> u64 {
        self.left + self.turns_to_come * self.per_turn
    }
}

fn pace(total_ms: f64, done: u64) -> Option<f64> {
    (done > 0).then(|| total_ms / done as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::{LoadSample, Reply, RequestSample};
    use crate::suite::{Overrides, Suite};

    #[test]
    fn loads_first_requests_and_warm_requests_each_keep_their_own_pace() {
        let suite = Suite::load("vision".as_ref()).unwrap();
        let plan = Plan::new(suite, &Overrides::default(), vec!["a".into(), "b".into()]).unwrap();
        let request = |phase, latency_ms| {
            let reply = Some(Reply { latency_ms, ..Reply::default() });
            Sample::Request(Box::new(RequestSample {
                reply,
                ..RequestSample::new(plan.cells[0].clone(), 0, phase, 0)
            }))
        };
        let load =
            Sample::Load(LoadSample { model: "a".into(), load_ms: Some(60_000.0), ..LoadSample::default() });

        let mut estimate = Estimate::new(&plan);
        assert_eq!(estimate.steps_left(), 6 * 13);
        estimate.observe(&Event::Turn { model: "a", load: 0 });
        estimate.observe(&Event::Recorded(&load));
        assert_eq!(estimate.time_left(), None);

        estimate.observe(&Event::Recorded(&request(Phase::First, 30_000.0)));
        estimate.observe(&Event::Recorded(&request(Phase::WarmUp, 2000.0)));
        let turn = 60 + 30 + 11 * 2;
        assert_eq!(estimate.time_left(), Some(Duration::from_secs(10 * 2 + 5 * turn)));

        estimate.observe(&Event::GaveUp { model: "b" });
        assert_eq!(estimate.time_left(), Some(Duration::from_secs(10 * 2 + 2 * turn)));
    }
}
