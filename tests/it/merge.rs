//! One row for each physical card.

use gpubench::discover::{Device, merge};
use gpubench_probes::Library::{self, Cuda, Nvml, Vulkan};
use gpubench_probes::Record;
use proptest::prelude::*;

use crate::support::seeded;

const GIB: u64 = 1 << 30;

fn record(library: Library, index: u32, name: &str, address: Option<&str>, uuid: Option<&str>) -> Record {
    Record {
        device_id: address.map(str::to_owned),
        uuid: uuid.map(str::to_owned),
        total_memory: Some(12 * GIB),
        ..Record::new(library, index, name.into(), "vendor")
    }
}

fn backends(devices: &[Device]) -> Vec<Vec<(Library, u32)>> {
    devices
        .iter()
        .map(|device| device.backends.iter().map(|backend| (backend.library, backend.index)).collect())
        .collect()
}

#[test]
fn one_card_under_two_vulkan_drivers_is_one_device() {
    let address = Some("0000:03:00.0");
    let records = vec![
        record(Vulkan, 0, "RX 7900 (RADV)", address, Some("1")),
        record(Vulkan, 1, "RX 7900", address, Some("2")),
    ];
    assert_eq!(backends(&merge(records)), [[(Vulkan, 0), (Vulkan, 1)]]);
}

#[test]
fn two_cards_that_share_a_uuid_stay_two() {
    let records = (0..2).map(|index| record(Vulkan, index, "Vega II Duo", None, Some("same"))).collect();
    assert_eq!(merge(records).len(), 2);
}

#[test]
fn without_ids_a_card_is_matched_by_name_and_size_never_by_index() {
    let igpu = Record {
        integrated: Some(true),
        free_memory: Some(30 * GIB),
        ..record(Vulkan, 0, "Intel Graphics", None, None)
    };
    let in_vulkan = Record {
        total_memory: Some(12 * GIB + (200 << 20)),
        ..record(Vulkan, 1, "nvidia RTX-4070 (NVK)", None, None)
    };
    let records = vec![igpu, in_vulkan, record(Cuda, 0, "NVIDIA RTX 4070", Some("0000:01:00.0"), None)];
    assert_eq!(backends(&merge(records)), [vec![(Cuda, 0), (Vulkan, 1)], vec![(Vulkan, 0)]]);
}

#[test]
fn a_card_hidden_from_cuda_is_not_taken_for_its_twin() {
    let records = vec![
        record(Cuda, 0, "T4", Some("0000:02:00.0"), Some("GPU-b")),
        record(Vulkan, 0, "T4", None, Some("a")),
        record(Vulkan, 1, "T4", None, Some("b")),
    ];
    assert_eq!(backends(&merge(records)), [vec![(Cuda, 0), (Vulkan, 1)], vec![(Vulkan, 0)]]);
}

#[test]
fn a_mig_slice_does_not_lend_its_memory_to_its_parent() {
    let address = Some("0000:07:00.0");
    let parent = Record { total_memory: None, ..record(Nvml, 0, "A100", address, Some("GPU-a")) };
    let devices = merge(vec![parent, record(Cuda, 0, "A100 MIG 1g.10gb", address, Some("MIG-b"))]);
    assert_eq!(devices.iter().map(|device| device.total_memory).collect::<Vec<_>>(), [None, Some(12 * GIB)]);
}

/// Identical cards, each seen by some libraries, with the card's number hidden in `vendor`.
fn machine() -> impl Strategy<Value = Vec<Record>> {
    let card = (prop::sample::subsequence(vec![Nvml, Cuda, Vulkan], 1..=3), any::<[u8; 3]>(), any::<bool>());
    prop::collection::vec(card, 1..8).prop_flat_map(|cards| {
        let mut records = Vec::new();
        for (card, (libraries, order, vulkan_has_address)) in (0..).zip(cards) {
            for (library, rank) in libraries.into_iter().zip(order) {
                let address =
                    (library != Vulkan || vulkan_has_address).then(|| format!("0000:{card:02x}:00.0"));
                let uuid = format!("{}{card}", if library == Vulkan { "" } else { "GPU-" });
                let seen = record(library, u32::from(rank) * 8 + card, "T4", address.as_deref(), Some(&uuid));
                records.push(Record { vendor: card.to_string(), ..seen });
            }
        }
        Just(records).prop_shuffle()
    })
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn merging_never_drops_fuses_or_splits_cards_in_any_order(records in machine()) {
        let devices = merge(records.clone());
        prop_assert_eq!(devices.iter().map(|device| device.backends.len()).sum::<usize>(), records.len());
        for device in &devices {
            let mut own: Vec<_> = records.iter().filter(|record| record.vendor == device.vendor).map(|record| (record.library, record.index)).collect();
            own.sort();
            prop_assert_eq!(&backends(std::slice::from_ref(device))[0], &own);
        }
        prop_assert_eq!(merge(records.into_iter().rev().collect()), devices);
    }
}
