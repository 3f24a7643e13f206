//! What a reader must know before trusting a sweep's table.

use super::describe_work;
use crate::run::{CellSummary, Exclusion, Manifest, Metric, ServerKind, Summary};
use crate::text::{counted, stored_name};

pub(super) fn on_method(manifest: &Manifest, summary: &Summary) -> impl Iterator<Item = String> {
    let lacks =
        |metric| summary.cells.iter().any(|cell| cell.requests.ok > 0 && !cell.metrics.contains_key(&metric));
    let reloading = match manifest.server.kind {
        ServerKind::LlamaSwap => {
            Some("Load times are rounded up to llama-swap's health check: 1 s, or 5 s in v211.")
        }
        ServerKind::LlamaServerRouter => None,
        ServerKind::Ollama => Some("Ollama lets a model stop early, so replies may differ in length."),
        ServerKind::LlamaServer | ServerKind::OpenaiCompatible => {
            Some("This server cannot be told to reload, so each load is only a round of requests.")
        }
    };
    let prefill =
        lacks(Metric::PrefillMs).then_some("Where the server gives no prefill time, compare TTFT instead.");
    let is_estimated = summary.cells.iter().any(|cell| cell.estimated_requests > 0);
    let counts =
        is_estimated.then_some("~ marks estimates: the server gave no token counts, so chunks were counted.");
    [reloading, prefill, counts].into_iter().flatten().map(str::to_owned)
}

pub(super) fn on_problems(manifest: &Manifest, summary: &Summary) -> Vec<String> {
    let mut lines = Vec::new();
    for model in &manifest.plan.models {
        let loads = || summary.loads.iter().map(|summary| &summary.load).filter(|load| load.model == *model);
        let errors: Vec<&String> = loads().filter_map(|load| load.error.as_ref()).collect();
        if let Some(last) = errors.last() {
            lines.push(format!(
                "{model}: {} of {} failed: {last}",
                errors.len(),
                counted(loads().count(), "load")
            ));
        }
        let cells: Vec<&CellSummary> =
            summary.cells.iter().filter(|cell| cell.cell.model == *model).collect();
        for cell in &cells {
            let work =
                if cells.len() > 1 { format!(" ({})", describe_work(&cell.cell)) } else { String::new() };
            lines.extend(
                cell_problems(cell, !errors.is_empty())
                    .iter()
                    .map(|problem| format!("{model}{work}: {problem}")),
            );
        }
    }
    lines
}

fn cell_problems(cell: &CellSummary, a_load_failed: bool) -> Vec<String> {
    let requests = |count| counted(count, "request");
    let mut problems = Vec::new();
    for failure in &cell.failures {
        let warming = match failure.unmeasured {
            0 => String::new(),
            count => format!(", {count} of them in warm-up"),
        };
        let cause = stored_name(&failure.cause);
        problems.push(format!("{} failed{warming} ({cause}): {}", requests(failure.count), failure.message));
    }
    for (reason, &count) in &cell.exclusions {
        let reason = match reason {
            Exclusion::Cached => "the server answered from its cache",
            Exclusion::Reloaded => "the model had to be loaded again, after a crash or for another client",
        };
        problems.push(format!("{} excluded: {reason}", requests(count)));
    }
    if cell.repeated_requests > 0 {
        problems.push(format!("{} sent again after a 502 from llama-swap", requests(cell.repeated_requests)));
    }
    let ended = cell.requests.ok + cell.requests.failed + cell.requests.excluded;
    if ended < cell.planned_requests && !a_load_failed {
        problems.push(format!(
            "{} of {} did not run",
            cell.planned_requests - ended,
            requests(cell.planned_requests)
        ));
    }
    problems
}
