//! One device as one library sees it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// In order of trust: when libraries disagree about a card, the earlier one is believed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Library {
    #[serde(rename = "NVML")]
    Nvml,
    #[serde(rename = "CUDA")]
    Cuda,
    Vulkan,
}

impl Library {
    /// NVML only watches a card; a model cannot run on it.
    pub fn computes(self) -> bool {
        self != Self::Nvml
    }
}

impl fmt::Display for Library {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub library: Library,
    /// The library's own numbering, which means nothing to another library.
    pub index: u32,
    pub name: String,
    pub vendor: String,
    /// PCI address, as `0000:01:00.0`.
    pub device_id: Option<String>,
    pub uuid: Option<String>,
    pub integrated: Option<bool>,
    pub total_memory: Option<u64>,
    pub free_memory: Option<u64>,
    pub compute_capability: Option<String>,
    pub driver_version: Option<String>,
}

impl Record {
    pub fn new(library: Library, index: u32, name: String, vendor: &str) -> Self {
        Self {
            library,
            index,
            name,
            vendor: vendor.to_owned(),
            device_id: None,
            uuid: None,
            integrated: None,
            total_memory: None,
            free_memory: None,
            compute_capability: None,
            driver_version: None,
        }
    }
}

pub(crate) const NVIDIA: &str = "NVIDIA";

pub(crate) fn pci_address(domain: u32, bus: u32, device: u32, function: u32) -> String {
    format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}")
}

/// NVML pads the domain to eight digits and CUDA to four, both in upper case.
pub(crate) fn parse_pci_address(text: &str) -> Option<String> {
    let parts = text.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok());
    match parts.collect::<Option<Vec<u32>>>()?[..] {
        [domain, bus, device, function] => Some(pci_address(domain, bus, device, function)),
        _ => None,
    }
}

/// Drivers without a UUID leave the field zeroed.
pub(crate) fn uuid_text(bytes: [u8; 16]) -> Option<String> {
    let uuid = uuid::Uuid::from_bytes(bytes);
    (!uuid.is_nil()).then(|| uuid.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_becomes_one() {
        for (given, expected) in [
            ("00000000:00:06.0", Some("0000:00:06.0")),
            ("0000:C1:00.0", Some("0000:c1:00.0")),
            ("0000000F:01:00.0", Some("000f:01:00.0")),
            ("00010000:01:00.0", Some("10000:01:00.0")),
            ("01:00.0", None),
            ("", None),
        ] {
            assert_eq!(parse_pci_address(given).as_deref(), expected, "{given}");
        }
    }
}
