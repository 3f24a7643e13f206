//! Which environment variable hides a card from its runtime.
//!
//! Where the runtime answered, its word stands. Otherwise the variable is worked out, as far as the
//! runtime's order of cards is known.

use gpubench_probes::{AMD, Library, NVIDIA, Probe};

use super::Card;
use super::evidence::Evidence;
use super::surroundings::{CUDA_ORDER, CUDA_VISIBLE, HIP_FILTERS, ROCR_VISIBLE, VULKAN_VISIBLE};

/// Each variable that hides the card, with the runtime that it hides it from.
pub(super) fn hidden_by(card: &Card, evidence: &Evidence<'_>) -> Vec<(&'static str, Library)> {
    let main = match card.vendor() {
        NVIDIA if !card.has(Library::Cuda) => from_cuda(card, evidence).map(|name| (name, Library::Cuda)),
        AMD if !card.has(Library::Rocm) => from_rocm(card, evidence).map(|name| (name, Library::Rocm)),
        _ => None,
    };
    main.into_iter().chain(from_vulkan(card, evidence).map(|name| (name, Library::Vulkan))).collect()
}

fn from_cuda(card: &Card, evidence: &Evidence<'_>) -> Option<&'static str> {
    let list = evidence.surroundings.variable(CUDA_VISIBLE)?;
    // A card that NVML lacks too is missing for another reason, and has no number.
    let has_driver = |card: &Card| card.has(Library::Nvml) || !evidence.worked(Probe::Nvml);
    let hidden = if evidence.worked(Probe::Cuda) {
        true
    } else {
        let mut order = of_vendor(NVIDIA, evidence);
        order.retain(|card| has_driver(card));
        // CUDA puts the fastest first, so only equals keep their order on the bus.
        let order_is_known = evidence.surroundings.variable(CUDA_ORDER) == Some("PCI_BUS_ID")
            || order.iter().all(|other| other.name() == card.name());
        is_left_out(card, list, &order, order_is_known)
    };
    (hidden && has_driver(card)).then_some(CUDA_VISIBLE)
}

/// ROCR_VISIBLE_DEVICES filters first, and HIP's own variable numbers what is left.
fn from_rocm(card: &Card, evidence: &Evidence<'_>) -> Option<&'static str> {
    let set = |name: &'static str| {
        Some((name, evidence.surroundings.variable(name).filter(|list| !list.is_empty())?))
    };
    let mut order = of_vendor(AMD, evidence);
    let order_is_known = card.has(Library::Kfd);
    if order_is_known {
        order.retain(|card| card.has(Library::Kfd));
        order.sort_by_key(|card| card.record_of(Library::Kfd).map(|record| record.index));
    }
    let filters = [set(ROCR_VISIBLE), HIP_FILTERS.into_iter().find_map(set)];
    for (name, list) in filters.into_iter().flatten() {
        if is_left_out(card, list, &order, order_is_known) {
            return Some(name);
        }
        order = select(list, &order);
    }
    let runtime_says_so = evidence.worked(Probe::Hip) && !order_is_known;
    filters.into_iter().flatten().next().filter(|_| runtime_says_so).map(|(name, _)| name)
}

/// Only ggml reads this one, and it holds Vulkan's raw indexes.
fn from_vulkan(card: &Card, evidence: &Evidence<'_>) -> Option<&'static str> {
    let list = evidence.surroundings.variable(VULKAN_VISIBLE)?;
    let index = card.record_of(Library::Vulkan).filter(|_| !card.engine_offers(Library::Vulkan))?.index;
    let mut indexes =
        list.split([',', ' ']).filter(|entry| !entry.is_empty()).map_while(|entry| entry.parse::<u32>().ok());
    (!indexes.any(|listed| listed == index)).then_some(VULKAN_VISIBLE)
}

/// In bus order. A card that is cut into slices is no device to a runtime; its slices are.
fn of_vendor<'a>(vendor: &str, evidence: &Evidence<'a>) -> Vec<&'a Card> {
    evidence
        .cards
        .iter()
        .filter(|card| card.vendor() == vendor && evidence.slices_of(card).next().is_none())
        .collect()
}

fn is_left_out(card: &Card, list: &str, order: &[&Card], order_is_known: bool) -> bool {
    let selected = select(list, order);
    let uses_order = list.split(',').take(selected.len()).any(|entry| entry.trim().parse::<usize>().is_ok());
    !selected.contains(&card) && (order_is_known || !uses_order)
}

/// Entries are indexes or the starts of UUIDs. An invalid one ends the list.
fn select<'a>(list: &str, order: &[&'a Card]) -> Vec<&'a Card> {
    let pick = |entry: &str| match entry.parse::<usize>() {
        Ok(index) => order.get(index),
        Err(_) if entry.len() > "GPU-".len() => order.iter().find(|card| {
            card.uuid().is_some_and(|uuid| uuid.to_lowercase().starts_with(&entry.to_lowercase()))
        }),
        Err(_) => None,
    };
    list.split(',').map(str::trim).map_while(pick).copied().collect()
}
