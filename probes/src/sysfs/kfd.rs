//! AMD's compute driver: gfx targets, partitions, and the order in which ROCm numbers them.

use std::path::Path;

use super::names::product_name;
use super::{entries, file_name, node_trouble, read, read_number, required_entries, value_of};
use crate::record::{gfx_name, pci_address};
use crate::{AMD, Findings, Library, Machine, Outcome, Pool, Process, Record};

const ROOT: &str = "sys/class/kfd/kfd";
const AMD_ID: u32 = 0x1002;
/// Public and private frame buffers. The other banks are the host's, or on the chip.
const VRAM_HEAPS: [u64; 2] = [1, 2];

pub(crate) fn probe(machine: &Machine) -> Outcome {
    let nodes = required_entries(machine, &format!("{ROOT}/topology/nodes"))?;
    let trouble = node_trouble(machine, "kfd");
    let gpus = nodes.iter().filter_map(|node| read_node(machine, node));
    let gpus: Vec<Record> =
        (0..).zip(gpus).map(|(index, gpu)| Record { index, trouble: trouble.clone(), ..gpu }).collect();
    Ok(Findings::of(gpus.chunk_by(same_card).flat_map(card_with_partitions)))
}

/// `None` for a CPU, and for a GPU that is not given to this container, which ROCm skips too.
fn read_node(machine: &Machine, node: &Path) -> Option<Record> {
    let properties = read(node.join("properties"))?;
    let number = |key| property(&properties, key).and_then(|value| u32::try_from(value).ok());
    number("simd_count").filter(|&count| count > 0)?;
    let (location, product) = (number("location_id")?, number("device_id")?);
    // Old kernels have no domain.
    let address = pci_address(number("domain").unwrap_or(0), location >> 8, location >> 3 & 31, location & 7);
    Some(Record {
        product_id: Some(product),
        device_id: Some(address),
        uuid: property(&properties, "unique_id").filter(|&id| id != 0).map(|id| format!("GPU-{id:016x}")),
        memory: Pool::new(
            entries(&node.join("mem_banks")).iter().filter_map(|bank| vram_bytes(bank)).sum(),
            None,
        ),
        gfx_target: number("gfx_target_version").filter(|&version| version > 0).map(gfx_target),
        kernel_driver: Some("amdgpu".into()),
        processes: read(node.join("gpu_id")).and_then(|id| processes(machine, &id)),
        ..Record::new(Library::Kfd, 0, &product_name(machine, AMD_ID, product, None), AMD)
    })
}

fn property(properties: &str, key: &str) -> Option<u64> {
    value_of(properties, key, ' ')?.parse().ok()
}

fn vram_bytes(bank: &Path) -> Option<u64> {
    let properties = read(bank.join("properties"))?;
    property(&properties, "size_in_bytes")
        .filter(|_| property(&properties, "heap_type").is_some_and(|heap| VRAM_HEAPS.contains(&heap)))
}

fn gfx_target(version: u32) -> String {
    gfx_name(version / 10_000, version / 100 % 100, version % 100)
}

/// Partitions share their card's id, and differ only in the PCI function.
fn same_card(a: &Record, b: &Record) -> bool {
    a.uuid == b.uuid && a.pci_slot() == b.pci_slot()
}

fn card_with_partitions(nodes: &[Record]) -> Vec<Record> {
    let [first, _, ..] = nodes else { return nodes.to_vec() };
    let total = nodes.iter().filter_map(|node| node.memory).map(|pool| pool.total).sum();
    let card = Record { memory: Pool::new(total, None), processes: None, ..first.clone() };
    let partitions = nodes.iter().map(|node| Record {
        slice: true,
        uuid: None,
        device_id: first.device_id.clone(),
        ..node.clone()
    });
    [card].into_iter().chain(partitions).collect()
}

fn processes(machine: &Machine, gpu_id: &str) -> Option<Vec<Process>> {
    let holders = required_entries(machine, &format!("{ROOT}/proc")).ok()?.into_iter().filter_map(|holder| {
        let pid = file_name(&holder).parse().ok()?;
        let memory = read_number(holder.join(format!("vram_{gpu_id}"))).filter(|&bytes| bytes > 0)?;
        // The ids are the host's, so in a container they would name other processes.
        let name = read(machine.path(format!("proc/{pid}/comm"))).filter(|_| !machine.in_container());
        Some(Process { pid, name, memory: Some(memory) })
    });
    Some(holders.collect())
}
