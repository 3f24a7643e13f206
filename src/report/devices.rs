//! The output of `discover`.

use super::{MISSING, table};
use crate::discover::{Device, Discovery};
use crate::text::stored_name;

pub fn devices(discovery: &Discovery) -> String {
    let mut text = if discovery.devices.is_empty() {
        "No GPU found.\n".to_owned()
    } else {
        let header = ["GPU", "PCI address", "libraries", "compute", "free\nGiB", "total\nGiB"];
        table(&header, discovery.devices.iter().map(row), 3)
    };
    text.push('\n');
    for probe in &discovery.probes {
        let (name, status) = (probe.name.name(), stored_name(&probe.status));
        text += &format!("{name:<7} {status:<7} {:>5.0} ms  {}\n", probe.elapsed_ms, probe.detail);
    }
    text
}

fn row(device: &Device) -> Vec<String> {
    let gibibytes =
        |bytes: Option<u64>| bytes.map(|bytes| format!("{:.1}", bytes as f64 / f64::from(1 << 30)));
    let mut backends = device.backends.clone();
    backends.sort_by_key(|backend| (Some(backend.library) != device.preferred, !backend.library.computes()));
    let libraries: Vec<String> =
        backends.iter().map(|backend| format!("{} {}", backend.library, backend.index)).collect();
    let cells = [
        Some(format!("{}{}", device.name, if device.integrated { "\n(integrated)" } else { "" })),
        device.device_id.clone(),
        Some(libraries.join("\n")),
        device.compute_capability.clone(),
        gibibytes(device.free_memory),
        gibibytes(device.total_memory),
    ];
    cells.into_iter().map(|cell| cell.unwrap_or_else(|| MISSING.into())).collect()
}
