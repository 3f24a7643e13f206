//! Turns each library's records into one device for each physical card.
//!
//! Indexes are never compared: every library numbers the cards in its own way.

use std::cmp::Reverse;

use gpubench_probes::{Library, Record};

use super::Device;

type Card = Vec<Record>;

/// The strongest evidence first, so that a guess never takes a card that a proof would claim.
const EVIDENCE: [fn(&Record, &Record) -> bool; 3] = [same_uuid, same_address, look_alike];

/// Discrete cards come first, then the most free memory.
pub fn merge(mut records: Vec<Record>) -> Vec<Device> {
    records.sort_by_key(|record| (record.library, record.index));
    let mut cards: Vec<Card> = records.into_iter().map(|record| vec![record]).collect();
    for evidence in EVIDENCE {
        cards = join(cards, evidence);
    }
    let mut devices: Vec<Device> = cards.iter().map(|card| Device::from_records(card)).collect();
    devices.sort_by_key(|device| (device.integrated, Reverse(device.free_memory)));
    devices
}

fn join(cards: Vec<Card>, evidence: fn(&Record, &Record) -> bool) -> Vec<Card> {
    let mut joined: Vec<Card> = Vec::new();
    for card in cards {
        let is_same = |known: &Card| any_pair(known, &card, evidence) && !any_pair(known, &card, distinct);
        match joined.iter_mut().find(|known| is_same(known)) {
            Some(known) => {
                known.extend(card);
                known.sort_by_key(|record| (record.library, record.index));
            }
            None => joined.push(card),
        }
    }
    joined
}

fn any_pair(left: &Card, right: &Card, test: fn(&Record, &Record) -> bool) -> bool {
    left.iter().any(|a| right.iter().any(|b| test(a, b)))
}

/// Proof that two records are different devices, which outweighs any likeness.
fn distinct(a: &Record, b: &Record) -> bool {
    let addresses_differ = a.device_id.is_some() && b.device_id.is_some() && !same_address(a, b);
    let proven = match (a.library, b.library) {
        // Vulkan lists a card once for each of its drivers, and each driver makes up its own UUID.
        (Library::Vulkan, Library::Vulkan) => !same_address(a, b),
        (Library::Vulkan, _) | (_, Library::Vulkan) => false,
        // MIG slices share their parent's address.
        (one, other) => one == other || uuids_differ(a, b),
    };
    addresses_differ || proven
}

fn same_uuid(a: &Record, b: &Record) -> bool {
    fn bare(record: &Record) -> Option<&str> {
        record.uuid.as_deref().map(|uuid| uuid.trim_start_matches("GPU-").trim_start_matches("MIG-"))
    }
    bare(a).zip(bare(b)).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
}

fn uuids_differ(a: &Record, b: &Record) -> bool {
    a.uuid.is_some() && b.uuid.is_some() && !same_uuid(a, b)
}

fn same_address(a: &Record, b: &Record) -> bool {
    a.device_id.is_some() && a.device_id == b.device_id
}

/// For drivers that give no address or UUID: the same name, and memory within 5% or 512 MiB.
fn look_alike(a: &Record, b: &Record) -> bool {
    let sizes = a.total_memory.zip(b.total_memory);
    let similar_size = sizes.is_some_and(|(a, b)| a.abs_diff(b) <= (a.max(b) / 20).max(512 << 20));
    similar_size && plain_name(&a.name) == plain_name(&b.name) && !uuids_differ(a, b)
}

/// Without case, punctuation and text in brackets, where drivers put their own name.
fn plain_name(name: &str) -> String {
    let outside_brackets = name.split(['(', ')']).step_by(2).flat_map(str::chars);
    outside_brackets.filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
