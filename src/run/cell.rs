//! The unit that results are grouped by.

use serde::{Deserialize, Serialize};

/// One model doing one kind of work. A dimension that a run does not vary is left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    pub model: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    pub case: String,
    /// The long edge in pixels, or `null` for text only.
    pub image_size: Option<u16>,
    pub images: u32,
    /// The length in tokens of a generated prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_length: Option<u32>,
    pub max_tokens: u32,
    /// `null` when only `rate` limits the load.
    pub concurrency: Option<u32>,
    /// Requests a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<f64>,
}

impl Cell {
    /// What cells that are compared side by side have in common.
    pub fn work(&self) -> Self {
        Self { model: String::new(), variant: None, device: None, ..self.clone() }
    }

    pub fn streams(&self) -> u32 {
        self.concurrency.unwrap_or(1)
    }
}
