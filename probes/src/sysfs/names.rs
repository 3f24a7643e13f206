//! Product names for cards that no library names.

use super::{parse_hex, read};
use crate::record::vendor_name;
use crate::{AMD, Machine};

/// Lines of `vendor:product name`, from the PCI ID Repository.
const PRODUCTS: &str = include_str!(concat!(env!("OUT_DIR"), "/products.txt"));
const AMD_LISTS: [&str; 2] = ["opt/amdgpu/share/libdrm/amdgpu.ids", "usr/share/libdrm/amdgpu.ids"];

pub(super) fn product_name(machine: &Machine, vendor_id: u32, product: u32, revision: Option<u32>) -> String {
    let vendor = vendor_name(vendor_id);
    if let Some(name) =
        revision.filter(|_| vendor == AMD).and_then(|revision| amd_name(machine, product, revision))
    {
        return name;
    }
    let key = format!("{vendor_id:04x}:{product:04x}");
    let Some(listed) = PRODUCTS.lines().find_map(|line| line.strip_prefix(&key)) else {
        return format!("{vendor} GPU {key}");
    };
    // The list has "Chip [Product]". Libraries give the product, so it goes first.
    match listed.trim().strip_suffix(']').and_then(|name| name.split_once(" [")) {
        Some((chip, product)) => format!("{vendor} {} ({chip})", product.trim_start_matches("AMD ")),
        None => format!("{vendor}{listed}"),
    }
}

/// AMD sells several products under one PCI id. libdrm's list tells them apart by revision.
fn amd_name(machine: &Machine, product: u32, revision: u32) -> Option<String> {
    // The list is a dictionary and no fact about the machine, so this machine's serves a recorded one.
    let roots = [machine, &Machine::default()];
    let lists = roots.into_iter().flat_map(|root| AMD_LISTS.map(|list| root.path(list))).filter_map(read);
    lists.into_iter().find_map(|list| {
        list.lines().find_map(|line| match line.splitn(3, ',').collect::<Vec<_>>()[..] {
            [id, listed_revision, name]
                if [id, listed_revision].map(parse_hex) == [product, revision].map(Some) =>
            {
                Some(name.trim().to_owned())
            }
            _ => None,
        })
    })
}
