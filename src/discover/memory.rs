//! Which memory a card has, and how much of it a model can use.

use gpubench_probes::{AMD, Library, NVIDIA, Pool};

use super::Card;

pub(super) struct Memory {
    pub usable: Option<Pool>,
    pub dedicated: Option<Pool>,
    pub shared: Option<Pool>,
}

impl Memory {
    pub fn of(card: &Card, host: Option<Pool>) -> Self {
        let kernel = card.record_of(Library::Drm);
        // The kernel and NVML count every process's use, where a runtime may see only its own.
        let reported = (kernel.and_then(|record| record.memory))
            .or_else(|| card.first(|record| record.memory.filter(|pool| pool.free.is_some())))
            .or_else(|| card.first(|record| record.memory));
        // What the GPU has not taken of the host's memory, the host may have.
        let within_host = |pool: Pool| {
            let available = host.and_then(|host| host.free).unwrap_or(u64::MAX);
            Pool { free: pool.free.map(|free| free.min(available)), ..pool }
        };
        let shared = kernel.and_then(|record| record.shared_memory).map(within_host);
        if !card.is_integrated() {
            return Self { usable: reported, dedicated: reported, shared };
        }
        match card.vendor() {
            // An APU has a carve-out and a shared pool, and ROCm uses the larger.
            AMD if shared.is_some() => {
                let usable = [shared, reported].into_iter().flatten().max_by_key(|pool| pool.total);
                Self { usable, dedicated: reported, shared }
            }
            // Without the kernel's word, there is no telling which of the two this is.
            AMD => Self { usable: reported, dedicated: None, shared: None },
            NVIDIA => Self::unified(host.or(reported)),
            _ => Self::unified(reported.map(within_host)),
        }
    }

    fn unified(pool: Option<Pool>) -> Self {
        Self { usable: pool, dedicated: None, shared: pool }
    }
}
