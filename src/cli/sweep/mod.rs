//! `gpubench sweep`

mod arguments;
mod prepare;

use tokio::signal::unix::{SignalKind, signal};

pub use arguments::Arguments;

use super::output;
use crate::error::{Error, Exit, Result};
use crate::report::{self, Progress};
use crate::sweep::{Event, Schedule, Sweep};
use crate::text::shell_word;
use prepare::Prepared;

pub async fn run(arguments: Arguments) -> Result<Exit> {
    let mut interrupted = std::pin::pin!(interruption()?);
    let Prepared { manifest, mut folder, earlier_samples, work } = tokio::select! {
        prepared = prepare::prepare(&arguments) => prepared?,
        () = &mut interrupted => return Ok(Exit::Interrupted),
    };
    let schedule = Schedule::new(&manifest.plan, &earlier_samples);
    drop(earlier_samples);

    let mut ending = Some(Ok(()));
    if let Some((target, workload)) = work {
        folder.withdraw_summary();
        let resident = target.resident_models().await.unwrap_or_default();
        let mut progress = Progress::start(&schedule, &manifest.server, &resident);
        let mut watcher = |event: Event<'_>| progress.observe(event);
        ending = tokio::select! {
            biased;
            () = interrupted => None,
            outcome = Sweep::new(&schedule, &workload, &target, &mut folder, &mut watcher).run() => Some(outcome),
        };
    }

    let resume = format!("gpubench sweep --resume {}", shell_word(&folder.path().to_string_lossy()));
    let was_interrupted = ending.is_none();
    let summary = match ending.unwrap_or(Ok(())).and_then(|()| folder.finish()) {
        Ok(summary) => summary,
        Err(error @ Error::KeyRefused(_)) => {
            folder.discard();
            return Err(error);
        }
        Err(Error::Unavailable(cannot_write)) => {
            return Err(Error::Unavailable(format!(
                "{cannot_write}. The samples so far are saved. Make room, then run: {resume}"
            )));
        }
        Err(error) => return Err(error),
    };
    output::remark("");
    output::result(arguments.json, &summary, || report::results(&manifest, &summary))?;
    if arguments.json {
        output::remark(report::results(&manifest, &summary).trim_end());
    }
    if was_interrupted {
        output::remark(&format!("\nInterrupted. The finished samples are saved. To go on: {resume}"));
        return Ok(Exit::Interrupted);
    }
    output::remark(&format!("\nThe run is in {}", folder.path().display()));
    Ok(summary.exit())
}

/// Listens from the moment that it is called.
fn interruption() -> Result<impl Future<Output = ()>> {
    let listen = |kind| {
        signal(kind).map_err(|error| Error::Unavailable(format!("cannot listen for signals: {error}")))
    };
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
