//! Runs the probes apart from gpubench and merges what they find.

pub mod child;
mod device;
mod isolate;
mod merge;

use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::join_all;
use gpubench_probes::Probe;
use serde::Serialize;

pub use device::{Backend, Device};
pub use merge::merge;

#[derive(Debug, Clone)]
pub struct Options {
    pub probes: Vec<Probe>,
    pub lib_dirs: Vec<PathBuf>,
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self { probes: Probe::ALL.to_vec(), lib_dirs: Vec::new(), timeout: Duration::from_secs(15) }
    }
}

#[derive(Debug, Serialize)]
pub struct Discovery {
    pub format: u32,
    pub devices: Vec<Device>,
    pub probes: Vec<ProbeReport>,
}

#[derive(Debug, Serialize)]
pub struct ProbeReport {
    pub name: Probe,
    pub status: Status,
    pub elapsed_ms: f64,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Absent,
    Failed,
    Crashed,
    Timeout,
}

pub async fn discover(options: &Options) -> Discovery {
    let chosen = Probe::ALL.into_iter().filter(|probe| options.probes.contains(probe));
    let results = join_all(chosen.map(|probe| isolate::run(probe, options))).await;
    let (probes, records): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    Discovery { format: 1, devices: merge(records.concat()), probes }
}
