//! `discover`, through the real FFI path and real child processes. Machines are synthetic unless a
//! test says otherwise.

mod diagnosis;
mod isolation;
mod machines;
mod merging;
mod output;
mod real_libraries;
mod recorded;
mod visibility;

use crate::support::rig::Rig;

const BUSY_T4: &str =
    "name=Tesla T4;vendor=0x10de;pci=0000:3B:00.0;uuid=0xaa;total=15360;free=4096;pid=42;held=11000";
const IDLE_T4: &str =
    "name=Tesla T4;vendor=0x10de;pci=0000:AF:00.0;uuid=0xbb;total=15360;free=14336;mhz=5001;bits=256";
const RADEON: &str = "name=AMD Radeon RX 6700 XT;vendor=0x1002;pci=0000:0c:00.0;total=12288;free=12000";

/// CUDA's order is the opposite of NVML's.
fn two_t4s() -> Rig {
    let rig = Rig::new().on_bus("0000:3b:00.0", "10DE:1EB8", "nvidia").on_bus(
        "0000:af:00.0",
        "10DE:1EB8",
        "nvidia",
    );
    rig.nvml(&[BUSY_T4, IDLE_T4]).cuda(&[IDLE_T4, BUSY_T4])
}

/// As the kernel sees it, with no library.
fn with_radeon(rig: Rig) -> Rig {
    let memory =
        ["mem_info_vram_vendor=samsung", "mem_info_vram_total=12884901888", "mem_info_vram_used=1073741824"];
    rig.drm(0, "0000:0c:00.0", "1002:73DF", "amdgpu", &memory).kfd(1, 0x0c00, 0x73df, 100_301, 12 << 30)
}
