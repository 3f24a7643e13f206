//! Ollama, through its own API.

use std::fs;
use std::process::Command;

use gpubench::models::cache_dir;
use gpubench::run::{Metric, ServerKind};
use serde_json::json;

use crate::support::command::Workspace;
use crate::support::mock::serve;
use crate::support::real::{SMOLVLM, UsersServer, take_turn};
use crate::support::replies::captured;
use crate::support::{assert_close, assert_has};

/// Answers every chat that has a message with a captured reply.
fn replaying(capture: &'static str) -> String {
    serve(move |call| match call.route.as_str() {
        "GET /v1/models" => call.respond(200, r#"{"data": [{"id": "smol:latest"}]}"#),
        "GET /api/tags" => call.respond(200, r#"{"models": [{"name": "smol:latest", "digest": "40"}]}"#),
        "GET /api/ps" => call.respond(200, r#"{"models": []}"#),
        "POST /api/show" => call.respond(200, r#"{"capabilities": ["completion", "vision"]}"#),
        "POST /api/chat" if call.json()["messages"] == json!([]) => call.respond(200, "{}"),
        "POST /api/chat" => call.write(captured(capture)),
        _ => call.respond(404, "404 page not found"),
    })
}

#[test]
fn prefill_includes_the_vision_encoder_and_is_absent_where_it_may_include_a_queue() {
    let workspace = Workspace::new();
    workspace
        .sweep(&format!("--endpoint {} --models smol --concurrency 1,2", replaying("ollama-native-stream")))
        .with_code(0);
    let cells = workspace.run().summary().cells;
    // Ollama's own `prompt_eval_duration` says 323 ms.
    assert_close(cells[0].metrics[&Metric::PrefillMs].p50, 10_448.130_219 - 1_046.066_135 - 10.824_644);
    assert_close(cells[0].metrics[&Metric::DecodeTokensPerS].p50, 1.0 / 0.010_824_644);
    assert_eq!(
        (cells[0].metrics[&Metric::PromptTokens].p50, cells[1].metrics.get(&Metric::PrefillMs)),
        (88.0, None)
    );
}

#[test]
fn thinking_is_generated_text_and_a_dead_runner_is_an_error_event() {
    let workspace = Workspace::new();
    workspace
        .sweep(&format!("--endpoint {} --models smol", replaying("ollama-native-thinking")))
        .with_code(0);
    assert_eq!(workspace.requests()[0].reply.as_ref().unwrap().reasoning, "The first");
    let ended = Workspace::new()
        .sweep(&format!("--endpoint {} --models smol", replaying("ollama-native-runner-killed-midstream")));
    assert_has(&ended.with_code(1).stdout, &["(error_event)", "unexpected EOF"]);
}

#[test]
#[ignore = "needs Ollama and SmolVLM"]
fn real_ollama_reloads_smolvlm_and_is_not_fooled_by_names_text_models_or_long_prompts() {
    let (_turn, workspace) = (take_turn(), Workspace::new());
    let ollama = |address: &str, arguments: &str| {
        let mut command = Command::new(cache_dir().join("ollama/bin/ollama"));
        command.args(arguments.split(' ')).current_dir(workspace.path("")).env("HOME", workspace.path(""));
        command
            .env("OLLAMA_HOST", address)
            .env("OLLAMA_MODELS", workspace.path("store"))
            .env("OLLAMA_NO_CLOUD", "1");
        command
    };
    let server = UsersServer::run(&workspace, "inference compute", |port| {
        ollama(&format!("127.0.0.1:{port}"), "serve")
    });
    let from = |file| format!("FROM {}\n", cache_dir().join(SMOLVLM).join(file).display());
    fs::write(workspace.path("vision"), from("model.gguf") + &from("mmproj.gguf")).unwrap();
    fs::write(workspace.path("text"), from("model.gguf")).unwrap();
    for arguments in ["create smol -f vision", "create text -f text", "cp smol twin"] {
        assert!(ollama(&server.url, arguments).output().unwrap().status.success(), "{arguments}");
    }

    let flags = format!("--endpoint {} --max-tokens 8 --requests 2", server.url);
    for (models, refusal) in
        [("smol,smol:latest", "same model"), ("smol,twin", "same model"), ("text", "cannot see pictures")]
    {
        assert_has(&workspace.sweep(&format!("{flags} --models {models}")).with_code(2).stderr, &[refusal]);
    }
    let mut too_long =
        workspace.sweep_command(&format!("{flags} --models text --image-size none --out long"));
    let ended =
        crate::support::command::finish(too_long.arg("--prompt").arg("word ".repeat(9000))).with_code(1);
    assert_has(&ended.stdout, &["exceeds the context length"]);

    workspace.sweep(&format!("{flags} --models all --loads 2")).with_code(0);
    let run = workspace.run();
    assert_eq!(
        (run.manifest.server.kind, &run.manifest.plan.models[..]),
        (ServerKind::Ollama, &["smol:latest".to_owned()][..])
    );
    let starts = fs::read_to_string(workspace.path("users-server.log"))
        .unwrap()
        .matches("llama runner started")
        .count();
    assert!(starts >= 3 && run.summary().loads.iter().all(|load| load.load.load_ms.is_some()), "{starts}");
    // From a cache, or without the encoder, prefill would be a small part of the first request's.
    let prefills: Vec<f64> = workspace
        .requests()
        .iter()
        .map(|request| Metric::PrefillMs.of(request.reply.as_ref().unwrap()).unwrap())
        .collect();
    assert!(
        prefills.len() == 8 && prefills.iter().all(|prefill| *prefill > prefills[0] / 10.0),
        "{prefills:?}"
    );
}
