//! The real llama-server and the models that `scripts/test` sets up.

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard};

use gpubench::endpoint::find_llama_server;
use gpubench::models::{PROJECTOR, WEIGHTS, cache_dir};
use rustix::process::{Pid, Signal, kill_process_group};

use super::command::Workspace;
use super::processes::wait_until;

pub const TINY: &str = "test-models/tiny";
pub const SMOLVLM: &str = "models/smolvlm-256m";

/// Two engines on the same cores spin against each other and both crawl.
pub fn take_turn() -> MutexGuard<'static, ()> {
    static ENGINE: Mutex<()> = Mutex::new(());
    ENGINE.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// A workspace whose folder `models` holds each `(id, source)`.
pub fn with_models(models: &[(&str, &str)]) -> Workspace {
    let workspace = Workspace::new();
    for (id, source) in models {
        let (source, folder) = (cache_dir().join(source), workspace.path("models").join(id));
        assert!(source.join(WEIGHTS).exists(), "{} is missing; run scripts/test", source.display());
        std::fs::create_dir_all(&folder).unwrap();
        for file in [WEIGHTS, PROJECTOR] {
            symlink(source.join(file), folder.join(file)).unwrap();
        }
    }
    workspace
}

/// A server that the user runs, rather than gpubench.
pub struct UsersServer {
    child: Child,
    pub url: String,
}

impl UsersServer {
    pub fn start(workspace: &Workspace, flags: &str) -> Self {
        Self::run(workspace, "is listening on", |port| {
            let mut command = Command::new(find_llama_server(None).unwrap());
            command
                .args(format!("--host 127.0.0.1 --port {port} --ctx-size 3072 {flags}").split_whitespace());
            command.env("LLAMA_CACHE", workspace.path(""));
            command
        })
    }

    pub fn run(workspace: &Workspace, ready: &str, command: impl FnOnce(u16) -> Command) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let log = workspace.path("users-server.log");
        let mut command = command(port);
        command.current_dir(workspace.path("")).process_group(0);
        let child =
            command.stdout(Stdio::null()).stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
        let server = Self { child, url: format!("http://127.0.0.1:{port}") };
        wait_until("it listens", || std::fs::read_to_string(&log).unwrap().contains(ready));
        server
    }
}

impl Drop for UsersServer {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}
