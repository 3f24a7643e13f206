//! Boils the PCI ID Repository down to one text of GPU makers' products. The whole crate's tables
//! would have to be relocated at each start, and every probe is a start.

use std::fmt::Write;
use std::path::PathBuf;

const GPU_MAKERS: [u16; 3] = [0x1002, 0x10de, 0x8086];

fn main() {
    let mut table = String::new();
    for vendor in pci_ids::Vendors::iter().filter(|vendor| GPU_MAKERS.contains(&vendor.id())) {
        for device in vendor.devices() {
            writeln!(table, "{:04x}:{:04x} {}", vendor.id(), device.id(), device.name())
                .expect("a string grows");
        }
    }
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    std::fs::write(out.join("products.txt"), table).expect("cargo's folder is writable");
    println!("cargo::rerun-if-changed=build.rs");
}
