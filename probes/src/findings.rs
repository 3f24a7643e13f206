//! What one probe has to say.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Record;

pub type Outcome = Result<Findings, Unavailable>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub records: Vec<Record>,
    /// The names of devices that only pose as GPUs.
    pub software_renderers: Vec<String>,
    /// Why something that the user may expect is not among the records.
    pub remarks: Vec<String>,
    /// In a copy of the library that was tried before the one that worked.
    pub fault: Option<Fault>,
    pub engine: Option<Engine>,
}

impl Findings {
    pub(crate) fn of(records: impl IntoIterator<Item = Record>) -> Self {
        Self { records: records.into_iter().collect(), ..Self::default() }
    }

    pub(crate) fn add(&mut self, record: Record, is_software: bool) {
        if is_software { self.software_renderers.push(record.name) } else { self.records.push(record) }
    }
}

/// The llama.cpp or Ollama library folder that was probed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Engine {
    pub folder: PathBuf,
    /// The oldest CUDA that any of its backends was built for.
    pub cuda_major: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Unavailable {
    /// The library or its driver is not installed.
    Absent(String),
    /// It is installed and does not work.
    Failed(String, Option<Fault>),
}

impl Unavailable {
    pub(crate) fn failed(why: impl ToString) -> Self {
        Self::Failed(why.to_string(), None)
    }
}

/// A failure of NVIDIA's driver that has a known cure.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    VersionMismatch,
    StubLibrary,
    /// `cuInit` gave 999, as it does after a suspend.
    UnknownInitError,
    NoPermission,
}
