//! Real servers' replies, played back to the real client.

use std::time::Duration;

use gpubench::endpoint::{Address, Endpoint, Streamed};
use gpubench::run::{Cause, Failure, Metric, Reply};
use proptest::prelude::*;
use serde_json::json;

use crate::support::mock::{STREAM_HEAD, serve_chat};
use crate::support::replies::{captured, event, events, token};
use crate::support::{assert_close, assert_has, seeded};

fn play(pieces: Vec<Vec<u8>>, pause: Duration) -> Result<Streamed, Failure> {
    let url = serve_chat(move |call| {
        for piece in &pieces {
            call.write(piece);
            std::thread::sleep(pause);
        }
    });
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let endpoint =
            Endpoint::connect(Address::parse(&url).unwrap(), None, Duration::from_secs(60)).await.unwrap();
        endpoint.chat(b"{}".to_vec()).await.outcome
    })
}

fn replay(name: &str) -> Result<Reply, Failure> {
    play(vec![captured(name)], Duration::ZERO).map(|streamed| streamed.reply)
}

fn play_events(events: &str) -> Result<Streamed, Failure> {
    play(vec![format!("{STREAM_HEAD}{events}").into()], Duration::ZERO)
}

fn without_client_times(reply: Reply) -> Reply {
    Reply { ttft_ms: 0.0, latency_ms: 0.0, chunk_gaps_us: vec![0; reply.chunk_gaps_us.len()], ..reply }
}

#[test]
fn llama_server_figures_come_from_its_clock_and_its_counts() {
    let reply = replay("ls-stream").unwrap();
    assert_eq!((reply.answer.as_str(), reply.chunk_gaps_us.len()), (" 3815", 4));
    assert_eq!((reply.prompt_tokens, reply.cached_tokens, reply.output_tokens), (Some(88), Some(0), Some(6)));
    assert_close(Metric::PrefillMs.of(&reply).unwrap(), 12447.399);
    assert_close(Metric::PrefillTokensPerS.of(&reply).unwrap(), 88.0 / 12.447399);
    // The server itself says 42.2, because it counts the first token too.
    assert_close(Metric::DecodeTokensPerS.of(&reply).unwrap(), 5.0 / 0.142294);
}

#[test]
fn ollama_gives_counts_and_no_prefill() {
    let reply = replay("ollama-v1-stream").unwrap();
    assert!(reply.output_tokens.is_some() && !reply.answer.is_empty());
    assert_eq!(Metric::PrefillMs.of(&reply), None);
}

#[test]
fn reasoning_is_generated_text_under_either_name() {
    for name in ["ls-reasoning", "ollama-v1-reasoning"] {
        let reply = replay(name).unwrap();
        assert!(!reply.reasoning.is_empty() && !reply.chunk_gaps_us.is_empty(), "{name}: {reply:?}");
    }
}

#[test]
fn each_broken_reply_fails_with_its_cause() {
    for (name, cause) in [
        ("ls-killed-midstream", Cause::Dropped),
        ("router-child-killed-midstream", Cause::Truncated),
        ("ollama-v1-runner-killed-midstream", Cause::Truncated),
        ("ls-context-overflow", Cause::Rejected),
        ("ls-nonstream", Cause::Malformed),
    ] {
        assert_eq!(replay(name).unwrap_err().cause, cause, "{name}");
    }
    assert_has(
        &replay("ls-context-overflow").unwrap_err().message,
        &["HTTP 400: request (4111 tokens) exceeds"],
    );

    let ending = |reason| event(json!({"choices": [{"finish_reason": reason}]}));
    for (events, cause) in [
        (token("a") + &event(json!({"error": {"message": "out of memory"}})), Cause::ErrorEvent),
        (token("a") + "event: error\ndata: overloaded\n\n", Cause::ErrorEvent),
        (token("a") + &ending("abort"), Cause::ErrorEvent),
        (token("a") + "data: [DONE]\n\n", Cause::Truncated),
        (token("a") + "data: {\"choices\": [\n\n", Cause::Malformed),
        (format!("data: {}", "x".repeat(65 << 20)), Cause::Malformed),
        (ending("stop"), Cause::NoTokens),
    ] {
        assert_eq!(play_events(&events).unwrap_err().cause, cause, "{events:.200}");
    }
}

#[test]
fn the_first_token_is_not_a_header_a_comment_a_role_or_a_banner() {
    let banner = |text| event(json!({"choices": [{"delta": {"reasoning_content": text}}]}));
    let role = event(json!({"id": "1", "choices": [{"delta": {"role": "assistant", "content": ""}}]}));
    let before =
        [STREAM_HEAD, ": waiting\n\n", &banner("━━━━━\n"), &banner("llama-swap loading model"), &role]
            .concat();
    let streamed = play(vec![before.into(), events(9, 0, 1.0).into()], Duration::from_millis(100)).unwrap();
    assert!(streamed.reply.ttft_ms >= 100.0 && streamed.waited_for_load, "{streamed:?}");
    assert_eq!((streamed.reply.answer.as_str(), streamed.reply.reasoning.as_str()), ("ab", ""));
}

#[test]
fn every_spelling_of_a_stream_gives_the_same_reply() {
    let usual = events(9, 0, 1.0);
    let reply = |events: &str| without_client_times(play_events(events).unwrap().reply);
    for spelling in [
        usual.replace("data: ", "data:"),
        usual.replace('\n', "\r\n"),
        usual.replace("data: ", ": note\nevent: message\nid: 7\ndata: "),
        usual.replace("data: {", "data: {\ndata: "),
        usual.replace("data: [DONE]\n\n", ""),
        format!("\u{feff}{usual}"),
    ] {
        assert_eq!(reply(&spelling), reply(&usual), "{spelling}");
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_stream_may_be_cut_at_any_byte(size in 1..40usize) {
        let pieces = captured("ls-multibyte").chunks(size).map(<[u8]>::to_vec).collect();
        let reply = play(pieces, Duration::from_micros(20)).unwrap().reply;
        prop_assert!(!reply.answer.is_ascii());
        prop_assert_eq!(without_client_times(reply), without_client_times(replay("ls-multibyte").unwrap()));
    }
}
