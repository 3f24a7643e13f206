//! Real runtimes, on a machine that need not have a GPU.

use std::path::PathBuf;

use gpubench::models::cache_dir;
use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::command::{Workspace, finish};
use crate::support::rig::fake_library;

fn lavapipe() -> PathBuf {
    let manifests = std::fs::read_dir("/usr/share/vulkan/icd.d").unwrap().map(|entry| entry.unwrap().path());
    let is_ours =
        |name: &str| name == "lvp_icd.json" || name == format!("lvp_icd.{}.json", std::env::consts::ARCH);
    manifests.into_iter().find(|path| is_ours(path.file_name().unwrap().to_str().unwrap())).unwrap()
}

fn discover(flags: &str, manifests: &[PathBuf], variables: &[(&str, &str)]) -> Value {
    let workspace = Workspace::new();
    let mut command = workspace.command(&format!("discover --json {flags}"));
    command.env_remove("VK_DRIVER_FILES").env("VK_ICD_FILENAMES", std::env::join_paths(manifests).unwrap());
    finish(command.envs(variables.iter().copied())).with_code(0).json()
}

#[track_caller]
fn assert_only_software(document: &Value, status: &str) {
    assert_eq!(
        (&document["devices"], &document["probes"][0]["status"]),
        (&json!([]), &json!(status)),
        "{document:#}"
    );
    assert_eq!(document["software_renderers"].as_array().unwrap().len(), 1, "{document:#}");
    assert_has(&document["software_renderers"].to_string(), &["llvmpipe"]);
}

#[test]
#[ignore = "needs mesa-vulkan-drivers"]
fn lavapipe_listed_twice_is_one_software_renderer_and_no_gpu() {
    assert_only_software(&discover("--probes vulkan", &[lavapipe(), lavapipe()], &[]), "ok");
}

#[test]
#[ignore = "needs mesa-vulkan-drivers"]
fn lavapipe_is_still_found_beside_a_driver_that_crashes_the_real_loader() {
    let workspace = Workspace::new();
    let manifest = json!({"file_format_version": "1.0.0", "ICD": {"library_path": fake_library(), "api_version": "1.3.0"}});
    std::fs::write(workspace.path("crashing.json"), manifest.to_string()).unwrap();
    let document = discover("--probes vulkan", &[workspace.path("crashing.json"), lavapipe()], &[]);
    assert_only_software(&document, "crashed");
    assert_has(&document["probes"].to_string(), &["the bad driver is", "crashing.json"]);
}

#[test]
#[ignore = "needs conda-forge's llama.cpp and mesa-vulkan-drivers"]
fn real_ggml_calls_lavapipe_a_gpu_and_is_not_believed() {
    let variables = [("GGML_VK_VISIBLE_DEVICES", "0"), ("CUDA_VISIBLE_DEVICES", "")];
    let folder = cache_dir().join("llama.cpp/lib");
    let workspace = Workspace::new();
    std::os::unix::fs::symlink(&folder, workspace.path("engine")).unwrap();
    let mut command = workspace.command("discover --json --probes ggml --lib-dir engine");
    command.env_remove("VK_DRIVER_FILES").env("VK_ICD_FILENAMES", lavapipe()).envs(variables);
    let document = finish(&mut command).with_code(0).json();
    // conda-forge's CUDA builds have no Vulkan.
    if folder.join("libggml-vulkan.so").exists() {
        assert_only_software(&document, "ok");
    }
    assert_has(&document["probes"][0]["detail"].to_string(), &["no GPU", "llama.cpp/lib"]);
}

#[test]
#[ignore = "needs libamdhip64"]
fn real_hip_answers_that_it_sees_no_card() {
    let document = discover("--probes hip", &[], &[("ROCR_VISIBLE_DEVICES", "-1")]);
    assert_eq!(
        (&document["probes"][0]["status"], &document["probes"][0]["detail"]),
        (&json!("ok"), &json!("no GPU"))
    );
}
