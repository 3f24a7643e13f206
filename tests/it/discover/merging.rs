//! The two pure steps of merging.

use gpubench::discover::{merge, merge_library};
use gpubench_probes::Library::{self, Cuda, Drm, Kfd, Nvml, Pci, Rocm, Vulkan};
use gpubench_probes::{AMD, NVIDIA, Pool, Probe, Record};
use proptest::prelude::*;

use crate::support::seeded;

fn cuda(index: u32, index_matches_backend: bool, address: Option<&str>) -> Record {
    Record {
        index_matches_backend,
        device_id: address.map(str::to_owned),
        ..Record::new(Cuda, index, "", "")
    }
}

/// How many records the base has afterwards, and how many found no place in it.
fn sizes_after(base: &[Record], later: Record) -> (usize, usize) {
    let mut base = base.to_vec();
    let unplaced = merge_library(&mut base, vec![later]);
    (base.len(), unplaced.len())
}

#[test]
fn within_a_library_ids_decide_and_indexes_count_only_when_an_id_is_missing() {
    let base = [cuda(0, true, Some("0000:AF:00.0"))];
    assert_eq!(sizes_after(&base, cuda(5, false, Some("0000:af:00.0"))), (1, 0));
    assert_eq!(sizes_after(&base, cuda(0, true, None)), (1, 0));
    assert_eq!(sizes_after(&base, cuda(0, false, None)), (1, 1));
    assert_eq!(sizes_after(&[cuda(0, false, None)], cuda(0, true, None)), (1, 1));
    assert_eq!(sizes_after(&base, Record { library: Vulkan, ..base[0].clone() }), (2, 0));
}

#[test]
fn an_unmatched_record_is_appended_only_at_a_free_index_of_the_backend() {
    let base = [cuda(0, true, Some("a"))];
    assert_eq!(sizes_after(&base, cuda(1, true, Some("b"))), (2, 0));
    assert_eq!(sizes_after(&base, cuda(0, true, Some("b"))), (1, 1));
    assert_eq!(sizes_after(&[], cuda(0, true, None)), (1, 0));
    assert_eq!(sizes_after(&[], cuda(0, false, None)), (0, 1));
}

#[test]
fn the_base_wins_and_the_later_record_fills_its_blanks() {
    let versions = |capability: Option<&str>, cuda_version: &str| Record {
        compute_capability: capability.map(str::to_owned),
        cuda_version: Some(cuda_version.into()),
        ..cuda(0, false, Some("a"))
    };
    let mut base =
        vec![Record { name: "base".into(), memory: Pool::new(100, None), ..versions(None, "12.0") }];
    let later = Record {
        name: "later".into(),
        memory: Pool::new(90, Some(50)),
        index: 3,
        index_matches_backend: true,
        ..versions(Some("8.6"), "13.1")
    };
    merge_library(&mut base, vec![later]);
    assert_eq!(
        base,
        [Record {
            name: "base".into(),
            memory: Pool::new(100, Some(50)),
            index_matches_backend: true,
            ..versions(Some("8.6"), "12.0")
        }]
    );
}

#[test]
fn a_known_integrated_overwrites_and_an_unknown_one_only_raises_an_unknown() {
    let (yes, no, maybe, unsure) = ((true, true), (false, true), (true, false), (false, false));
    for (first, later, expected) in [
        (yes, no, no),
        (maybe, no, no),
        (no, yes, yes),
        (unsure, maybe, maybe),
        (no, maybe, no),
        (maybe, unsure, maybe),
    ] {
        let record =
            |(integrated, integrated_known)| Record { integrated, integrated_known, ..cuda(0, true, None) };
        let mut base = vec![record(first)];
        merge_library(&mut base, vec![record(later)]);
        assert_eq!((base[0].integrated, base[0].integrated_known), expected, "{first:?} then {later:?}");
    }
}

#[test]
fn a_like_name_needs_a_like_size() {
    let card = |library, name, mebibytes: u64| Record {
        memory: Pool::new(mebibytes << 20, None),
        ..Record::new(library, 0, name, NVIDIA)
    };
    for (mebibytes, cards) in [(16_384, 1), (15_600, 1), (15_500, 2), (8192, 2)] {
        let records = vec![
            card(Cuda, "NVIDIA RTX 4060 Ti", 16_384),
            card(Vulkan, "nvidia rtx-4060ti (NVK AD106)", mebibytes),
        ];
        assert_eq!(merge(records).len(), cards, "{mebibytes} MiB");
    }
}

/// What `library` says of card number `card`. The card's number is also hidden in `driver_version`.
fn sighting(card: u32, vendor: &str, library: Library, rank: u8, has_address: bool) -> Record {
    let source = match library {
        Nvml => Probe::Nvml,
        Cuda => Probe::Cuda,
        Rocm => Probe::Hip,
        Kfd => Probe::Kfd,
        Drm => Probe::Drm,
        Pci => Probe::Pci,
        _ => Probe::Vulkan,
    };
    let uuid = match library {
        Nvml | Cuda | Kfd => Some(format!("GPU-{card}")),
        Vulkan => Some(format!("{card}{}", if vendor == AMD { "-radv" } else { "" })),
        _ => None,
    };
    Record {
        sources: vec![source],
        device_id: (has_address || library != Vulkan).then(|| format!("0000:{card:02x}:00.0")),
        uuid,
        memory: Pool::new(16 << 30, None),
        driver_version: Some(card.to_string()),
        ..Record::new(library, u32::from(rank) * 8 + card, vendor, vendor)
    }
}

/// Identical cards from two vendors, each seen by some of its libraries in an order of their own.
fn machine(vulkan_may_be_anonymous: bool) -> impl Strategy<Value = Vec<Record>> {
    let seen_by = |vendor, libraries: Vec<Library>| {
        (Just(vendor), prop::sample::subsequence(libraries.clone(), 1..=libraries.len()))
    };
    let kind = prop_oneof![
        seen_by(NVIDIA, vec![Nvml, Cuda, Vulkan, Pci]),
        seen_by(AMD, vec![Rocm, Vulkan, Drm, Kfd, Pci])
    ];
    prop::collection::vec((kind, any::<[u8; 5]>(), any::<bool>()), 1..8).prop_flat_map(move |cards| {
        let records = (0..).zip(cards).flat_map(|(card, ((vendor, libraries), ranks, has_address))| {
            // NVIDIA's UUID identifies a card just as well, given a library that knows both.
            let has_link = libraries.contains(&Nvml) || libraries.contains(&Cuda);
            let has_address = has_address || !(has_link || vulkan_may_be_anonymous);
            libraries
                .into_iter()
                .zip(ranks)
                .map(move |(library, rank)| sighting(card, vendor, library, rank, has_address))
        });
        Just(records.collect::<Vec<_>>()).prop_shuffle()
    })
}

proptest! {
    #![proptest_config(seeded(1024))]

    #[test]
    fn cards_that_can_be_told_apart_are_never_dropped_fused_or_split(records in machine(false)) {
        let cards = merge(records.clone());
        prop_assert_eq!(cards.iter().map(|card| card.records().len()).sum::<usize>(), records.len());
        for card in &cards {
            let truth = &card.records()[0].driver_version;
            prop_assert!(card.records().iter().all(|record| record.driver_version == *truth), "fused: {:#?}", card);
            prop_assert_eq!(card.records().len(), records.iter().filter(|record| record.driver_version == *truth).count());
        }
    }

    #[test]
    fn even_without_ids_order_is_irrelevant_and_no_list_loses_a_card(records in machine(true)) {
        let cards = merge(records.clone());
        prop_assert_eq!(&merge(records.iter().rev().cloned().collect()), &cards);
        prop_assert_eq!(cards.iter().map(|card| card.records().len()).sum::<usize>(), records.len());
        for card in &cards {
            let pairs = card.records().iter().enumerate().flat_map(|(place, a)| card.records()[..place].iter().map(move |b| (a, b)));
            for (a, b) in pairs {
                prop_assert!(a.library != b.library && a.vendor == b.vendor);
                prop_assert!(a.device_id.is_none() || b.device_id.is_none() || a.device_id == b.device_id);
            }
        }
    }
}
