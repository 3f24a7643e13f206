//! A synthetic machine: a sysfs tree, and driver libraries built from `drivers.c`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;

use super::command::{Workspace, finish};
use super::processes::living_in;

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

pub fn fake_library() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/support/drivers.c");
        let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("drivers.so");
        let partial = built.with_extension(std::process::id().to_string());
        let compiled =
            Command::new("cc").args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(&partial).status();
        assert!(compiled.unwrap().success());
        fs::rename(partial, &built).unwrap();
        built
    })
}

pub struct Rig {
    pub workspace: Workspace,
    variables: Vec<(String, String)>,
}

impl Rig {
    pub fn new() -> Self {
        Self { workspace: Workspace::new(), variables: Vec::new() }
            .file("root/.keep", "")
            .file("lib/.keep", "")
    }

    /// `root/` is the machine's tree, and `lib/` its `--lib-dir`.
    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.workspace.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn library(self, path: &str) -> Self {
        self.file(path, fs::read(fake_library()).unwrap())
    }

    fn api(self, file: &str, variable: &str, cards: &[&str]) -> Self {
        self.library(&format!("lib/{file}")).env(variable, &cards.join("|"))
    }

    pub fn nvml(self, cards: &[&str]) -> Self {
        self.api("libnvidia-ml.so.1", "NVML_CARDS", cards)
    }

    pub fn cuda(self, cards: &[&str]) -> Self {
        self.api("libcuda.so.1", "CUDA_CARDS", cards)
    }

    pub fn hip(self, cards: &[&str]) -> Self {
        self.api("libamdhip64.so.6", "HIP_CARDS", cards)
    }

    pub fn vulkan(self, cards: &[&str]) -> Self {
        self.api("libvulkan.so.1", "VULKAN_CARDS", cards)
    }

    /// An engine with the plug-in for `backend` (cuda, hip or vulkan) in the subfolder `folder`.
    pub fn engine(self, folder: &str, backend: &str, cards: &[&str]) -> Self {
        let variable = format!("GGML_{}_CARDS", backend.to_uppercase());
        self.library("lib/libggml-base.so").api(&format!("{folder}/libggml-{backend}.so"), &variable, cards)
    }

    /// `id` is as `10DE:1EB8`, and `driver` may be empty.
    pub fn on_bus(self, address: &str, id: &str, driver: &str) -> Self {
        self.file(&format!("root/sys/bus/pci/devices/{address}/uevent"), uevent(address, id, driver))
    }

    /// A card with its DRM entry, whose attributes are given as `name=value`.
    pub fn drm(self, number: u32, address: &str, id: &str, driver: &str, attributes: &[&str]) -> Self {
        let device = format!("root/sys/class/drm/card{number}/device");
        let rig =
            self.on_bus(address, id, driver).file(&format!("{device}/uevent"), uevent(address, id, driver));
        let rig = rig.file(&format!("{device}/drm/renderD{}/dev", 128 + number), "");
        attributes.iter().fold(rig, |rig, attribute| {
            let (name, value) = attribute.split_once('=').unwrap();
            rig.file(&format!("{device}/{name}"), format!("{value}\n"))
        })
    }

    pub fn kfd(self, node: u32, location: u32, product: u32, gfx: u32, bank: u64) -> Self {
        let folder = format!("root/sys/class/kfd/kfd/topology/nodes/{node}");
        let properties = format!(
            "simd_count 8\ngfx_target_version {gfx}\ndevice_id {product}\nlocation_id {location}\nunique_id {}\n",
            location >> 8
        );
        self.file(&format!("{folder}/properties"), properties)
            .file(&format!("{folder}/gpu_id"), node.to_string())
            .file(&format!("{folder}/mem_banks/0/properties"), format!("heap_type 1\nsize_in_bytes {bank}\n"))
    }

    pub fn host_memory(self, total_gib: u64, available_gib: u64) -> Self {
        self.file(
            "root/proc/meminfo",
            format!("MemTotal: {} kB\nMemAvailable:  {} kB\n", total_gib << 20, available_gib << 20),
        )
    }

    pub fn in_container(self) -> Self {
        self.file("root/.dockerenv", "")
    }

    pub fn command(&self, flags: &str) -> Command {
        self.command_of(env!("CARGO_BIN_EXE_gpubench").as_ref(), flags)
    }

    pub fn command_of(&self, binary: &Path, flags: &str) -> Command {
        let mut command =
            self.workspace.command_of(binary, &format!("discover {flags} --sysroot root --lib-dir lib"));
        let is_about_gpus = |name: &str| {
            ["CUDA_", "HIP_", "ROCR_", "HSA_", "GPU_", "GGML_", "VK_"]
                .iter()
                .any(|start| name.starts_with(start))
        };
        for (name, _) in std::env::vars().filter(|(name, _)| is_about_gpus(name)) {
            command.env_remove(name);
        }
        command.envs(self.variables.clone());
        command
    }

    pub fn discover(&self, flags: &str) -> Value {
        let document = finish(&mut self.command(&format!("--json {flags}"))).with_code(0).json();
        assert_eq!(living_in(&self.workspace), [""; 0]);
        document
    }
}

fn uevent(address: &str, id: &str, driver: &str) -> String {
    let driver = if driver.is_empty() { String::new() } else { format!("DRIVER={driver}\n") };
    format!("{driver}PCI_CLASS=30200\nPCI_ID={id}\nPCI_SLOT_NAME={address}\n")
}

/// The given keys, separated by spaces, of each row. One key gives plain values.
pub fn columns(rows: &Value, keys: &str) -> Value {
    let pick = |row: &Value| match keys.split(' ').collect::<Vec<_>>()[..] {
        [key] => row[key].clone(),
        ref keys => keys.iter().map(|key| row[key].clone()).collect(),
    };
    rows.as_array().unwrap().iter().map(pick).collect()
}

/// Each device's libraries, as `NVML 1, CUDA 0`.
pub fn backends(devices: &Value) -> Vec<String> {
    let describe = |backend: &Value| format!("{} {}", backend["library"].as_str().unwrap(), backend["index"]);
    let of_device = |device: &Value| {
        device["backends"].as_array().unwrap().iter().map(describe).collect::<Vec<_>>().join(", ")
    };
    devices.as_array().unwrap().iter().map(of_device).collect()
}

pub fn probe<'a>(document: &'a Value, name: &str) -> &'a Value {
    document["probes"].as_array().unwrap().iter().find(|probe| probe["name"] == name).unwrap()
}
