//! Expands a suite into the cells to measure.

use serde::{Deserialize, Serialize};

use super::file::SuiteCase;
use super::{Concurrency, Count, ImageSize, Loads, MaxTokens, Requests, Suite, Threshold};
use crate::error::{Error, Result};
use crate::run::Cell;

const CELL_LIMIT: usize = 10_000;

/// What the command line says. Whatever is set here wins over the suite.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub prompt: Option<String>,
    pub image_size: Vec<ImageSize>,
    pub max_tokens: Vec<MaxTokens>,
    pub concurrency: Vec<Concurrency>,
    pub requests: Option<Requests>,
    pub loads: Option<Loads>,
    pub seed: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub suite: String,
    pub models: Vec<String>,
    /// How many times each model is loaded afresh.
    pub loads: u32,
    /// Measured requests for each cell in each load.
    pub requests: u32,
    pub seed: u32,
    pub cases: Vec<Case>,
    pub cells: Vec<Cell>,
    pub thresholds: Vec<Threshold>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub name: String,
    pub prompt: String,
    /// Asks for all of `max_tokens`, so that every model decodes as much.
    pub ignore_eos: bool,
}

impl Plan {
    pub fn new(suite: Suite, flags: &Overrides, models: Vec<String>) -> Result<Self> {
        let mut cases = suite.cases;
        if let Some(prompt) = &flags.prompt {
            cases.truncate(1);
            cases[0] = SuiteCase { name: "prompt".into(), prompt: prompt.clone(), ..cases[0].clone() };
        }
        if let Some(case) = cases.iter().find(|case| case.prompt.trim().is_empty()) {
            return Err(Error::BadInput(format!(
                "the prompt of case `{}` is empty. Give it some text.",
                case.name
            )));
        }
        let every_cell =
            models.iter().flat_map(|model| cases.iter().flat_map(|case| expand(model, case, flags)));
        let cells: Vec<Cell> = every_cell.take(CELL_LIMIT + 1).collect();
        if cells.len() > CELL_LIMIT {
            return Err(Error::BadInput(format!(
                "the plan has over {CELL_LIMIT} cells. Split it into several sweeps."
            )));
        }
        let requests = flags.requests.or(suite.requests).map_or(10, |count| count.0);
        if let Some(streams) = cells.iter().map(Cell::streams).max().filter(|&streams| streams > requests) {
            return Err(Error::BadInput(format!(
                "{requests} requests cannot keep {streams} in flight. Raise --requests to at least {streams}."
            )));
        }
        let to_case = |case: SuiteCase| Case {
            name: case.name,
            prompt: case.prompt,
            ignore_eos: case.ignore_eos.unwrap_or(true),
        };
        Ok(Self {
            suite: suite.name,
            models,
            loads: flags.loads.or(suite.loads).map_or(3, |count| count.0),
            requests,
            seed: flags.seed.or(suite.seed).unwrap_or(0),
            cases: cases.into_iter().map(to_case).collect(),
            cells,
            thresholds: suite.thresholds,
        })
    }

    /// Where a cell is in `cells`. A cell's samples come in runs, so the search starts at `last`.
    pub fn place_of(&self, cell: &Cell, last: usize) -> Option<usize> {
        (last..self.cells.len()).chain(0..last).find(|&place| self.cells[place] == *cell)
    }

    pub fn has_pictures(&self) -> bool {
        self.cells.iter().any(|cell| cell.image_size.is_some())
    }

    pub fn cells_of(&self, model: &str) -> impl Iterator<Item = &Cell> {
        self.cells.iter().filter(move |cell| cell.model == model)
    }

    /// The distinct kinds of work, each of which every model does.
    pub fn work(&self) -> impl Iterator<Item = Cell> {
        self.models.iter().take(1).flat_map(|model| self.cells_of(model)).map(Cell::work)
    }

    pub fn case_of(&self, cell: &Cell) -> &Case {
        self.cases.iter().find(|case| case.name == cell.case).expect("cells are made from cases")
    }
}

fn expand(model: &str, case: &SuiteCase, flags: &Overrides) -> impl Iterator<Item = Cell> {
    let sizes = choose(&flags.image_size, &case.image_size, ImageSize(Some(1024)));
    let lengths = choose(&flags.max_tokens, &case.max_tokens, Count(128));
    let streams = choose(&flags.concurrency, &case.concurrency, Count(1));
    let count = sizes.len() * lengths.len() * streams.len();
    (0..count).map(move |index| {
        let ImageSize(image_size) = sizes[index / streams.len() / lengths.len()];
        Cell {
            model: model.to_owned(),
            case: case.name.clone(),
            image_size,
            images: image_size.is_some().into(),
            max_tokens: lengths[index / streams.len() % lengths.len()].0,
            concurrency: Some(streams[index % streams.len()].0),
            ..Cell::default()
        }
    })
}

fn choose<T: Copy + Eq + std::hash::Hash>(flag: &[T], suite: &[T], default: T) -> Vec<T> {
    let default = [default];
    let given = [flag, suite].into_iter().find(|values| !values.is_empty()).unwrap_or(&default);
    let mut seen = std::collections::HashSet::new();
    given.iter().copied().filter(|value| seen.insert(*value)).collect()
}
