//! Pictures and prompts, made into request bodies.
//!
//! The seed picks the *work*, which is the same for every model and load. Each send then gets a
//! fresh *salt*, outside the seed, so that no server has seen its bytes before.

mod jpeg;
mod request;
mod scene;

use std::collections::BTreeMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};

pub use jpeg::Picture;
pub use request::{Template, Wire};
pub use scene::{Pixels, Scene};

use crate::run::Cell;
use crate::suite::Plan;

/// Request `i` shows picture `i % PICTURES`.
pub const PICTURES: u32 = 8;

pub struct Workload {
    pictures: BTreeMap<u16, Arc<[Picture]>>,
    hash: String,
}

impl Workload {
    /// Does all the slow work, so that none is left for the time when a model is loaded.
    pub fn prepare(plan: &Plan) -> Self {
        let mut pictures: BTreeMap<u16, Arc<[Picture]>> = BTreeMap::new();
        for edge in plan.work().filter_map(|work| work.image_size) {
            let draw = |index| Picture::encode(&Scene::new(plan.seed, index).draw(edge));
            pictures.entry(edge).or_insert_with(|| (0..PICTURES).map(draw).collect());
        }
        let mut workload = Self { pictures, hash: String::new() };

        // Sorted, because the order of cells does not change the work.
        let describe =
            |work: Cell| (work.concurrency, workload.template(plan, &work, Wire::OpenAi).fingerprint());
        let mut parts: Vec<_> = plan.work().map(describe).collect();
        parts.sort();
        workload.hash = hex::encode(Sha256::digest(serde_json::to_vec(&parts).expect("plain data")));
        workload
    }

    /// Covers the source pictures, the text and the parameters; not the models or the salts.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    pub fn template(&self, plan: &Plan, cell: &Cell, wire: Wire) -> Template {
        let pictures = cell.image_size.map(|edge| self.pictures[&edge].clone());
        Template::new(cell, plan.case_of(cell), pictures, wire)
    }
}
