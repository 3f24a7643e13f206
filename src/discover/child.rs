//! The child's side of a probe: the only place where gpubench loads a driver.

use std::fs::File;
use std::io::{self, Write};

use gpubench_probes::{Machine, Probe};

use crate::process;

/// Runs one probe and writes its outcome to stdout as JSON.
pub fn answer(probe: Probe, machine: &Machine) -> io::Result<()> {
    process::forbid_core_dumps();
    std::thread::spawn(die_with_parent);

    // Some drivers print to stdout, so it is pointed at stderr before one is loaded.
    let mut parent = File::from(rustix::io::fcntl_dupfd_cloexec(io::stdout(), 3)?);
    rustix::stdio::dup2_stdout(io::stderr())?;
    parent.write_all(&serde_json::to_vec(&probe.run(machine))?)
}

/// The parent holds stdin open and never writes, so its end means that the parent is gone.
fn die_with_parent() {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    process::kill_group(std::process::id());
}
