//! The end of a sweep: for each kind of work, the models side by side.

use super::{MISSING, describe_work, figure, notes, table};
use crate::run::{CellSummary, LoadSummary, Manifest, Metric, Stats, Summary};

const HEADER: [&str; 9] = [
    "model",
    "load\ns",
    "first\ns",
    "prefill\nms",
    "TTFT\nms",
    "decode\ntok/s",
    "latency\ns",
    "tokens\nin/out",
    "ok",
];

pub fn results(manifest: &Manifest, summary: &Summary) -> String {
    let mut text = String::new();
    if summary.cells.iter().all(|cell| cell.requests.ok == 0) {
        text += "No request gave a fair sample, so there are no figures.\n";
    } else {
        for work in manifest.plan.work() {
            let cells = summary.cells.iter().filter(|cell| cell.cell.work() == work);
            let rows = cells.map(|cell| row(cell, &summary.loads));
            text += &format!("{}\n{}\n", describe_work(&work), table(&HEADER, rows, 1));
        }
        text += "Medians. `first` is the first request after a load; no other figure includes it.\n";
        text.extend(notes::on_method(manifest, summary).map(|note| note + "\n"));
    }
    let problems = notes::on_problems(manifest, summary);
    if !problems.is_empty() {
        text += &format!("\n{}\n", problems.join("\n"));
    }
    text
}

fn row(cell: &CellSummary, loads: &[LoadSummary]) -> Vec<String> {
    let median = |metric| cell.metrics.get(&metric).map(|stats| stats.p50);
    let median_of_loads = |field: fn(&LoadSummary) -> Option<f64>| {
        let own = loads.iter().filter(|summary| summary.load.model == cell.cell.model);
        Stats::exact(own.filter_map(field)).map(|stats| stats.p50)
    };
    let seconds = |milliseconds: Option<f64>| figure(milliseconds.map(|value| value / 1000.0));
    let count = |metric| median(metric).map_or_else(|| MISSING.into(), |count| format!("{count:.0}"));
    let about = if cell.estimated_requests > 0 { "~" } else { "" };
    vec![
        cell.cell.model.clone(),
        seconds(median_of_loads(|summary| summary.load.load_ms)),
        seconds(median_of_loads(|summary| summary.first_request_ms)),
        figure(median(Metric::PrefillMs)),
        figure(median(Metric::TtftMs)),
        format!("{about}{}", figure(median(Metric::DecodeTokensPerS))),
        seconds(median(Metric::LatencyMs)),
        match cell.requests.ok {
            0 => MISSING.into(),
            _ => format!("{}/{about}{}", count(Metric::PromptTokens), count(Metric::OutputTokens)),
        },
        format!("{}/{}", cell.requests.ok, cell.planned_requests),
    ]
}
