//! The models on this machine: `DIR/ID/model.gguf`, with `mmproj.gguf` beside it for vision.

use std::path::{Path, PathBuf};

use crate::endpoint::Offer;
use crate::error::{Error, Result};

pub const WEIGHTS: &str = "model.gguf";
pub const PROJECTOR: &str = "mmproj.gguf";

/// Where the set-up scripts keep llama.cpp and the models.
pub fn cache_dir() -> PathBuf {
    let chosen = std::env::var_os("GPUBENCH_CACHE").filter(|dir| !dir.is_empty());
    chosen.map_or_else(|| dirs::cache_dir().unwrap_or_default().join("gpubench"), PathBuf::from)
}

/// Sorted by id.
pub fn downloaded(dir: &Path) -> Result<Vec<Offer>> {
    let folders = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let mut offers: Vec<Offer> = folders
        .filter(|folder| folder.path().join(WEIGHTS).is_file())
        .filter_map(|folder| {
            let vision = Some(folder.path().join(PROJECTOR).exists());
            // A folder that is a link to another is the same model.
            let identity = folder.path().canonicalize().ok()?.to_string_lossy().into_owned();
            Some(Offer { identity, vision, ..Offer::new(folder.file_name().to_str()?) })
        })
        .collect();
    offers.sort_by(|a, b| a.name.cmp(&b.name));
    if offers.is_empty() {
        return Err(Error::BadInput(format!(
            "no --endpoint was given, and {} holds no ID/{WEIGHTS}. Name a running server with --endpoint, \
             or a folder of models with --models-dir; scripts/quickstart downloads a small model.",
            dir.display()
        )));
    }
    Ok(offers)
}
