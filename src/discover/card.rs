//! All records of one physical card, or of one slice of a card.

use gpubench_probes::{Library, Probe, Record, Trouble};

#[derive(Debug, Clone, PartialEq)]
pub struct Card {
    /// Never empty; the most trusted first.
    records: Vec<Record>,
}

impl Card {
    pub(super) fn new(record: Record) -> Self {
        Self { records: vec![record] }
    }

    /// Within a library, the engine's record comes first and a translation layer's last.
    pub(super) fn trust(record: &Record) -> impl Ord + use<> {
        (
            record.library,
            !record.sources.contains(&Probe::Ggml),
            record.translated,
            record.index,
            record.uuid.clone(),
        )
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.records.extend(other.records);
        self.records.sort_by_key(Self::trust);
    }

    pub fn records(&self) -> &[Record] {
        &self.records
    }

    pub(super) fn first<'a, T>(&'a self, field: impl Fn(&'a Record) -> Option<T>) -> Option<T> {
        self.records.iter().find_map(field)
    }

    pub(super) fn record_of(&self, library: Library) -> Option<&Record> {
        self.records.iter().find(|record| record.library == library)
    }

    pub(super) fn has(&self, library: Library) -> bool {
        self.record_of(library).is_some()
    }

    pub(super) fn has_runtime(&self) -> bool {
        self.records.iter().any(|record| record.library.computes())
    }

    pub(super) fn engine_offers(&self, library: Library) -> bool {
        self.record_of(library).is_some_and(|record| record.sources.contains(&Probe::Ggml))
    }

    pub(super) fn name(&self) -> Option<&str> {
        self.first(|record| Some(record.name.as_str()).filter(|name| !name.is_empty()))
    }

    pub(super) fn vendor(&self) -> &str {
        self.first(|record| Some(record.vendor.as_str()).filter(|vendor| !vendor.is_empty()))
            .unwrap_or_default()
    }

    pub(super) fn address(&self) -> Option<&str> {
        self.first(|record| record.device_id.as_deref())
    }

    /// Vulkan's last: the others are what device lists and vendors' tools take.
    pub(super) fn uuid(&self) -> Option<&str> {
        let native =
            self.first(|record| record.uuid.as_deref().filter(|_| record.library != Library::Vulkan));
        native.or_else(|| self.first(|record| record.uuid.as_deref()))
    }

    pub(super) fn is_slice(&self) -> bool {
        self.records.iter().any(|record| record.slice)
    }

    pub(super) fn is_parent_of(&self, other: &Self) -> bool {
        !self.is_slice() && other.is_slice() && self.address().is_some() && self.address() == other.address()
    }

    /// A library that knows is believed before any that guesses.
    pub(super) fn is_integrated(&self) -> bool {
        let known = self.first(|record| record.integrated_known.then_some(record.integrated));
        known.unwrap_or_else(|| self.records.iter().any(|record| record.integrated))
    }

    pub(super) fn troubles(&self) -> impl Iterator<Item = (Library, &Trouble)> {
        self.records.iter().filter_map(|record| Some((record.library, record.trouble.as_ref()?)))
    }

    /// How a diagnosis refers to it.
    pub(super) fn label(&self) -> String {
        let id =
            if self.is_slice() { self.uuid().or(self.address()) } else { self.address().or(self.name()) };
        id.map_or_else(|| format!("{} {}", self.records[0].library, self.records[0].index), str::to_owned)
    }
}
