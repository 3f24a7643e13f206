//! Whole sweeps against servers that fail, cache or hang.

use std::sync::Barrier;

use gpubench::run::{Metric, Phase};
use rustix::process::Signal;
use serde_json::json;

use crate::support::assert_has;
use crate::support::command::{Ended, Workspace, finish};
use crate::support::mock::{Call, serve, serve_chat};
use crate::support::processes::{send, wait_for_samples};
use crate::support::replies::{Counter, captured, event, events, token};

fn sweep(flags: &str, chat: impl Fn(&Call) + Send + Sync + 'static) -> (Workspace, Ended) {
    let workspace = Workspace::new();
    let ended = workspace.sweep(&format!("--endpoint {} {flags}", serve_chat(chat)));
    (workspace, ended)
}

#[test]
fn json_output_is_the_stored_summary_and_nothing_else() {
    let (workspace, ended) = sweep("--models all --loads 2 --json", Call::succeed);
    let summary = ended.with_code(0).json();
    assert_eq!(summary, workspace.summary());
    let cell = &summary["cells"][1];
    assert_eq!(
        json!([summary["format"], cell["model"], cell["case"], cell["image_size"], cell["concurrency"]]),
        json!([1, "b", "caption", 64, 1])
    );
    assert_eq!(cell["requests"], json!({"ok": 6, "failed": 0, "excluded": 0}));
    assert_eq!(
        cell["metrics"]["prefill_ms"],
        json!({"mean": 100.0, "p50": 100.0, "p90": 100.0, "p99": 100.0})
    );
    assert_eq!(cell["metrics"]["prefill_tokens_per_s"]["p50"], 7960.0);
    assert_eq!(summary["loads"][0].get("load_ms"), None, "this server loads nothing");
    assert_eq!(workspace.run().manifest.server.host, None, "this machine says nothing about an endpoint");
}

#[test]
fn a_failed_request_is_counted_with_its_cause_and_not_averaged_in() {
    let calls = Counter::default();
    let (workspace, ended) = sweep("--models a --requests 4", move |call| match calls.next() {
        0 | 1 => call.stream(&events(800, 0, 9000.0)),
        2 => call.respond(429, "too many requests"),
        3 => call.stream(&token("a")),
        _ => call.succeed(),
    });
    let problems = [
        "a: 1 request failed (rate_limited): HTTP 429: too many requests",
        "a: 1 request failed (truncated)",
    ];
    assert_has(&ended.with_code(1).stdout, &problems);
    let cell = &workspace.summary()["cells"][0];
    assert_eq!(cell["requests"], json!({"ok": 2, "failed": 2, "excluded": 0}));
    assert_eq!(cell["metrics"]["prefill_ms"]["mean"], 100.0);
}

#[test]
fn one_model_failing_does_not_stop_the_other() {
    let (workspace, ended) = sweep("--models a,b", |call| match call.json()["model"].as_str() {
        Some("a") => call.respond(500, "\u{1b}[2Jboom"),
        _ => call.succeed(),
    });
    let table = ended.with_code(1).stdout;
    assert_has(&table, &["0/3", "3/3", "a: 5 requests failed, 2 of them in warm-up (server_error)"]);
    assert!(!table.contains('\u{1b}'));
    assert_eq!(workspace.summary()["cells"][0]["metrics"], json!({}));
}

#[test]
fn when_nothing_succeeds_there_are_no_figures() {
    let output = sweep("--models a", |call| call.respond(429, "busy")).1.with_code(1).stdout;
    assert!(output.starts_with("No request gave a fair sample") && !output.contains("prefill"), "{output}");
}

#[test]
fn answers_from_a_cache_are_kept_and_excluded() {
    let (workspace, ended) = sweep("--models a", |call| call.write(captured("ls-cached-repeat")));
    assert_has(&ended.with_code(3).stdout, &["3 requests excluded: the server answered from its cache"]);
    assert_eq!(workspace.summary()["cells"][0]["requests"], json!({"ok": 0, "failed": 0, "excluded": 3}));
    assert!(workspace.requests().iter().all(|request| request.reply.is_some()));
}

#[test]
fn reusing_a_long_template_is_fair_but_reusing_the_picture_too_is_not() {
    let calls = Counter::default();
    let (workspace, ended) = sweep("--models a", move |call| match call.json()["max_tokens"].as_u64() {
        Some(1) => call.stream(&events(506, 500, 1.0)),
        _ => call.stream(&events(800, if calls.next() == 4 { 570 } else { 500 }, 100.0)),
    });
    ended.with_code(0);
    assert_eq!(workspace.summary()["cells"][0]["requests"], json!({"ok": 2, "failed": 0, "excluded": 1}));
}

#[test]
fn a_stalled_server_is_left_after_three_tries() {
    let (workspace, ended) = sweep("--models a --requests 50 --timeout 1s", Call::hang);
    assert_has(
        &ended.with_code(1).stdout,
        &["3 requests failed", "(stalled)", "49 of 50 requests did not run"],
    );
    assert_eq!(workspace.requests().len(), 3);
}

#[test]
fn concurrency_puts_that_many_requests_in_flight() {
    let (calls, all_four) = (Counter::default(), Barrier::new(4));
    let (workspace, ended) = sweep("--models a --concurrency 4 --requests 8 --timeout 20s", move |call| {
        if calls.next() > 0 {
            all_four.wait();
        }
        call.succeed();
    });
    ended.with_code(0);
    let count = |phase| workspace.requests().iter().filter(|request| request.phase == phase).count();
    assert_eq!([Phase::First, Phase::WarmUp, Phase::Measured].map(count), [1, 4, 8]);
}

#[test]
fn an_interrupted_sweep_saves_and_summarises_what_it_has() {
    for signal in [Signal::INT, Signal::TERM] {
        let calls = Counter::default();
        let url = serve_chat(move |call| if calls.next() < 4 { call.succeed() } else { call.hang() });
        let workspace = Workspace::new();
        let child = workspace.sweep_command(&format!("--endpoint {url} --models a")).spawn().unwrap();
        wait_for_samples(&workspace, 5);
        send(signal, &child);
        assert_has(&Ended::from(child.wait_with_output().unwrap()).with_code(130).stdout, &["2/3"]);
        assert_eq!(workspace.summary()["cells"][0]["requests"]["ok"], 2);
    }
}

#[test]
fn credentials_reach_the_server_and_nothing_else() {
    for (user, key, header) in [("", "secret\n", "Bearer secret"), ("me:secret@", "", "Basic bWU6c2VjcmV0")] {
        let url =
            serve_chat(
                move |call| {
                    if call.headers.contains(header) { call.succeed() } else { call.respond(401, "") }
                },
            );
        let workspace = Workspace::new();
        let mut command = workspace
            .sweep_command(&format!("--models a --endpoint={}", url.replace("//", &format!("//{user}"))));
        let ended = finish(command.env("GPUBENCH_API_KEY", key)).with_code(0);
        assert!(!(workspace.all_written() + &ended.stdout + &ended.stderr).contains("secret"));
    }
}

#[test]
fn a_loopback_endpoint_bypasses_the_proxy() {
    let proxy = serve(|call| call.respond(502, "the proxy was used"));
    let workspace = Workspace::new();
    let mut command = workspace.sweep_command("--models a");
    command.env("GPUBENCH_ENDPOINT", serve_chat(Call::succeed)).env("HTTP_PROXY", proxy);
    finish(command.env_remove("NO_PROXY").env_remove("no_proxy")).with_code(0);
}

#[test]
fn a_reply_that_never_begins_is_a_timeout_and_no_stall() {
    let ended =
        sweep("--models a --timeout 1s", |_| std::thread::sleep(std::time::Duration::from_secs(60))).1;
    assert_has(&ended.with_code(1).stdout, &["3 requests failed", "(timeout)"]);
}

#[test]
fn an_early_stop_with_no_usage_is_an_estimate_of_what_was_really_made() {
    for totals in [json!(null), json!({"prompt_tokens": 0, "completion_tokens": 0})] {
        let (workspace, ended) = sweep("--models a --max-tokens 128", move |call| {
            call.stream(&token("a"));
            std::thread::sleep(std::time::Duration::from_millis(50));
            call.write(
                token("b").repeat(4)
                    + &event(json!({"choices": [{"finish_reason": "stop"}], "usage": totals})),
            );
        });
        assert_has(&ended.with_code(0).stdout, &["-/~5", "~ marks estimates"]);
        let cell = &workspace.summary()["cells"][0];
        assert_eq!(
            json!([cell["estimated_requests"], cell["metrics"]["output_tokens"]["p99"]]),
            json!([3, 5.0])
        );
        for reply in workspace.requests().iter().filter_map(|request| request.fair_reply()) {
            let seconds = reply.chunk_gaps_us.iter().sum::<u64>() as f64 / 1e6;
            assert_eq!(
                Metric::DecodeTokensPerS.of(reply).map(f64::round),
                (seconds > 0.0).then(|| (4.0 / seconds).round())
            );
        }
    }
}

#[test]
fn one_model_with_two_served_names_is_timed_once() {
    let url = serve(|call| match call.route.as_str() {
        "GET /v1/models" => {
            call.respond(200, r#"{"data": [{"id": "a", "root": "org/m"}, {"id": "b", "root": "org/m"}]}"#)
        }
        "GET /version" => call.respond(200, r#"{"version": "0.11.0"}"#),
        "POST /v1/chat/completions" => call.succeed(),
        _ => call.respond(404, ""),
    });
    let workspace = Workspace::new();
    assert_has(
        &workspace.sweep(&format!("--endpoint {url} --models a,b")).with_code(2).stderr,
        &["`b` is the same model as `a`"],
    );
    assert_has(
        &workspace.sweep(&format!("--endpoint {url} --models all")).with_code(0).stderr,
        &["so it is left out"],
    );
    let manifest = workspace.run().manifest;
    assert_eq!(
        (manifest.plan.models, manifest.server.version),
        (vec!["a".to_owned()], Some("0.11.0".into()))
    );
}
