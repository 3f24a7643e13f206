//! Everything that was found, for the code that draws conclusions from it.

use gpubench_probes::{AMD, Engine, Fault, NVIDIA, Probe};

use super::surroundings::Surroundings;
use super::{Card, ProbeReport, ProbeStatus};

pub(super) struct Evidence<'a> {
    pub cards: &'a [Card],
    pub probes: &'a [ProbeReport],
    pub surroundings: &'a Surroundings,
}

impl Evidence<'_> {
    /// `None` for a probe that was not run.
    pub fn status(&self, probe: Probe) -> Option<ProbeStatus> {
        self.probes.iter().find(|report| report.name == probe).map(|report| report.status)
    }

    pub fn worked(&self, probe: Probe) -> bool {
        self.status(probe) == Some(ProbeStatus::Ok)
    }

    pub fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.probes.iter().filter_map(|report| report.findings.fault.as_ref())
    }

    pub fn engine(&self) -> Option<&Engine> {
        engine_in(self.probes)
    }

    pub fn slices_of<'a>(&'a self, card: &'a Card) -> impl Iterator<Item = &'a Card> {
        self.cards.iter().filter(|other| card.is_parent_of(other))
    }

    /// The probe for the runtime that a card is meant for.
    pub fn main_probe(card: &Card) -> Probe {
        match card.vendor() {
            NVIDIA => Probe::Cuda,
            AMD => Probe::Hip,
            _ => Probe::Vulkan,
        }
    }

    /// The target that ROCm takes the card for.
    pub fn gfx_target(&self, card: &Card) -> Option<String> {
        let overridden = self.surroundings.gfx_override().filter(|_| card.vendor() == AMD);
        overridden.or_else(|| card.first(|record| record.gfx_target.clone()))
    }
}

/// The engine whose libraries answered, if any did.
pub(super) fn engine_in(probes: &[ProbeReport]) -> Option<&Engine> {
    probes.iter().find_map(|report| report.findings.engine.as_ref())
}
