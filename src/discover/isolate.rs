//! The parent's side of a probe: whatever a driver does costs that probe alone.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use gpubench_probes::{Findings, Outcome, Probe, Record, Unavailable};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::time::timeout;

use super::{Options, ProbeReport, Status};
use crate::process::kill_group;
use crate::text::counted;

const ANSWER_LIMIT: usize = 1 << 20;
const STDERR_LIMIT: usize = 4 << 10;
/// A process stuck in the kernel never dies, and one that left the group keeps the pipes open.
const CLEANUP_LIMIT: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Remains {
    /// `None` when the child ran out of time.
    exit: Option<ExitStatus>,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

pub(super) async fn run(probe: Probe, options: &Options) -> (ProbeReport, Vec<Record>) {
    let start = Instant::now();
    let findings = match supervise(probe, options).await {
        Ok(remains) => interpret(&remains, options.timeout),
        Err(error) => Err((Status::Failed, format!("cannot start the probe: {error}"))),
    };
    let (status, detail, records) = match findings {
        Ok(findings) => (Status::Ok, describe(&findings), findings.records),
        Err((status, detail)) => (status, detail, Vec::new()),
    };
    let elapsed_ms = crate::run::milliseconds(start.elapsed());
    (ProbeReport { name: probe, status, elapsed_ms, detail }, records)
}

async fn supervise(probe: Probe, options: &Options) -> io::Result<Remains> {
    let mut child = Command::new(std::env::current_exe()?)
        .args(["probe", probe.name(), "--"])
        .args(&options.lib_dirs)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()?;
    // `wait` would close stdin, which tells the child to die.
    let (Some(group), Some(_lifeline), Some(stdout), Some(stderr)) =
        (child.id(), child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        unreachable!("a new child has an id and the pipes that it was given");
    };

    let mut remains = Remains::default();
    let lifetime = async {
        remains.exit = timeout(options.timeout, child.wait()).await.ok().and_then(Result::ok);
        kill_group(group);
        let _ = child.wait().await;
    };
    let everything = async {
        tokio::join!(
            lifetime,
            keep_tail(stdout, &mut remains.stdout, ANSWER_LIMIT),
            keep_tail(stderr, &mut remains.stderr, STDERR_LIMIT)
        )
    };
    let _ = timeout(options.timeout.saturating_add(CLEANUP_LIMIT), everything).await;
    Ok(remains)
}

/// Drains a pipe, so that the child never blocks on it, and keeps the last `limit` bytes.
async fn keep_tail(mut pipe: impl AsyncRead + Unpin, tail: &mut Vec<u8>, limit: usize) {
    while pipe.read_buf(tail).await.is_ok_and(|read| read > 0) {
        tail.drain(..tail.len().saturating_sub(limit));
    }
}

fn interpret(remains: &Remains, limit: Duration) -> Result<Findings, (Status, String)> {
    // A whole answer stands even when the driver then crashes or hangs on its way out.
    match (serde_json::from_slice::<Outcome>(&remains.stdout), remains.exit) {
        (Ok(Ok(findings)), _) => Ok(findings),
        (Ok(Err(Unavailable::Absent(why))), _) => Err((Status::Absent, why)),
        (Ok(Err(Unavailable::Failed(why))), _) => Err((Status::Failed, why)),
        (Err(_), None) => {
            let limit = humantime::format_duration(limit);
            Err((
                Status::Timeout,
                format!("no answer within {limit}; raise --timeout if the driver is just slow"),
            ))
        }
        (Err(_), Some(exit)) => {
            let stderr = String::from_utf8_lossy(&remains.stderr);
            let last_line = stderr.lines().rfind(|line| !line.trim().is_empty());
            let last_words = last_line.map(|line| format!("; it last said: {line:.200}")).unwrap_or_default();
            Err((Status::Crashed, format!("the driver ended the probe with {exit}{last_words}")))
        }
    }
}

fn describe(findings: &Findings) -> String {
    let found = match findings.records.len() {
        0 => "no GPU".to_owned(),
        count => counted(count, "device"),
    };
    [&[found], &findings.remarks[..]].concat().join("; ")
}
