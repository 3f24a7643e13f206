//! The models on this machine: `DIR/ID/model.gguf`, with `mmproj.gguf` beside it for vision.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::text::suggestion;

pub const ALL: &str = "all";
pub const WEIGHTS: &str = "model.gguf";
pub const PROJECTOR: &str = "mmproj.gguf";

/// Where the set-up scripts keep llama.cpp and the models.
pub fn cache_dir() -> PathBuf {
    let chosen = std::env::var_os("GPUBENCH_CACHE").filter(|dir| !dir.is_empty());
    chosen.map_or_else(|| dirs::cache_dir().unwrap_or_default().join("gpubench"), PathBuf::from)
}

/// The ids of the downloaded models, sorted.
pub fn downloaded(dir: &Path) -> Result<Vec<String>> {
    let folders = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let with_weights = folders.filter(|folder| folder.path().join(WEIGHTS).is_file());
    let mut ids: Vec<String> =
        with_weights.filter_map(|folder| folder.file_name().into_string().ok()).collect();
    ids.sort();
    if ids.is_empty() {
        return Err(Error::BadInput(format!(
            "no --endpoint was given, and {} holds no ID/{WEIGHTS}. Name a running server with --endpoint, \
             or a folder of models with --models-dir; scripts/quickstart downloads a small model.",
            dir.display()
        )));
    }
    Ok(ids)
}

/// Turns the names asked for, or `all`, into distinct models on offer. `place` ends the sentence
/// "model X is not …".
pub fn select(wanted: &[String], offered: &[String], place: &str) -> Result<Vec<String>> {
    let mut chosen = Vec::new();
    for name in wanted {
        let matches = if offered.contains(name) {
            std::slice::from_ref(name)
        } else if name == ALL {
            offered
        } else {
            let nearest = suggestion(name, offered.iter().map(String::as_str));
            return Err(Error::BadInput(format!(
                "model `{name}` is not {place}.{nearest}\nGive --models `all`, or some of: {}",
                offered.join(", ")
            )));
        };
        for model in matches {
            if !chosen.contains(model) {
                chosen.push(model.clone());
            }
        }
    }
    Ok(chosen)
}
