//! The second step of merging: every library's records, into one card for each physical card.
//!
//! Indexes are never compared, since every library numbers the cards in its own way.

use gpubench_probes::{Library, NVIDIA, Record};

use super::Card;

type Test = fn(&Record, &Record) -> bool;

/// The strongest first, so that a guess never takes a card that a proof would claim.
const SIGNS: [Test; 5] = [same_uuid, same_address, same_luid, look_alike, same_product];

pub fn merge(mut records: Vec<Record>) -> Vec<Card> {
    records.sort_by_key(Card::trust);
    let cards = records.into_iter().map(Card::new).collect();
    join_by_elimination(SIGNS.into_iter().fold(cards, join))
}

fn join(cards: Vec<Card>, sign: Test) -> Vec<Card> {
    let mut joined: Vec<Card> = Vec::new();
    for card in cards {
        match joined
            .iter_mut()
            .find(|known| any_pair(known, &card, sign) && !any_pair(known, &card, distinct))
        {
            Some(known) => known.absorb(card),
            None => joined.push(card),
        }
    }
    joined
}

/// Places records that have nothing to compare, such as a lost card that NVML cannot even name. That
/// is safe when the cards that they could be are exactly as many as they are.
fn join_by_elimination(cards: Vec<Card>) -> Vec<Card> {
    let (mut placed, mut strays): (Vec<Card>, Vec<Card>) =
        cards.into_iter().partition(|card| card.address().is_some());
    placed.sort_by(|a, b| a.address().cmp(&b.address()));
    let mut alone = Vec::new();
    while !strays.is_empty() {
        let homes: Vec<usize> =
            (0..placed.len()).filter(|&home| could_be(&strays[0], &placed[home])).collect();
        let library = strays[0].records()[0].library;
        let rivals = |home: usize| {
            strays.iter().filter(|stray| stray.has(library) && could_be(stray, &placed[home])).count()
        };
        match homes.first().filter(|&&home| rivals(home) == homes.len()) {
            Some(&home) => placed[home].absorb(strays.remove(0)),
            None => alone.push(strays.remove(0)),
        }
    }
    placed.into_iter().chain(alone).collect()
}

fn could_be(stray: &Card, home: &Card) -> bool {
    // A name from sysfs is a catalogue's, and need not resemble a library's.
    let names_say_nothing =
        stray.name().is_none() || home.records().iter().all(|record| record.library.is_sysfs());
    stray.vendor() == home.vendor() && names_say_nothing && !any_pair(stray, home, distinct)
}

fn any_pair(left: &Card, right: &Card, test: Test) -> bool {
    left.records().iter().any(|a| right.records().iter().any(|b| test(a, b)))
}

/// Proof that two records are different devices, which outweighs any likeness.
fn distinct(a: &Record, b: &Record) -> bool {
    if differ(&a.device_id, &b.device_id) || differ(&a.luid, &b.luid) {
        return true;
    }
    let same_list = a.library == b.library && a.sources.iter().any(|source| b.sources.contains(source));
    if same_list {
        // Vulkan lists a card once for each of its drivers. Any other repeat is another device, even
        // with the same UUID, which MoltenVK gives to both GPUs of a dual card.
        let is_other_driver = same_address(a, b) || same_luid(a, b) || a.translated != b.translated;
        return a.library != Library::Vulkan || !is_other_driver;
    }
    if same_uuid(a, b) {
        return false;
    }
    // NVIDIA's libraries agree on a UUID, unless Vulkan runs on Mesa. Other makers' drivers do not.
    let uuids_compare = a.vendor == NVIDIA || a.library == b.library;
    let on_mesa = same_address(a, b) && [a, b].iter().any(|record| record.library == Library::Vulkan);
    a.slice != b.slice
        || uuids_compare && !on_mesa && differ(&a.uuid, &b.uuid)
        || !same_address(a, b) && differ(&a.product_id, &b.product_id)
}

fn differ<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
    a.is_some() && b.is_some() && a != b
}

fn same<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
    a.is_some() && a == b
}

fn same_uuid(a: &Record, b: &Record) -> bool {
    fn bare(record: &Record) -> Option<&str> {
        record.uuid.as_deref().map(|uuid| uuid.trim_start_matches("GPU-").trim_start_matches("MIG-"))
    }
    bare(a).zip(bare(b)).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
}

fn same_address(a: &Record, b: &Record) -> bool {
    same(&a.device_id, &b.device_id)
}

fn same_luid(a: &Record, b: &Record) -> bool {
    same(&a.luid, &b.luid)
}

fn same_product(a: &Record, b: &Record) -> bool {
    a.vendor == b.vendor && same(&a.product_id, &b.product_id)
}

/// The same name and, where both tell it, memory within 5% or 512 MiB.
fn look_alike(a: &Record, b: &Record) -> bool {
    let sizes = a.memory.zip(b.memory).map(|(a, b)| (a.total, b.total));
    let similar_size = sizes.is_none_or(|(a, b)| a.abs_diff(b) <= (a.max(b) / 20).max(512 << 20));
    similar_size && !a.name.is_empty() && plain_name(&a.name) == plain_name(&b.name)
}

/// Without case, punctuation and text in brackets, where drivers put their own name.
fn plain_name(name: &str) -> String {
    let outside_brackets = name.split(['(', ')']).step_by(2).flat_map(str::chars);
    outside_brackets.filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
