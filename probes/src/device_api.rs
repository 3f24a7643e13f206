//! The single-value calls that the CUDA driver API and HIP have in common.
//!
//! Free memory is not among them: it is told only inside a context, which takes about 550 MB of the
//! card. Nor is HIP's properties structure, whose layout changed between ROCm 5 and 6.

use std::ffi::{CStr, c_int, c_uint};

use crate::library::function;
use crate::record::parse_pci_address;
use crate::{Findings, Outcome, Pool, Record, Trouble, Unavailable};

pub(crate) type Status = c_int;
pub(crate) type Handle = c_int;
type TextGetter = unsafe extern "system" fn(*mut u8, c_int, Handle) -> Status;

/// The second is also what both say of a device list that names a card twice.
const NO_DEVICE: [Status; 2] = [100, 101];

pub(crate) struct Symbols {
    pub init: &'static str,
    pub count: &'static str,
    pub handle: &'static str,
    pub name: &'static str,
    pub pci_bus_id: &'static str,
    pub total_memory: &'static str,
    pub attribute: &'static str,
}

pub(crate) struct DeviceApi {
    init: unsafe extern "system" fn(c_uint) -> Status,
    count: unsafe extern "system" fn(*mut c_int) -> Status,
    handle: unsafe extern "system" fn(*mut Handle, c_int) -> Status,
    name: TextGetter,
    pci_bus_id: TextGetter,
    total_memory: unsafe extern "system" fn(*mut usize, Handle) -> Status,
    attribute: unsafe extern "system" fn(*mut c_int, c_int, Handle) -> Status,
}

impl DeviceApi {
    pub fn bind(library: &'static libloading::Library, symbols: &Symbols) -> Result<Self, Unavailable> {
        // SAFETY: each field's type is the signature in both cuda.h and hip_runtime_api.h.
        unsafe {
            Ok(Self {
                init: function(library, symbols.init)?,
                count: function(library, symbols.count)?,
                handle: function(library, symbols.handle)?,
                name: function(library, symbols.name)?,
                pci_bus_id: function(library, symbols.pci_bus_id)?,
                total_memory: function(library, symbols.total_memory)?,
                attribute: function(library, symbols.attribute)?,
            })
        }
    }

    /// Fills in a copy of `blank` for each device, and lets `complete` add what only its library knows.
    pub fn list(
        &self,
        blank: &Record,
        explain: impl Fn(Status) -> Unavailable,
        complete: impl Fn(Handle, Record) -> Record,
    ) -> Outcome {
        // SAFETY: the call takes flags, which must be zero.
        let count = match unsafe { (self.init)(0) } {
            // SAFETY: the call writes one int.
            0 => output(|count| unsafe { (self.count)(count) }),
            status => Err(status),
        };
        let count =
            count.or_else(|status| if NO_DEVICE.contains(&status) { Ok(0) } else { Err(explain(status)) })?;
        Ok(Findings::of((0..count).map(|index| {
            let blank = Record { index: index.unsigned_abs(), index_matches_backend: true, ..blank.clone() };
            // SAFETY: the call writes one handle.
            match output(|handle| unsafe { (self.handle)(handle, index) }) {
                Ok(device) => complete(device, self.read(device, blank)),
                Err(status) => Record { trouble: Some(Trouble::Failed(format!("error {status}"))), ..blank },
            }
        })))
    }

    fn read(&self, device: Handle, blank: Record) -> Record {
        // SAFETY: the call writes one size_t.
        let total_memory = output(|bytes| unsafe { (self.total_memory)(bytes, device) }).ok();
        Record {
            name: text(self.name, device).unwrap_or_default(),
            device_id: text(self.pci_bus_id, device).as_deref().and_then(parse_pci_address),
            memory: total_memory.and_then(|bytes| Pool::new(bytes as u64, None)),
            ..blank
        }
    }

    pub fn attribute(&self, which: c_int, device: Handle) -> Option<u32> {
        // SAFETY: the call writes one int.
        output(|value| unsafe { (self.attribute)(value, which, device) }).ok()?.try_into().ok()
    }
}

/// Runs a call that answers through a pointer.
pub(crate) fn output<T: Default>(call: impl FnOnce(*mut T) -> Status) -> Result<T, Status> {
    let mut value = T::default();
    match call(&raw mut value) {
        0 => Ok(value),
        status => Err(status),
    }
}

fn text(getter: TextGetter, device: Handle) -> Option<String> {
    let mut buffer = [0; 256];
    // SAFETY: the call writes at most the length given, which leaves the last byte zero.
    let status = unsafe { getter(buffer.as_mut_ptr(), 255, device) };
    let text = CStr::from_bytes_until_nul(&buffer).ok().filter(|_| status == 0)?;
    Some(text.to_string_lossy().trim().to_owned())
}
