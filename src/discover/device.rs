//! One physical GPU.

use gpubench_probes::{Library, Record};
use serde::{Deserialize, Serialize};

/// A field that no library reported is `null`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub vendor: String,
    pub device_id: Option<String>,
    pub uuid: Option<String>,
    pub integrated: bool,
    pub total_memory: Option<u64>,
    pub free_memory: Option<u64>,
    pub compute_capability: Option<String>,
    pub driver_version: Option<String>,
    /// The library to run models with.
    pub preferred: Option<Library>,
    pub backends: Vec<Backend>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backend {
    pub library: Library,
    pub index: u32,
}

impl Device {
    /// `records` describe one card, the most trusted first.
    pub(super) fn from_records(records: &[Record]) -> Self {
        fn first<T>(records: &[Record], field: impl Fn(&Record) -> Option<T>) -> Option<T> {
            records.iter().find_map(field)
        }
        // Libraries count memory differently, so free and total must come from the same one.
        let memory = records.iter().find(|record| record.total_memory.is_some());
        Self {
            name: records[0].name.clone(),
            vendor: records[0].vendor.clone(),
            device_id: first(records, |record| record.device_id.clone()),
            uuid: first(records, |record| record.uuid.clone()),
            integrated: first(records, |record| record.integrated).unwrap_or(false),
            total_memory: memory.and_then(|record| record.total_memory),
            free_memory: memory.and_then(|record| record.free_memory),
            compute_capability: first(records, |record| record.compute_capability.clone()),
            driver_version: first(records, |record| record.driver_version.clone()),
            preferred: records.iter().map(|record| record.library).find(|library| library.computes()),
            backends: records
                .iter()
                .map(|record| Backend { library: record.library, index: record.index })
                .collect(),
        }
    }
}
