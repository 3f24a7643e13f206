//! Each thing that can be wrong gets one diagnosis, with its fix.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::{Value, json};

use super::{BUSY_T4, IDLE_T4, RADEON, two_t4s, with_radeon};
use crate::support::assert_has;
use crate::support::command::finish;
use crate::support::rig::{Rig, columns, probe};

#[track_caller]
fn assert_diagnosis(document: &Value, statuses: &[&str], kind: &str, parts: &[&str]) {
    assert_eq!(columns(&document["devices"], "status"), json!(statuses), "{document:#}");
    assert_eq!(columns(&document["diagnoses"], "kind"), json!([kind]), "{document:#}");
    assert_has(&document["diagnoses"][0].to_string(), parts);
}

/// Root may open anything, so as root the command runs as nobody.
fn discover_without_access(rig: Rig, node: &str) -> (Value, u32) {
    let rig = rig.file("root/dev/kfd", "").file("root/dev/dri/renderD128", "");
    let path = |name: &str| rig.workspace.path(name);
    assert!(
        Command::new("cp")
            .arg(env!("CARGO_BIN_EXE_gpubench"))
            .arg(path("gpubench"))
            .status()
            .unwrap()
            .success()
    );
    assert!(Command::new("chmod").args(["-R", "a+rwX"]).arg(path("")).status().unwrap().success());
    let node = path(&format!("root{node}"));
    fs::set_permissions(&node, Permissions::from_mode(0o000)).unwrap();
    let mut command = rig.command_of(&path("gpubench"), "--json");
    if rustix::process::geteuid().is_root() {
        command.uid(65534).gid(65534);
    }
    (finish(&mut command).with_code(0).json(), node.metadata().unwrap().gid())
}

#[test]
fn a_card_on_the_bus_that_no_library_sees() {
    for (driver, advice) in [
        ("nvidia", "libcuda"),
        ("", "No kernel driver"),
        ("vfio-pci", "virtual machine"),
        ("nouveau", "nouveau"),
    ] {
        let rig =
            Rig::new().on_bus("0000:01:00.0", "10DE:2704", driver).on_bus("0000:02:00.0", "1A03:2000", "ast");
        let document = rig.discover("");
        assert_diagnosis(&document, &["unusable"], "no_library", &["0000:01:00.0", advice]);
        assert_eq!(document["devices"][0]["name"], "NVIDIA GeForce RTX 4080 (AD103)");
    }
}

#[test]
fn nothing_is_blamed_on_a_probe_that_was_not_run() {
    let document = two_t4s().discover("--probes nvml,pci");
    assert_eq!(
        (columns(&document["devices"], "status"), &document["diagnoses"]),
        (json!(["unchecked", "unchecked"]), &json!([]))
    );
}

#[test]
fn a_driver_and_library_mismatch_after_an_update() {
    let document = two_t4s().env("NVML_FAULT", "18").env("CUDA_FAULT", "803").discover("");
    assert_diagnosis(
        &document,
        &["unusable"; 2],
        "driver_mismatch",
        &["Reboot", "0000:3b:00.0", "0000:af:00.0"],
    );
}

#[test]
fn cuinit_999_after_a_suspend() {
    let document = two_t4s().vulkan(&[BUSY_T4, IDLE_T4]).env("CUDA_FAULT", "999").discover("");
    assert_diagnosis(&document, &["unusable"; 2], "cuda_init_failed", &["modprobe nvidia_uvm"]);
}

#[test]
fn a_stub_libcuda_alone_or_ahead_of_the_real_one() {
    assert_diagnosis(
        &two_t4s().env("CUDA_FAULT", "34").discover(""),
        &["unusable"; 2],
        "stub_library",
        &["LD_LIBRARY_PATH"],
    );
    let document = two_t4s().library("stubs/libcuda.so.1").discover("--lib-dir stubs");
    assert_diagnosis(&document, &["usable"; 2], "stub_library", &[]);
    assert_diagnosis(&Rig::new().cuda(&[]).env("CUDA_FAULT", "34").discover(""), &[], "stub_library", &[]);
}

#[test]
fn no_access_to_kfd_in_a_container() {
    let (document, group) =
        discover_without_access(with_radeon(Rig::new()).hip(&[]).in_container(), "/dev/kfd");
    assert_diagnosis(&document, &["blocked"], "no_access", &["/dev/kfd", &format!("--group-add {group}")]);
}

#[test]
fn no_access_to_a_render_node() {
    let rig = Rig::new().drm(0, "0000:03:00.0", "8086:E20B", "xe", &[]).vulkan(&[]);
    let (document, group) = discover_without_access(rig, "/dev/dri/renderD128");
    assert_diagnosis(
        &document,
        &["blocked"],
        "no_access",
        &["/dev/dri/renderD128", &format!("usermod -aG {group}")],
    );
}

#[test]
fn no_access_to_nvidias_nodes() {
    let document = two_t4s().env("NVML_FAULT", "4").env("CUDA_FAULT", "304").discover("");
    assert_diagnosis(&document, &["blocked"; 2], "no_access", &["/dev/nvidiactl"]);
}

#[test]
fn a_container_started_without_the_gpu() {
    let kind = "container_without_gpu";
    let nvidia = Rig::new().on_bus("0000:01:00.0", "10DE:2330", "nvidia").in_container();
    assert_diagnosis(&nvidia.discover(""), &["blocked"], kind, &["--gpus all"]);
    let amd = with_radeon(Rig::new()).file("root/dev/null", "").in_container();
    assert_diagnosis(&amd.discover(""), &["blocked"], kind, &["--device /dev/kfd"]);
    assert_diagnosis(&Rig::new().in_container().discover(""), &[], kind, &["If its host has a GPU"]);

    let given_one =
        two_t4s().nvml(&[BUSY_T4]).cuda(&[BUSY_T4]).env("CUDA_VISIBLE_DEVICES", "0").in_container();
    assert_diagnosis(&given_one.discover(""), &["usable", "blocked"], kind, &["0000:af:00.0"]);
}

#[test]
fn a_driver_too_old_for_the_engines_cuda() {
    let document = two_t4s().engine("cuda_v13", "cuda", &[]).discover("");
    assert_diagnosis(&document, &["unusable"; 2], "driver_too_old", &["needs CUDA 13", "supports only 12.4"]);
}

#[test]
fn a_gfx_target_that_the_rocm_build_lacks() {
    let rig = || {
        let rig = with_radeon(Rig::new()).hip(&[RADEON]);
        ["gfx90a-xnack+", "gfx1030"].iter().fold(rig, |rig, target| {
            rig.file(&format!("lib/rocblas/library/TensileLibrary_lazy_{target}.dat"), "")
        })
    };
    let parts = ["lacks gfx1031; it has gfx1030, gfx90a.", "HSA_OVERRIDE_GFX_VERSION=10.3.0"];
    assert_diagnosis(&rig().discover(""), &["unusable"], "unsupported_gfx_target", &parts);
    assert_eq!(
        columns(&rig().vulkan(&[RADEON]).discover("")["devices"], "status preferred"),
        json!([["usable", "Vulkan"]])
    );

    let overridden = rig().env("HSA_OVERRIDE_GFX_VERSION", "10.3.0").discover("");
    assert_eq!(
        (columns(&overridden["devices"], "gfx_target preferred"), &overridden["diagnoses"]),
        (json!([["gfx1030", "ROCm"]]), &json!([]))
    );
}

#[test]
fn an_engine_that_would_run_on_the_cpu() {
    let document =
        two_t4s().library("lib/libggml-base.so").file("lib/libggml-cuda.so", "not a library").discover("");
    assert_diagnosis(&document, &["usable"; 2], "not_in_engine", &["Use a build with CUDA"]);
    assert_has(probe(&document, "ggml")["detail"].as_str().unwrap(), &["its CUDA backend does not load"]);
}
