//! The CUDA driver API: the cards that a CUDA engine can use, in its order.
//!
//! Free memory is left to NVML, because CUDA tells it only inside a context, and a context takes
//! about 550 MB of the card.

use std::ffi::{CStr, c_int, c_uint};
use std::path::PathBuf;

use crate::record::{NVIDIA, parse_pci_address, uuid_text};
use crate::{Findings, Library, Outcome, Record, Unavailable, library};

type Status = c_int;
type Handle = c_int;
type TextGetter = unsafe extern "system" fn(*mut u8, c_int, Handle) -> Status;

const STUB_LIBRARY: Status = 34;
const NO_DEVICE: Status = 100;
const DRIVER_MISMATCH: Status = 803;

const INTEGRATED: c_int = 18;
const CAPABILITY_MAJOR: c_int = 75;
const CAPABILITY_MINOR: c_int = 76;

struct Api {
    init: unsafe extern "system" fn(c_uint) -> Status,
    count: unsafe extern "system" fn(*mut c_int) -> Status,
    handle: unsafe extern "system" fn(*mut Handle, c_int) -> Status,
    name: TextGetter,
    pci_bus_id: TextGetter,
    uuid: unsafe extern "system" fn(*mut [u8; 16], Handle) -> Status,
    total_memory: unsafe extern "system" fn(*mut usize, Handle) -> Status,
    attribute: unsafe extern "system" fn(*mut c_int, c_int, Handle) -> Status,
}

pub(crate) fn probe(lib_dirs: &[PathBuf]) -> Outcome {
    let driver = library::open("libcuda.so.1", lib_dirs)?;
    // The driver starts threads that would outlive its code if it were unloaded.
    let library = Box::leak(Box::new(driver.library));
    let api = Api::bind(library).map_err(|error| Unavailable::Failed(error.to_string()))?;
    // SAFETY: cuInit takes flags, which must be zero.
    match unsafe { (api.init)(0) } {
        0 => {}
        NO_DEVICE => return Ok(no_device()),
        status => return Err(explain("cuInit", status)),
    }
    // SAFETY: the call writes one int.
    let count = output(|count| unsafe { (api.count)(count) })
        .map_err(|status| explain("cuDeviceGetCount", status))?;
    Ok(Findings::from_devices((0..count).map(|index| {
        api.read_device(index).map_err(|status| format!("device {index}: CUDA error {status}"))
    })))
}

impl Api {
    fn bind(library: &'static libloading::Library) -> Result<Self, libloading::Error> {
        // SAFETY: each field's type is the signature in cuda.h, and the library is never unloaded.
        unsafe {
            Ok(Self {
                init: *library.get(b"cuInit")?,
                count: *library.get(b"cuDeviceGetCount")?,
                handle: *library.get(b"cuDeviceGet")?,
                name: *library.get(b"cuDeviceGetName")?,
                pci_bus_id: *library.get(b"cuDeviceGetPCIBusId")?,
                // Only v2, from CUDA 11.4, tells a MIG slice from its parent.
                uuid: *library.get(b"cuDeviceGetUuid_v2").or_else(|_| library.get(b"cuDeviceGetUuid"))?,
                total_memory: *library.get(b"cuDeviceTotalMem_v2")?,
                attribute: *library.get(b"cuDeviceGetAttribute")?,
            })
        }
    }

    fn read_device(&self, index: c_int) -> Result<Record, Status> {
        // SAFETY: the call writes one handle.
        let device = output(|handle| unsafe { (self.handle)(handle, index) })?;
        // SAFETY: the call writes one int.
        let attribute = |which| output(|value| unsafe { (self.attribute)(value, which, device) }).ok();
        // SAFETY: the call writes 16 bytes.
        let uuid = output(|uuid| unsafe { (self.uuid)(uuid, device) }).ok();
        // SAFETY: the call writes one size_t.
        let total_memory = output(|bytes| unsafe { (self.total_memory)(bytes, device) }).ok();
        let name = text(self.name, device)?;
        let uuid_prefix = if name.contains(" MIG ") { "MIG" } else { "GPU" };
        let capability = attribute(CAPABILITY_MAJOR).zip(attribute(CAPABILITY_MINOR));
        Ok(Record {
            device_id: text(self.pci_bus_id, device).ok().as_deref().and_then(parse_pci_address),
            uuid: uuid.and_then(uuid_text).map(|uuid| format!("{uuid_prefix}-{uuid}")),
            integrated: attribute(INTEGRATED).map(|flag| flag != 0),
            total_memory: total_memory.map(|bytes| bytes as u64),
            compute_capability: capability.map(|(major, minor)| format!("{major}.{minor}")),
            ..Record::new(Library::Cuda, index.unsigned_abs(), name, NVIDIA)
        })
    }
}

/// Runs a call that answers through a pointer.
fn output<T: Default>(call: impl FnOnce(*mut T) -> Status) -> Result<T, Status> {
    let mut value = T::default();
    match call(&raw mut value) {
        0 => Ok(value),
        status => Err(status),
    }
}

fn text(getter: TextGetter, device: Handle) -> Result<String, Status> {
    let mut buffer = [0; 256];
    // SAFETY: the call writes at most the length given, which leaves the last byte zero.
    match unsafe { getter(buffer.as_mut_ptr(), 255, device) } {
        0 => Ok(CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy().into_owned()),
        status => Err(status),
    }
}

fn no_device() -> Findings {
    let filter = std::env::var("CUDA_VISIBLE_DEVICES").ok();
    Findings {
        records: Vec::new(),
        remarks: filter
            .map(|value| format!("CUDA_VISIBLE_DEVICES is set to {value:?}"))
            .into_iter()
            .collect(),
    }
}

fn explain(call: &str, status: Status) -> Unavailable {
    let meaning = match status {
        STUB_LIBRARY => ": this libcuda is the toolkit's stub; take its folder off the library path",
        DRIVER_MISMATCH => {
            ": libcuda and the kernel driver differ in version; reboot to finish the driver update"
        }
        _ => "",
    };
    Unavailable::Failed(format!("{call} gave error {status}{meaning}"))
}
