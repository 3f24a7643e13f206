//! The CUDA driver API: the cards that a CUDA engine can use, in its order.

use std::ffi::{c_int, c_uint};

use crate::device_api::{DeviceApi, Handle, Status, Symbols, output};
use crate::library::{Names, first_working, function};
use crate::record::{bandwidth, cuda_version_text, uuid_text};
use crate::{Fault, Library, Machine, NVIDIA, Outcome, Record, Unavailable};

const NAMES: Names = Names { linux: &["libcuda.so.1"], windows: &["nvcuda.dll"], macos: &[] };

const SYMBOLS: Symbols = Symbols {
    init: "cuInit",
    count: "cuDeviceGetCount",
    handle: "cuDeviceGet",
    name: "cuDeviceGetName",
    pci_bus_id: "cuDeviceGetPCIBusId",
    total_memory: "cuDeviceTotalMem_v2",
    attribute: "cuDeviceGetAttribute",
};

const INTEGRATED: c_int = 18;
const MEMORY_CLOCK_KHZ: c_int = 36;
const MEMORY_BUS_BITS: c_int = 37;
const CAPABILITY_MAJOR: c_int = 75;
const CAPABILITY_MINOR: c_int = 76;

type GetVersion = unsafe extern "system" fn(*mut c_int) -> Status;
type GetUuid = unsafe extern "system" fn(*mut [u8; 16], Handle) -> Status;
type GetLuid = unsafe extern "system" fn(*mut [u8; 8], *mut c_uint, Handle) -> Status;

pub(crate) fn probe(machine: &Machine) -> Outcome {
    first_working(machine, &NAMES, &[], |library, _| list_devices(library))
}

fn list_devices(library: &'static libloading::Library) -> Outcome {
    let api = DeviceApi::bind(library, &SYMBOLS)?;
    // SAFETY: the types are the signatures in cuda.h.
    let (get_version, get_uuid, get_luid) = unsafe {
        (
            function::<GetVersion>(library, "cuDriverGetVersion").ok(),
            // Only v2, from CUDA 11.4, tells a MIG slice from its parent.
            function::<GetUuid>(library, "cuDeviceGetUuid_v2")
                .or_else(|_| function(library, "cuDeviceGetUuid"))
                .ok(),
            function::<GetLuid>(library, "cuDeviceGetLuid").ok(),
        )
    };
    // SAFETY: the call writes one int.
    let version = get_version.and_then(|get| output(|version| unsafe { get(version) }).ok());
    let blank = Record {
        cuda_version: version.and_then(cuda_version_text),
        ..Record::new(Library::Cuda, 0, "", NVIDIA)
    };

    api.list(&blank, explain, |device, record| {
        // SAFETY: the call writes 16 bytes.
        let uuid = get_uuid.and_then(|get| output(|uuid| unsafe { get(uuid, device) }).ok());
        // SAFETY: the call writes 8 bytes and one int.
        let luid = get_luid.and_then(|get| output(|luid| unsafe { get(luid, &mut 0, device) }).ok());
        let pair = |first, second| api.attribute(first, device).zip(api.attribute(second, device));
        let integrated = api.attribute(INTEGRATED, device);
        let slice = record.name.contains(" MIG ");
        // The clock and bus are the whole card's, and on a unified chip they are not the host memory's.
        let clock_and_bus =
            pair(MEMORY_CLOCK_KHZ, MEMORY_BUS_BITS).filter(|_| !slice && integrated == Some(0));
        Record {
            uuid: uuid
                .and_then(uuid_text)
                .map(|uuid| format!("{}-{uuid}", if slice { "MIG" } else { "GPU" })),
            luid: luid.filter(|luid| *luid != [0; 8]),
            slice,
            integrated: integrated.is_some_and(|flag| flag != 0),
            integrated_known: integrated.is_some(),
            memory_bandwidth: clock_and_bus.and_then(|(khz, bits)| bandwidth(u64::from(khz) * 1000, bits)),
            compute_capability: pair(CAPABILITY_MAJOR, CAPABILITY_MINOR)
                .map(|(major, minor)| format!("{major}.{minor}")),
            ..record
        }
    })
}

fn explain(status: Status) -> Unavailable {
    let (meaning, fault) = match status {
        34 => (" (stub library)", Some(Fault::StubLibrary)),
        803 | 804 => (" (driver mismatch)", Some(Fault::VersionMismatch)),
        999 => (" (unknown)", Some(Fault::UnknownInitError)),
        _ => ("", None),
    };
    Unavailable::Failed(format!("cuInit gave error {status}{meaning}"), fault)
}
