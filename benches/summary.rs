//! How long a million stored samples take to summarise, from the page cache.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use gpubench::run::{Phase, Reply, RequestSample, Run, Sample, Timings};
use rand::random_range;

const SAMPLES: u32 = 1_000_000;

fn reply(tokens: u32) -> Reply {
    let milliseconds = |range| f64::from(random_range::<u32, std::ops::Range<u32>>(range)) / 1000.0;
    Reply {
        ttft_ms: milliseconds(900_000..2_000_000),
        latency_ms: milliseconds(3_000_000..6_000_000),
        chunk_gaps_us: (1..tokens).map(|_| random_range(20_000..40_000)).collect(),
        first_chunk_share: 1.0 / f64::from(tokens + 3),
        prompt_tokens: Some(793),
        cached_tokens: Some(4),
        output_tokens: Some(tokens),
        timings: Some(Timings {
            prefill_tokens: 789,
            prefill_ms: Some(milliseconds(800_000..1_900_000)),
            decode_tokens: tokens,
            decode_ms: milliseconds(2_000_000..4_000_000),
        }),
        finish_reason: "length".into(),
        answer: " the".repeat(tokens as usize),
        ..Reply::default()
    }
}

fn main() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("results/quickstart");
    let cell = Run::open(&source).expect("a stored run").manifest.plan.cells.remove(0);
    for tokens in [16, 128] {
        let folder = tempfile::tempdir().expect("a temporary folder");
        fs::copy(source.join("run.json"), folder.path().join("run.json")).expect("a copy");
        let mut file = BufWriter::new(File::create(folder.path().join("samples.jsonl")).expect("a new file"));
        for index in 0..SAMPLES {
            let sent = RequestSample::new(cell.clone(), 0, Phase::Measured, index);
            let sample =
                RequestSample { started_ms: f64::from(index) * 100.5, reply: Some(reply(tokens)), ..sent };
            serde_json::to_writer(&mut file, &Sample::Request(Box::new(sample))).expect("room on the disk");
            file.write_all(b"\n").expect("room on the disk");
        }
        let file = file.into_inner().expect("room on the disk");
        file.sync_all().expect("room on the disk");

        let start = Instant::now();
        let summary = Run::summarise(folder.path()).expect("a summary");
        let (took, megabytes) = (start.elapsed(), file.metadata().expect("a size").len() / 1_000_000);
        println!("{} samples of {tokens} tokens, {megabytes} MB: {took:.2?}", summary.cells[0].requests.ok);
    }
}
