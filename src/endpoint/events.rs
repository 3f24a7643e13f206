//! Turns the timed events of a chat completion into a reply, or into the reason why it is none.

use std::ops::ControlFlow;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::http::error_text;
use crate::run::{Cause, Failure, Reply, Timings, milliseconds};

/// How llama-swap opens the text that it streams while a model loads.
const BANNER_START: char = '━';

#[derive(Debug)]
pub struct Streamed {
    pub reply: Reply,
    pub waited_for_load: bool,
}

#[derive(Deserialize)]
struct Chunk {
    id: Option<IgnoredAny>,
    error: Option<IgnoredAny>,
    choices: Option<Vec<Choice>>,
    usage: Option<Usage>,
    timings: Option<ServerTimings>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct Delta {
    content: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
}

#[derive(Default, Deserialize)]
struct Usage {
    prompt_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u32>,
}

#[derive(Default, Deserialize)]
struct ServerTimings {
    cache_n: Option<u32>,
    prompt_n: Option<u32>,
    prompt_ms: Option<f64>,
    predicted_n: Option<u32>,
    predicted_ms: Option<f64>,
}

#[derive(Default)]
pub(super) struct Transcript {
    /// When each chunk with generated text arrived.
    arrivals: Vec<Duration>,
    first_chunk_bytes: usize,
    last_event: Option<Duration>,
    answer: String,
    reasoning: String,
    finish_reason: Option<String>,
    usage: Usage,
    timings: ServerTimings,
    saw_banner: bool,
}

impl Transcript {
    /// Takes one event, which arrived `at` after the request was sent. Breaks at the last one.
    pub fn take(&mut self, name: Option<&str>, data: &str, at: Duration) -> Result<ControlFlow<()>, Failure> {
        let error_event = || Failure::new(Cause::ErrorEvent, error_text(data.as_bytes()));
        match (name, data.trim()) {
            (Some("error"), _) => return Err(error_event()),
            (Some("ping"), _) | (_, "") => return Ok(ControlFlow::Continue(())),
            (_, "[DONE]") => {
                self.last_event = Some(at);
                return Ok(ControlFlow::Break(()));
            }
            _ => self.last_event = Some(at),
        }
        let mut chunk: Chunk = serde_json::from_str(data).map_err(|error| {
            Failure::new(Cause::Malformed, format!("an event is not a chunk ({error}): {data}"))
        })?;
        if chunk.error.is_some() {
            return Err(error_event());
        }
        // Totals may ride on any chunk, and the last ones are final.
        if let Some(usage) = chunk.usage.take() {
            self.usage = usage;
        }
        if let Some(timings) = chunk.timings.take() {
            self.timings = timings;
        }
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            self.take_text(choice.delta.unwrap_or_default(), chunk.id.is_some(), at);
            if let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) {
                self.finish_reason = Some(reason);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn take_text(&mut self, delta: Delta, has_id: bool, at: Duration) {
        let content = delta.content.unwrap_or_default();
        let mut names = [delta.reasoning_content, delta.reasoning].into_iter().flatten();
        let reasoning = names.find(|text| !text.is_empty()).unwrap_or_default();
        self.saw_banner |= !has_id && self.arrivals.is_empty() && reasoning.starts_with(BANNER_START);
        let is_banner = self.saw_banner && !has_id && content.is_empty();
        if is_banner || content.is_empty() && reasoning.is_empty() {
            return;
        }
        if self.arrivals.is_empty() {
            self.first_chunk_bytes = content.len() + reasoning.len();
        }
        self.arrivals.push(at);
        self.answer += &content;
        self.reasoning += &reasoning;
    }

    pub fn finish(self) -> Result<Streamed, Failure> {
        let Some(last_event) = self.last_event else {
            return Err(Failure::new(
                Cause::Malformed,
                "the reply held no events; the server must support streaming",
            ));
        };
        // A proxy whose upstream died ends the stream as cleanly as any other.
        let Some(finish_reason) = self.finish_reason else {
            return Err(Failure::new(
                Cause::Truncated,
                "the stream ended before the reply did; see the server's log",
            ));
        };
        if matches!(finish_reason.as_str(), "error" | "abort") {
            return Err(Failure::new(
                Cause::ErrorEvent,
                format!("the server ended the reply with `{finish_reason}`"),
            ));
        }
        let Some(&first_token) = self.arrivals.first() else {
            return Err(Failure::new(
                Cause::NoTokens,
                format!("the reply ended with `{finish_reason}` before any text"),
            ));
        };
        let (usage, server) = (self.usage, self.timings);
        let cached_in_usage = usage.prompt_tokens_details.and_then(|details| details.cached_tokens);
        let whole_prompt =
            server.prompt_n.map(|computed| computed.saturating_add(server.cache_n.unwrap_or(0)));
        let prompt_tokens = usage.prompt_tokens.or(whole_prompt);
        // Builds without `cache_n` still count only what they computed.
        let not_computed =
            usage.prompt_tokens.zip(server.prompt_n).map(|(all, computed)| all.saturating_sub(computed));
        let reply = Reply {
            ttft_ms: milliseconds(first_token),
            latency_ms: milliseconds(last_event),
            chunk_gaps_us: self
                .arrivals
                .windows(2)
                .map(|pair| (pair[1] - pair[0]).as_micros() as u64)
                .collect(),
            first_chunk_share: self.first_chunk_bytes as f64
                / (self.answer.len() + self.reasoning.len()) as f64,
            prompt_tokens,
            cached_tokens: server.cache_n.or(cached_in_usage).or(not_computed),
            output_tokens: usage.completion_tokens.or(server.predicted_n),
            timings: server.complete(),
            finish_reason,
            answer: self.answer,
            reasoning: self.reasoning,
        };
        Ok(Streamed { reply, waited_for_load: self.saw_banner })
    }
}

impl ServerTimings {
    fn complete(&self) -> Option<Timings> {
        Some(Timings {
            prefill_tokens: self.prompt_n?,
            prefill_ms: self.prompt_ms?,
            decode_tokens: self.predicted_n?,
            decode_ms: self.predicted_ms?,
        })
    }
}
