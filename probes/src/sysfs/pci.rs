//! The PCI bus: every card that is plugged in, with a driver or without.

use std::path::Path;

use super::names::product_name;
use super::{parse_hex, read, read_number, required_entries, value_of};
use crate::record::{parse_pci_address, vendor_name};
use crate::{AMD, Findings, INTEL, Library, Machine, NVIDIA, Outcome, Pcie, Record};

const DISPLAY_CONTROLLER: u32 = 0x03;
/// AMD's Instinct cards; from other vendors, these are not GPUs.
const ACCELERATOR: u32 = 0x12;
const INTEL_INTEGRATED_ADDRESS: &str = "0000:00:02.0";
/// GT/s, as the kernel writes each generation's speed.
const GENERATIONS: [f32; 6] = [2.5, 5.0, 8.0, 16.0, 32.0, 64.0];

pub(crate) fn probe(machine: &Machine) -> Outcome {
    let devices = required_entries(machine, "sys/bus/pci/devices")?;
    let cards = devices.iter().filter_map(|device| read_card(machine, Library::Pci, device));
    Ok(Findings::of((0..).zip(cards).map(|(index, card)| Record { index, ..card })))
}

/// `None` unless the device is a GPU that can run models: a server's management console is not.
pub(super) fn read_card(machine: &Machine, library: Library, device: &Path) -> Option<Record> {
    let uevent = read(device.join("uevent"))?;
    let field = |key| value_of(&uevent, key, '=');
    let (vendor_id, product) = field("PCI_ID")?.split_once(':')?;
    let (vendor_id, product) = (parse_hex(vendor_id)?, parse_hex(product)?);
    let vendor = vendor_name(vendor_id);
    match (parse_hex(field("PCI_CLASS")?)? >> 16, vendor.as_str()) {
        (DISPLAY_CONTROLLER, NVIDIA | AMD | INTEL) | (ACCELERATOR, AMD) => {}
        _ => return None,
    }
    let address = parse_pci_address(field("PCI_SLOT_NAME")?)?;
    let revision = read(device.join("revision")).as_deref().and_then(parse_hex);
    Some(Record {
        product_id: Some(product),
        integrated: vendor == INTEL && address == INTEL_INTEGRATED_ADDRESS,
        device_id: Some(address),
        pcie: outer_link(device, vendor_id),
        kernel_driver: field("DRIVER").map(str::to_owned),
        ..Record::new(library, 0, &product_name(machine, vendor_id, product, revision), &vendor)
    })
}

/// Intel's cards and AMD's newer ones sit behind a switch of their own, whose inner link says
/// nothing of the slot: an Arc always reports 2.5 GT/s x1.
fn outer_link(device: &Path, vendor_id: u32) -> Option<Pcie> {
    let switch = device.join("../..");
    let has_switch = read(switch.join("vendor")).as_deref().and_then(parse_hex) == Some(vendor_id);
    match (vendor_name(vendor_id).as_str(), has_switch) {
        (INTEL | AMD, true) => link(&switch),
        (INTEL, false) => None,
        _ => link(device),
    }
}

fn link(port: &Path) -> Option<Pcie> {
    let state = |which: &str| {
        let speed: f32 = read(port.join(format!("{which}_link_speed")))?.split(' ').next()?.parse().ok()?;
        let (generation, _) = (1..).zip(GENERATIONS).find(|&(_, known)| known == speed)?;
        Some((generation, read_number(port.join(format!("{which}_link_width")))?.try_into().ok()?))
    };
    Pcie::new(state("current"), state("max"))
}
