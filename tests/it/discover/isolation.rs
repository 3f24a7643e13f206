//! Whatever a driver does costs its own probe alone.

use rustix::process::Signal;
use serde_json::json;

use super::{BUSY_T4, RADEON, two_t4s, with_radeon};
use crate::support::assert_has;
use crate::support::command::{Workspace, finish};
use crate::support::processes::{living_in, send, wait_until};
use crate::support::rig::{GIB, Rig, backends, columns, fake_library, probe};

#[test]
fn a_driver_that_misbehaves_costs_its_own_probe_and_leaves_no_process() {
    for (fault, status, detail) in [
        ("segfault", "crashed", "SIGSEGV"),
        ("abort", "crashed", "driver assertion failed"),
        ("exit", "crashed", "exit status: 0"),
        ("hang", "timeout", "no answer within 3s"),
        ("802", "failed", "cuInit gave error 802"),
        ("flood", "ok", "2 devices"),
        ("fork", "ok", "2 devices"),
        ("daemon", "ok", "2 devices"),
    ] {
        let document =
            two_t4s().env("CUDA_FAULT", fault).discover(if fault == "hang" { "--timeout 3s" } else { "" });
        assert_eq!(probe(&document, "cuda")["status"], status, "{fault}");
        assert_has(probe(&document, "cuda")["detail"].as_str().unwrap(), &[detail]);
        assert_eq!(columns(&document["devices"], "free_memory"), json!([14 * GIB, 4 * GIB]), "{fault}");
    }
}

#[test]
fn a_probe_that_cannot_be_reaped_does_not_hold_discover_up() {
    let rig = two_t4s().env("CUDA_FAULT", "stuck");
    let mut child = rig.command("--json --timeout 3s --probes nvml,cuda").spawn().unwrap();
    wait_until("discover returns", || child.try_wait().unwrap().is_some());
    let document =
        crate::support::command::Ended::from(child.wait_with_output().unwrap()).with_code(0).json();
    assert_eq!(columns(&document["probes"], "status"), json!(["ok", "timeout"]));
    wait_until("nothing is left", || living_in(&rig.workspace).is_empty());
}

#[test]
fn when_rocm_hangs_or_aborts_the_card_is_still_listed_from_sysfs_and_vulkan() {
    for (fault, status) in [("hang", "timeout"), ("abort", "crashed")] {
        let document = with_radeon(Rig::new())
            .hip(&[RADEON])
            .vulkan(&[RADEON])
            .env("HIP_FAULT", fault)
            .discover("--timeout 3s");
        assert_eq!(probe(&document, "hip")["status"], status);
        assert_eq!(
            columns(&document["devices"], "gfx_target preferred status"),
            json!([["gfx1031", "Vulkan", "usable"]])
        );
    }
}

#[test]
fn after_a_vulkan_crash_each_driver_is_tried_alone() {
    let document =
        Rig::new().vulkan(&[RADEON]).env("VK_DRIVER_FILES", "/icd/bad.json:/icd/good.json").discover("");
    assert_eq!(probe(&document, "vulkan")["status"], "crashed");
    assert_has(
        probe(&document, "vulkan")["detail"].as_str().unwrap(),
        &["the bad driver is /icd/bad.json", "1 device"],
    );
    assert_eq!(backends(&document["devices"]), ["Vulkan 0"]);
}

#[test]
fn a_drivers_output_is_bounded_and_shown_only_on_request() {
    let rig = two_t4s().env("CUDA_FAULT", "flood");
    assert!(!rig.discover("").to_string().contains("noise"));
    let document = rig.discover("--verbose");
    assert_eq!(probe(&document, "nvml")["stderr"], "a banner on stdout\n");
    assert_eq!(probe(&document, "cuda")["stderr"].as_str().unwrap().len(), 16 << 10);
    assert_has(&finish(&mut rig.command("--verbose")).stdout, &["\n    a banner on stdout"]);
}

#[test]
fn a_hung_probe_dies_with_a_killed_gpubench() {
    let rig = two_t4s().env("CUDA_FAULT", "hang");
    let mut child = rig.command("--probes cuda --timeout 5m").spawn().unwrap();
    wait_until("the probe runs", || living_in(&rig.workspace).len() == 2);
    send(Signal::KILL, &child);
    child.wait().unwrap();
    wait_until("the probe is gone", || living_in(&rig.workspace).is_empty());
}

#[test]
fn a_library_in_the_current_folder_is_never_loaded() {
    let workspace = Workspace::new();
    std::fs::copy(fake_library(), workspace.path("libcuda.so.1")).unwrap();
    let loads_the_fake = |flags: &str| {
        let mut command = workspace.command(&format!("discover --probes cuda --verbose {flags}"));
        finish(command.env("LD_LIBRARY_PATH", ":.").env("CUDA_CARDS", BUSY_T4))
            .with_code(0)
            .stdout
            .contains("a banner")
    };
    assert!(!loads_the_fake("") && loads_the_fake("--lib-dir ."));
}
