//! What a run records of where it came from, and what it must never record.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use gpubench::endpoint::{find_llama_server, without_secrets};
use proptest::prelude::*;

use crate::support::command::{Workspace, finish};
use crate::support::mock::{Call, serve_chat};
use crate::support::real::{TINY, take_turn, with_models};
use crate::support::rig::fake_library;
use crate::support::seeded;

#[test]
fn a_command_line_keeps_what_changes_speed() {
    let command = "# a note\n/app/llama-server --host 0.0.0.0 --port 5801 \\\n -m /m/q.gguf -ngl -1 --image-max-tokens 1024 -ot exps=CPU";
    assert_eq!(
        without_secrets(command).join(" "),
        "llama-server -m /m/q.gguf -ngl -1 --image-max-tokens 1024 -ot exps=CPU"
    );
    let docker =
        "docker run -e CUDA_VISIBLE_DEVICES=1 -e HF_TOKEN=x --rm vllm --api-key a b --max-model-len 4096";
    let expected = "docker run -e CUDA_VISIBLE_DEVICES=1 -e HF_TOKEN [hidden] --rm vllm --api-key [hidden] --max-model-len 4096";
    assert_eq!(without_secrets(docker).join(" "), expected);
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn no_way_of_passing_a_key_gets_it_into_a_file(
        key in "-?[a-zA-Z0-9_=+/-]{0,6}Zq7[a-zA-Z0-9_=+/-]{0,6}",
        way in prop::sample::select(&[
            "--api-key §", "--api-key=§", "--api-key '§'", "--api_key \"two x§\"", "--API-Key\n  §", "--api-key first x§",
            "-hft §", "--hf-token §", "-e HF_TOKEN=§", "-e ANYTHING=§", "--env=ANYTHING=§", "-e \"LLAMA_API_KEY=§\"",
            "--model-url https://me:§@host/m.gguf", "--model-url https://host/m.gguf?sig=§", "-H 'Authorization: Bearer x§'",
            "--config '{\"api_key\": \"§\"}'", "sh -c 'server --password §'", "--login sk-§", "# old: §",
        ][..]),
    ) {
        let kept = without_secrets(&format!("server -c 3072\n{}\n-np 1", way.replace('§', &key))).join(" ");
        prop_assert!(!kept.contains("Zq7") && kept.starts_with("server -c 3072") && kept.ends_with("-np 1"), "{}", kept);
    }
}

#[test]
fn a_run_names_the_commit_that_it_was_started_in() {
    let workspace = Workspace::new();
    let git = |arguments: &str| {
        let output =
            Command::new("git").args(arguments.split(' ')).current_dir(workspace.path("")).output().unwrap();
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    git("init --quiet");
    git(
        "-c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit --allow-empty --message=start",
    );
    workspace.sweep(&format!("--endpoint {} --models a --seed 7", serve_chat(Call::succeed))).with_code(0);
    let manifest = workspace.run().manifest;
    assert_eq!(
        (manifest.git_commit, manifest.plan.seed, manifest.workload_hash.len()),
        (Some(git("rev-parse HEAD")), 7, 64)
    );
    assert_eq!(manifest.gpubench_version, env!("CARGO_PKG_VERSION"));
}

#[test]
#[ignore = "needs llama-server"]
fn a_card_is_named_only_when_the_engine_uses_it() {
    let (_turn, workspace) = (take_turn(), with_models(&[("tiny", TINY)]));
    // The real engine runs, from a folder whose fake libraries say what it offers.
    std::fs::create_dir(workspace.path("engine")).unwrap();
    for name in ["libnvidia-ml.so.1", "libcuda.so.1", "libggml-base.so", "libggml-cuda.so"] {
        std::fs::copy(fake_library(), workspace.path("engine").join(name)).unwrap();
    }
    let script = format!(
        "#!/bin/sh\nunset LD_LIBRARY_PATH\nexec '{}' \"$@\"\n",
        find_llama_server(None).unwrap().display()
    );
    std::fs::write(workspace.path("engine/run"), script).unwrap();
    std::fs::set_permissions(workspace.path("engine/run"), PermissionsExt::from_mode(0o755)).unwrap();

    let t4 = "name=Tesla T4;pci=0000:3b:00.0;uuid=1;total=15360";
    for (offered, expected) in [("", vec![]), ("name=Tesla T4", vec!["Tesla T4"])] {
        let _ = std::fs::remove_dir_all(workspace.path("run"));
        let mut command = workspace
            .sweep_command("--models-dir models --models tiny --max-tokens 2 --llama-server engine/run");
        command.envs([
            ("NVML_CARDS", t4),
            ("CUDA_CARDS", t4),
            ("GGML_CUDA_CARDS", offered),
            ("HF_TOKEN", "hf_secret"),
        ]);
        finish(command.env("LD_LIBRARY_PATH", workspace.path("engine"))).with_code(0);
        let gpus = workspace.run().manifest.server.host.unwrap().gpus.unwrap();
        assert_eq!(gpus.iter().map(|gpu| gpu.name.as_str()).collect::<Vec<_>>(), expected);
    }
    let engine = workspace.run().summary().loads.remove(0).load.engine.unwrap();
    assert!(
        engine.build.is_some() && engine.flags.join(" ").contains("--model ./tiny/model.gguf"),
        "{engine:?}"
    );
    assert!(!workspace.all_written().contains("secret"));
}
