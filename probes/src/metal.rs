//! Metal: the GPUs of a Mac.

use crate::{Machine, Outcome, Unavailable};

pub(crate) fn probe(machine: &Machine) -> Outcome {
    match machine.sysroot {
        Some(_) => Err(Unavailable::Absent("a recorded tree holds nothing of Metal".into())),
        None => list_devices(),
    }
}

#[cfg(not(target_os = "macos"))]
fn list_devices() -> Outcome {
    Err(Unavailable::Absent("Metal is only on macOS".into()))
}

#[cfg(target_os = "macos")]
fn list_devices() -> Outcome {
    use objc2_metal::{MTLCopyAllDevices, MTLDevice};

    use crate::record::vendor_in;
    use crate::{Findings, Library, Pool, Record};

    let devices = MTLCopyAllDevices();
    Ok(Findings::of((0..devices.count()).map(|index| {
        let device = devices.objectAtIndex(index);
        let name = device.name().to_string();
        Record {
            index_matches_backend: devices.count() == 1,
            integrated: device.hasUnifiedMemory(),
            integrated_known: true,
            // Metal tells only what this process has allocated, so free memory is unknown.
            memory: Pool::new(device.recommendedMaxWorkingSetSize(), None),
            ..Record::new(Library::Metal, index as u32, &name, vendor_in(&name))
        }
    })))
}
