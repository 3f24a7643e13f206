//! Watches the processes that a test has started.

use std::process::Child;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{ProcessRefreshKind, ProcessStatus, RefreshKind, System, UpdateKind};

use super::command::Workspace;

/// gpubench and its descendants, known by a variable that they inherit from the workspace.
pub fn living_in(workspace: &Workspace) -> Vec<String> {
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    let system = System::new_with_specifics(RefreshKind::nothing().with_processes(wanted)).unwrap();
    let mark = format!("WORKSPACE={}", workspace.path("").to_str().unwrap().trim_end_matches('/'));
    let living = system.processes().values().filter(|process| process.status() != ProcessStatus::Zombie);
    let inside = living.filter(|process| process.environ().iter().any(|entry| *entry == *mark));
    inside.map(|process| process.name().to_string_lossy().into_owned()).collect()
}

pub fn send(signal: Signal, child: &Child) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn wait_for_samples(workspace: &Workspace, count: usize) {
    let lines =
        || std::fs::read_to_string(workspace.path("run/samples.jsonl")).unwrap_or_default().lines().count();
    wait_until("samples are written", || lines() >= count);
}
