//! `run.json`: what was asked, and on what.

use serde::{Deserialize, Serialize};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::discover::{Device, DeviceStatus};
use crate::suite::Plan;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub gpubench_version: String,
    /// RFC 3339, in UTC.
    pub started_at: String,
    pub command: Vec<String>,
    pub server: Server,
    /// Equal for two runs that did the same work.
    pub workload_hash: String,
    pub plan: Plan,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub kind: ServerKind,
    /// Without credentials.
    pub url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Only for a server that gpubench started: this machine says nothing about any other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ServerKind {
    LlamaSwap,
    LlamaServerRouter,
    LlamaServer,
    OpenaiCompatible,
}

/// What llama-server says of itself and of the model that it has loaded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Engine {
    pub build: String,
    pub model_file: Option<String>,
    /// Tokens for each slot.
    pub context: Option<u64>,
    pub slots: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub os: String,
    pub arch: String,
    pub cpu: Option<String>,
    /// Those that this process may use.
    pub cores: usize,
    pub memory: Option<u64>,
    /// The usable cards in the machine, whether or not the engine used them.
    pub gpus: Vec<Gpu>,
}

/// What identifies a card, without what was true of it for one moment only.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Gpu {
    pub name: String,
    pub device_id: Option<String>,
    pub uuid: Option<String>,
    pub total_memory: Option<u64>,
    pub driver_version: Option<String>,
}

impl Host {
    pub fn this_machine(devices: Vec<Device>) -> Self {
        let gpus = devices.into_iter().filter(|device| device.status == DeviceStatus::Usable).map(|device| {
            let Device { name, device_id, uuid, total_memory, driver_version, .. } = device;
            Gpu { name, device_id, uuid, total_memory, driver_version }
        });
        let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
        let system =
            System::new_with_specifics(wanted.with_memory(MemoryRefreshKind::nothing().with_ram())).ok();
        Self {
            os: std::env::consts::OS.into(),
            arch: std::env::consts::ARCH.into(),
            cpu: system
                .as_ref()
                .and_then(|system| system.cpus().first())
                .map(|cpu| cpu.brand().trim().to_owned()),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            memory: system.as_ref().map(System::total_memory),
            gpus: gpus.collect(),
        }
    }
}
