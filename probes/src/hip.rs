//! HIP: the cards that a ROCm engine can use, in its order.

use std::ffi::c_int;

use crate::device_api::{DeviceApi, Symbols};
use crate::library::{Names, first_working};
use crate::{AMD, Library, Machine, Outcome, Record, Unavailable};

const NAMES: Names = Names {
    linux: &["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"],
    windows: &["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"],
    macos: &[],
};

const SYMBOLS: Symbols = Symbols {
    init: "hipInit",
    count: "hipGetDeviceCount",
    handle: "hipDeviceGet",
    name: "hipDeviceGetName",
    pci_bus_id: "hipDeviceGetPCIBusId",
    total_memory: "hipDeviceTotalMem",
    attribute: "hipDeviceGetAttribute",
};

const INTEGRATED: c_int = 16;

pub(crate) fn probe(machine: &Machine) -> Outcome {
    first_working(machine, &NAMES, &machine.rocm_dirs(), |library, _| {
        let api = DeviceApi::bind(library, &SYMBOLS)?;
        let explain = |status| Unavailable::failed(format!("hipInit gave error {status}"));
        api.list(&Record::new(Library::Rocm, 0, "", AMD), explain, |device, record| {
            // HIP calls some APUs discrete, so only a yes is believed.
            let integrated = api.attribute(INTEGRATED, device).is_some_and(|flag| flag != 0);
            Record { integrated, integrated_known: integrated, ..record }
        })
    })
}
