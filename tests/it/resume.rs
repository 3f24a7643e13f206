//! Nothing is lost: a run that was cut short can be finished.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use gpubench::run::{Phase, Run};
use proptest::prelude::*;
use rustix::process::Signal;
use serde_json::json;

use crate::support::command::{Ended, Workspace, finish};
use crate::support::mock::{Call, serve, serve_chat};
use crate::support::processes::{send, wait_for_samples};
use crate::support::real::{TINY, take_turn, with_models};
use crate::support::{assert_has, seeded};

fn resume(workspace: &Workspace, flags: &str) -> Ended {
    finish(&mut workspace.command(&format!("sweep --resume run {flags}")))
}

fn samples(workspace: &Workspace) -> Vec<u8> {
    fs::read(workspace.path("run/samples.jsonl")).unwrap()
}

/// Every cell has done each of its requests once for each planned load, and no more.
#[track_caller]
fn assert_complete(workspace: &Workspace) {
    let (Run { manifest, .. }, requests) = (workspace.run(), workspace.requests());
    for cell in &manifest.plan.cells {
        let own = requests.iter().filter(|request| request.cell == *cell && request.fair_reply().is_some());
        let mut indexes: Vec<u32> = own.map(|request| request.index).collect();
        indexes.sort();
        let expected =
            (0..manifest.plan.requests).flat_map(|index| vec![index; manifest.plan.loads as usize]);
        assert_eq!(indexes, expected.collect::<Vec<_>>(), "{cell:?}");
    }
    assert_eq!(workspace.summary(), json!(workspace.run().summary()));
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_run_cut_at_any_byte_is_finished_and_keeps_every_whole_line(cuts: [prop::sample::Index; 2], at_line_end: bool) {
        let workspace = Workspace::new();
        let flags = "--models a,b --loads 2 --image-size none --concurrency 1,2";
        workspace.sweep(&format!("--endpoint {} {flags}", serve_chat(Call::succeed))).with_code(0);
        for cut in cuts {
            let whole = samples(&workspace);
            let cut = cut.index(whole.len() + 1);
            let line_end = whole[..cut].iter().rposition(|&byte| byte == b'\n');
            // The second kind of cut loses only a line's last byte, and so no sample.
            fs::write(workspace.path("run/samples.jsonl"), &whole[..line_end.filter(|_| at_line_end).unwrap_or(cut)]).unwrap();
            resume(&workspace, "").with_code(0);
            prop_assert!(samples(&workspace).starts_with(&whole[..line_end.map_or(0, |end| end + 1)]));
            assert_complete(&workspace);
        }
    }
}

#[test]
#[ignore = "needs llama-server"]
fn after_kill_9_a_local_run_goes_on_in_a_new_load_from_any_folder() {
    let (_turn, workspace) = (take_turn(), with_models(&[("tiny", TINY)]));
    let flags = "--models-dir models --models tiny --loads 2 --requests 40 --max-tokens 16 --ctx-size 512";
    let mut child = workspace.sweep_command(flags).spawn().unwrap();
    wait_for_samples(&workspace, 5);
    assert_has(&resume(&workspace, "").with_code(2).stderr, &["another sweep is writing"]);
    send(Signal::KILL, &child);
    child.wait().unwrap();

    let mut command = workspace.command("sweep --resume");
    finish(command.arg(workspace.path("run")).current_dir("/")).with_code(0);
    assert_complete(&workspace);
    let loads = workspace.run().summary().loads;
    let firsts = workspace.requests().iter().filter(|request| request.phase == Phase::First).count();
    assert!(
        firsts == loads.len() && (0..).zip(&loads).all(|(index, load)| load.load.load == index),
        "{loads:?}"
    );
    assert_eq!(loads.last().unwrap().load.engine.as_ref().unwrap().context, Some(512));
}

#[test]
fn a_full_disk_says_how_to_go_on() {
    let workspace = Workspace::new();
    let flags = format!("--endpoint {} --models a --image-size none --out run", serve_chat(Call::succeed));
    let mut limited = workspace.command_of("/bin/sh".as_ref(), "-c");
    // A limit on file size fails a write half-way, as a full disk does.
    limited
        .arg(format!("trap '' XFSZ; ulimit -f 10; exec \"$0\" sweep {flags}"))
        .arg(env!("CARGO_BIN_EXE_gpubench"));
    assert_has(&finish(&mut limited).with_code(3).stderr, &["cannot write", "gpubench sweep --resume run"]);
    assert!(!samples(&workspace).is_empty() && !workspace.path("run/summary.json").exists());
    resume(&workspace, "").with_code(0);
    assert_complete(&workspace);
}

#[test]
fn a_finished_run_needs_no_server_and_an_unfinished_one_needs_the_same_server() {
    let upgraded = Arc::new(AtomicBool::new(false));
    let is_upgraded = upgraded.clone();
    let url = serve(move |call| match call.route.as_str() {
        "GET /v1/models" => call.respond(200, r#"{"data": [{"id": "a"}]}"#),
        "GET /version" => {
            call.respond(200, &json!({"version": is_upgraded.load(Ordering::SeqCst).to_string()}).to_string())
        }
        "POST /v1/chat/completions" if call.headers.contains("Bearer wrong") => call.respond(401, ""),
        "POST /v1/chat/completions" => call.succeed(),
        _ => call.respond(404, ""),
    });
    let workspace = Workspace::new();
    let table = workspace.sweep(&format!("--endpoint {url} --models a")).with_code(0).stdout;
    upgraded.store(true, Ordering::SeqCst);
    let whole = samples(&workspace);
    assert_eq!((resume(&workspace, "").with_code(0).stdout, &samples(&workspace)), (table, &whole));

    fs::write(workspace.path("run/samples.jsonl"), &whole[..whole.len() - 10]).unwrap();
    for (flags, refusal) in [
        ("", "version or hardware has changed"),
        ("--endpoint 127.0.0.1:1", "names another"),
        ("--requests 9", "cannot be used with"),
    ] {
        assert_has(&resume(&workspace, flags).with_code(2).stderr, &[refusal]);
    }
    upgraded.store(false, Ordering::SeqCst);
    finish(workspace.command("sweep --resume run").env("GPUBENCH_API_KEY", "wrong")).with_code(2);
    resume(&workspace, &format!("--endpoint {url}/v1")).with_code(0);
    assert_complete(&workspace);
}

#[test]
fn damage_before_the_last_line_is_named_and_nothing_is_cut() {
    let workspace = Workspace::new();
    assert_has(&resume(&workspace, "").with_code(2).stderr, &["a folder that a sweep wrote"]);
    workspace.sweep(&format!("--endpoint {} --models a", serve_chat(Call::succeed))).with_code(0);
    let damaged = [b"{\"kind\":\n", &samples(&workspace)[..]].concat();
    fs::write(workspace.path("run/samples.jsonl"), &damaged).unwrap();
    assert_has(&resume(&workspace, "").with_code(2).stderr, &["the line at byte 0 is not a sample"]);
    assert_eq!(samples(&workspace), damaged);
}
