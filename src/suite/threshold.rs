//! Limits that a suite sets. A sweep stores them and does not judge them.

use serde::{Deserialize, Serialize};

use super::ImageSize;
use super::list::one_or_many;
use crate::run::{Metric, Stats};
use crate::text::{stored_name, suggestion};

/// An empty selector selects everything.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Threshold {
    /// A metric and a statistic, as `prefill_ms.p50`.
    pub metric: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub model: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub case: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub image_size: Vec<ImageSize>,
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub concurrency: Vec<u32>,
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub device: Vec<String>,
}

impl Threshold {
    /// Catches a mistake before GPU time is spent on a run that could not be judged.
    pub(super) fn check(&self) -> Result<(), String> {
        let Self { metric, max, min, .. } = self;
        let with_statistics = Metric::ALL.iter().flat_map(|metric| {
            Stats::NAMES.iter().map(move |statistic| format!("{}.{statistic}", stored_name(metric)))
        });
        let known: Vec<String> =
            with_statistics.chain(["throughput_tokens_per_s".into(), "load_ms".into()]).collect();
        if !known.contains(metric) {
            let nearest = suggestion(metric, known.iter().map(String::as_str));
            return Err(format!(
                "`{metric}` is not a metric and a statistic, as in `prefill_ms.p50`.{nearest}"
            ));
        }
        let limits = [max, min].into_iter().flatten();
        if limits.clone().count() == 0 || limits.clone().any(|limit| !limit.is_finite()) {
            return Err(format!("the threshold on `{metric}` needs a number for `max` or `min`"));
        }
        Ok(())
    }
}
