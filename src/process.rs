//! Keeps child processes from outliving gpubench.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};

/// A process group that is killed when this value is dropped, or when gpubench dies in any way.
///
/// The group's leader waits on a pipe that only gpubench can write to, which the kernel closes
/// even after `kill -9`. It is a shell, not gpubench, so that `pkill gpubench` spares it. A
/// parent-death signal would not do: it misses the processes that a server starts.
pub struct Tether {
    guard: Child,
}

impl Tether {
    pub fn new() -> io::Result<Self> {
        // Orphans become ours, so that `drop` can wait until they have given the GPU back.
        #[cfg(target_os = "linux")]
        process::set_child_subreaper(Some(process::getpid()))?;
        let guard = Command::new("/bin/sh")
            .args(["-c", "read -r line; kill -s KILL 0"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { guard })
    }

    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        command.process_group(self.guard.id().cast_signed()).spawn()
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        kill_group(self.guard.id());
        while process::waitpgid(Pid::from_child(&self.guard), WaitOptions::empty()).is_ok() {}
    }
}

pub fn kill_group(leader: u32) {
    if let Some(group) = Pid::from_raw(leader.cast_signed()) {
        // It fails only when the group is already empty.
        let _ = process::kill_process_group(group, Signal::KILL);
    }
}

/// Applies to this process and all that it starts. A crashing engine dumps its whole model.
pub fn forbid_core_dumps() {
    // Lowering a limit is always allowed.
    let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
}
