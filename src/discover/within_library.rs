//! The first step of merging: several sources' records of one library. The rules are Ollama's.

use gpubench_probes::{Library, Pool, Probe, Record};

/// Merges `later` into `base`. Returns the records that have no place in the backend's numbering,
/// which Ollama would drop.
pub fn merge_library(base: &mut Vec<Record>, later: Vec<Record>) -> Vec<Record> {
    let mut unplaced = Vec::new();
    for record in later {
        let is_taken = |known: &Record| known.library == record.library && known.index == record.index;
        if let Some(known) = base.iter_mut().find(|known| same_device(known, &record)) {
            fill_blanks(known, record);
        } else if record.index_matches_backend && !base.iter().any(is_taken) {
            base.push(record);
        } else {
            unplaced.push(record);
        }
    }
    unplaced
}

fn same_device(a: &Record, b: &Record) -> bool {
    // Slices share an address, and one source never lists a slice twice.
    let same_source = a.sources.iter().any(|source| b.sources.contains(source));
    let same_place = match (&a.device_id, &b.device_id) {
        (Some(a), Some(b)) => a.eq_ignore_ascii_case(b),
        _ => a.index_matches_backend && b.index_matches_backend && a.index == b.index,
    };
    a.library == b.library && same_place && !same_source
}

fn fill_blanks(base: &mut Record, later: Record) {
    fn fill<T>(blank: &mut Option<T>, value: Option<T>) {
        *blank = blank.take().or(value);
    }
    for (blank, text) in [(&mut base.name, later.name), (&mut base.vendor, later.vendor)] {
        if blank.is_empty() {
            *blank = text;
        }
    }
    base.memory = match (base.memory, later.memory) {
        (Some(pool), Some(other)) => Pool::new(pool.total, pool.free.or(other.free)),
        (pool, other) => pool.or(other),
    };
    fill(&mut base.product_id, later.product_id);
    fill(&mut base.device_id, later.device_id);
    fill(&mut base.uuid, later.uuid);
    fill(&mut base.luid, later.luid);
    fill(&mut base.memory_bandwidth, later.memory_bandwidth);
    fill(&mut base.compute_capability, later.compute_capability);
    fill(&mut base.gfx_target, later.gfx_target);
    fill(&mut base.driver_version, later.driver_version);
    fill(&mut base.cuda_version, later.cuda_version);
    base.sources.extend(later.sources);
    base.slice |= later.slice;
    base.index_matches_backend |= later.index_matches_backend;
    if later.integrated_known {
        (base.integrated, base.integrated_known) = (later.integrated, true);
    } else if !base.integrated_known {
        base.integrated |= later.integrated;
    }
}

/// The engine's records are the base, since its numbering is the one that people pass to it.
pub(super) fn merge_sources(mut records: Vec<Record>, kfd_order_is_rocm_order: bool) -> Vec<Record> {
    let kfd: Vec<Record> = records.iter().filter(|record| record.library == Library::Kfd).cloned().collect();
    let partitions = || kfd.iter().filter(|record| record.slice);
    for record in records.iter_mut().filter(|record| record.library == Library::Rocm) {
        // HIP lists a partition as if it were a card, under some PCI function of its real card.
        if let Some(partition) = partitions().find(|partition| partition.pci_slot() == record.pci_slot()) {
            (record.slice, record.device_id) = (true, partition.device_id.clone());
        }
    }

    let (runtimes, inventories): (Vec<_>, Vec<_>) =
        records.into_iter().partition(|record| record.library.computes());
    let (mut merged, native): (Vec<_>, Vec<_>) =
        runtimes.into_iter().partition(|record| record.sources == [Probe::Ggml]);
    let unplaced = merge_library(&mut merged, native);

    let nodes = kfd
        .iter()
        .filter(|node| node.slice || !partitions().any(|partition| partition.device_id == node.device_id));
    let as_rocm = |node: &Record| Record {
        library: Library::Rocm,
        index_matches_backend: kfd_order_is_rocm_order,
        ..node.clone()
    };
    // KFD completes what a runtime saw. Alone, it does not show that ROCm reaches a card.
    let seen_by_runtimes = merged.len();
    merge_library(&mut merged, nodes.map(as_rocm).collect());
    merged.truncate(seen_by_runtimes);

    [merged, unplaced, inventories].concat()
}
