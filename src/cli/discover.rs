//! `gpubench discover`

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser};
use gpubench_probes::Probe;

use super::{output, parse_time_limit};
use crate::discover::{Options, discover};
use crate::error::{Exit, Result};
use crate::report;

#[derive(Args)]
#[command(after_help = "Example:\n  gpubench discover --probes nvml --json")]
pub struct Arguments {
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// How long a driver may take
    #[arg(long, default_value = "15s", value_name = "TIME", value_parser = parse_time_limit)]
    timeout: Duration,
    /// Run only these probes
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = probe_names())]
    probes: Vec<Probe>,
    /// Look here for drivers before the system's places; may be repeated
    #[arg(long, value_name = "DIR", value_parser = PathBufValueParser::new().try_map(existing_folder))]
    lib_dir: Vec<PathBuf>,
}

pub async fn run(arguments: Arguments) -> Result<Exit> {
    let Arguments { json, timeout, probes, lib_dir } = arguments;
    let probes = if probes.is_empty() { Probe::ALL.to_vec() } else { probes };
    let discovery = discover(&Options { probes, lib_dirs: lib_dir, timeout }).await;
    output::result(json, &discovery, || report::devices(&discovery))?;
    Ok(Exit::Done)
}

pub fn probe_names() -> impl TypedValueParser<Value = Probe> {
    PossibleValuesParser::new(Probe::ALL.map(Probe::name))
        .map(|name| Probe::ALL.into_iter().find(|probe| probe.name() == name).expect("the name was checked"))
}

fn existing_folder(path: PathBuf) -> Result<PathBuf, &'static str> {
    if path.is_dir() { Ok(path) } else { Err("there is no such folder") }
}
