//! NVIDIA's management library: every card, whatever CUDA may see, with its free memory.

use std::path::PathBuf;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use crate::record::{NVIDIA, parse_pci_address};
use crate::{Findings, Library, Outcome, Record, Unavailable, library};

pub(crate) fn probe(lib_dirs: &[PathBuf]) -> Outcome {
    let driver = library::open("libnvidia-ml.so.1", lib_dirs)?;
    let nvml = Nvml::builder().lib_path(driver.path.as_os_str()).init().map_err(explain)?;
    let count = nvml.device_count().map_err(explain)?;
    Ok(Findings::from_devices(
        (0..count).map(|index| read_device(&nvml, index).map_err(|error| format!("device {index}: {error}"))),
    ))
}

fn read_device(nvml: &Nvml, index: u32) -> Result<Record, NvmlError> {
    let device = nvml.device_by_index(index)?;
    let memory = device.memory_info().ok();
    let capability = device.cuda_compute_capability().ok();
    Ok(Record {
        device_id: device.pci_info().ok().and_then(|pci| parse_pci_address(&pci.bus_id)),
        uuid: device.uuid().ok(),
        total_memory: memory.as_ref().map(|memory| memory.total),
        free_memory: memory.as_ref().map(|memory| memory.free),
        compute_capability: capability.map(|version| format!("{}.{}", version.major, version.minor)),
        driver_version: nvml.sys_driver_version().ok(),
        ..Record::new(Library::Nvml, index, device.name()?, NVIDIA)
    })
}

fn explain(error: NvmlError) -> Unavailable {
    match error {
        NvmlError::DriverNotLoaded => Unavailable::Absent("the NVIDIA kernel driver is not loaded".into()),
        NvmlError::LibRmVersionMismatch => Unavailable::Failed(
            "the library and the kernel driver differ in version; reboot to finish the driver update".into(),
        ),
        other => Unavailable::Failed(other.to_string()),
    }
}
