//! The mean and quantiles of a metric.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

const NANOSECONDS_PER_MS: f64 = 1e6;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub mean: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
}

impl Stats {
    pub const NAMES: [&str; 4] = ["mean", "p50", "p90", "p99"];

    /// For a cell's few requests: quantiles interpolate between the two nearest values.
    pub fn exact(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.collect();
        values.sort_unstable_by(f64::total_cmp);
        let last = values.len().checked_sub(1)?;
        let quantile = |q: f64| {
            let rank = q * last as f64;
            let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
            below + (above - below) * rank.fract()
        };
        Some(Self::new(values.iter().sum::<f64>() / values.len() as f64, quantile))
    }

    /// For its many token gaps, in fixed memory: quantiles are the nearest rank, within 0.1%.
    pub fn of_many_durations(values_ms: impl Iterator<Item = f64>) -> Option<Self> {
        let mut histogram = Histogram::<u64>::new_with_max(u64::MAX, 3).expect("three digits are in range");
        let mut sum = 0.0;
        for value in values_ms {
            histogram.saturating_record((value * NANOSECONDS_PER_MS).round() as u64);
            sum += value;
        }
        let quantile =
            |q| histogram.median_equivalent(histogram.value_at_quantile(q)) as f64 / NANOSECONDS_PER_MS;
        (!histogram.is_empty()).then(|| Self::new(sum / histogram.len() as f64, quantile))
    }

    fn new(mean: f64, quantile: impl Fn(f64) -> f64) -> Self {
        Self { mean, p50: quantile(0.5), p90: quantile(0.9), p99: quantile(0.99) }
    }
}
