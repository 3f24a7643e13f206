//! Asks GPU drivers what they see. Drivers are loaded at run time, so no SDK is needed to build.
//!
//! A driver can crash or hang the process that loads it. Call [`Probe::run`] only in a process
//! that may be lost.

mod cuda;
mod library;
mod nvml;
mod record;
mod vulkan;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use record::{Library, Record};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Probe {
    Nvml,
    Cuda,
    Vulkan,
}

impl Probe {
    pub const ALL: [Self; 3] = [Self::Nvml, Self::Cuda, Self::Vulkan];

    pub fn name(self) -> &'static str {
        match self {
            Self::Nvml => "nvml",
            Self::Cuda => "cuda",
            Self::Vulkan => "vulkan",
        }
    }

    /// Loads the driver, from `lib_dirs` first, and lists its devices.
    pub fn run(self, lib_dirs: &[PathBuf]) -> Outcome {
        match self {
            Self::Nvml => nvml::probe(lib_dirs),
            Self::Cuda => cuda::probe(lib_dirs),
            Self::Vulkan => vulkan::probe(lib_dirs),
        }
    }
}

pub type Outcome = Result<Findings, Unavailable>;

/// What a working driver reported.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub records: Vec<Record>,
    /// Why something that the user may expect is not among the records.
    pub remarks: Vec<String>,
}

impl Findings {
    /// Keeps every readable device, so that one lost card does not hide the others.
    fn from_devices(devices: impl Iterator<Item = Result<Record, String>>) -> Self {
        let mut findings = Self::default();
        for device in devices {
            match device {
                Ok(record) => findings.records.push(record),
                Err(remark) => findings.remarks.push(remark),
            }
        }
        findings
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Unavailable {
    /// The library or its driver is not installed.
    Absent(String),
    /// It is installed and does not work.
    Failed(String),
}
