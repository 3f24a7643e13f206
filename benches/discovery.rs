//! `discover` beside Ollama's discovery and nvidia-smi, where those are on PATH. Runs take turns.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use gpubench::run::{Stats, milliseconds};
use serde_json::Value;

const ROUNDS: usize = 30;

/// Start to exit, and stdout.
fn time(program: &str, arguments: &[&str]) -> Option<(f64, Vec<u8>)> {
    let start = Instant::now();
    let output = Command::new(program).args(arguments).output().ok()?;
    output.status.success().then(|| (milliseconds(start.elapsed()), output.stdout))
}

/// By Ollama's own clock, so without the start of its main process.
fn ollama_discovery() -> Option<f64> {
    let home = tempfile::tempdir().ok()?;
    let mut server = Command::new("ollama")
        .arg("serve")
        .envs([("OLLAMA_HOST", "127.0.0.1:0"), ("OLLAMA_DEBUG", "1"), ("OLLAMA_NO_CLOUD", "1")])
        .env("HOME", home.path())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .ok()?;
    let mut log = BufReader::new(server.stderr.take()?).lines().map_while(Result::ok);
    let line =
        log.find(|line| line.contains("GPU bootstrap discovery took") || line.contains("inference compute"));
    server.kill().and_then(|()| server.wait()).ok()?;
    let took: Duration = humantime::parse_duration(line?.split_once("duration=")?.1.trim()).ok()?;
    Some(milliseconds(took))
}

fn main() {
    let gpubench = env!("CARGO_BIN_EXE_gpubench");
    let names =
        ["discover", "its slowest probe", "Ollama's discovery", "discover --probes nvml", "nvidia-smi"];
    let rounds: Vec<[Option<f64>; 5]> = (0..ROUNDS)
        .map(|_| {
            let (whole, json) = time(gpubench, &["discover", "--json"]).expect("discover runs");
            let document: Value = serde_json::from_slice(&json).expect("a document");
            let probes = document["probes"].as_array().into_iter().flatten();
            let slowest = probes.filter_map(|probe| probe["elapsed_ms"].as_f64()).reduce(f64::max);
            let only_time = |program, arguments| time(program, arguments).map(|(took, _)| took);
            let nvml = only_time(gpubench, &["discover", "--probes", "nvml"]);
            [Some(whole), slowest, ollama_discovery(), nvml, only_time("nvidia-smi", &[])]
        })
        .collect();
    println!("Medians of {ROUNDS} rounds");
    for (column, name) in names.iter().enumerate() {
        match Stats::exact(rounds.iter().filter_map(|round| round[column])) {
            Some(stats) => println!("{name:<24}{:>8.1} ms", stats.p50),
            None => println!("{name:<24} did not run"),
        }
    }
}
