//! `discover`, through the real FFI path and real child processes.

use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::command::{Workspace, finish};
use crate::support::processes::{living_in, send, wait_until};

const GIB: u64 = 1 << 30;

fn fake_drivers() -> &'static Path {
    static BUILT: OnceLock<tempfile::TempDir> = OnceLock::new();
    let folder = BUILT.get_or_init(|| {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/support/drivers.c");
        let first = folder.path().join("libnvidia-ml.so.1");
        assert!(
            Command::new("cc")
                .args(["-shared", "-fPIC", source, "-o"])
                .arg(&first)
                .status()
                .unwrap()
                .success()
        );
        for name in ["libcuda.so.1", "libvulkan.so.1"] {
            std::fs::copy(&first, folder.path().join(name)).unwrap();
        }
        folder
    });
    folder.path()
}

fn command(workspace: &Workspace, flags: &str, faults: &[(&str, &str)]) -> Command {
    let mut command = workspace.command(&format!("discover {flags}"));
    command
        .arg("--lib-dir")
        .arg(fake_drivers())
        .envs(faults.iter().copied())
        .env_remove("CUDA_VISIBLE_DEVICES");
    command
}

fn discover(flags: &str, faults: &[(&str, &str)]) -> Value {
    let workspace = Workspace::new();
    let document = finish(&mut command(&workspace, &format!("--json {flags}"), faults)).with_code(0).json();
    wait_until("no probe is left", || living_in(&workspace).is_empty());
    assert!(workspace.is_empty(), "a core dump was written");
    document
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn three_libraries_with_three_orders_give_one_row_for_each_card() {
    let document = discover("", &[]);
    assert_eq!(document["format"], 1);
    assert_eq!(column(&document["probes"], "status"), json!(["ok", "ok", "ok"]));
    assert_eq!(
        column(&document["devices"], "device_id"),
        json!(["0000:af:00.0", "0000:3b:00.0", "0000:00:02.0"])
    );
    let idle_t4 = json!({
        "name": "Tesla T4", "vendor": "NVIDIA", "device_id": "0000:af:00.0",
        "uuid": "GPU-bb000000-0000-0000-0000-000000000000", "integrated": false,
        "total_memory": 15 * GIB, "free_memory": 14 * GIB, "compute_capability": "7.5",
        "driver_version": "580.178.04", "preferred": "CUDA",
        "backends": [{"library": "NVML", "index": 1}, {"library": "CUDA", "index": 0}, {"library": "Vulkan", "index": 2}],
    });
    assert_eq!(document["devices"][0], idle_t4);
}

#[test]
fn vulkan_counts_host_heaps_only_for_an_integrated_gpu() {
    let devices = &discover("--probes vulkan", &[])["devices"];
    assert_eq!(column(devices, "integrated"), json!([false, false, true]));
    assert_eq!(column(devices, "total_memory"), json!([15 * GIB, 15 * GIB, 32 * GIB]));
    assert_eq!(column(devices, "free_memory"), json!([14 * GIB, 4 * GIB, 27 * GIB]));
}

#[test]
fn cuda_alone_leaves_free_memory_unknown() {
    let document = discover("--probes cuda", &[]);
    assert_eq!(column(&document["probes"], "name"), json!(["cuda"]));
    assert_eq!(column(&document["devices"], "free_memory"), json!([null, null]));
    assert_eq!(column(&document["devices"], "compute_capability"), json!(["7.5", "7.5"]));
}

#[test]
fn the_table_lists_each_card_within_80_columns() {
    let table = finish(&mut command(&Workspace::new(), "", &[])).with_code(0).stdout;
    let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&words, &["Tesla T4 0000:af:00.0 CUDA 0 7.5 14.0 15.0", "(integrated)"]);
    assert!(table.lines().all(|line| line.chars().count() <= 80), "{table}");
}

#[test]
fn a_driver_that_misbehaves_costs_its_own_probe_alone() {
    for (fault, status, detail) in [
        ("segfault", "crashed", "SIGSEGV"),
        ("abort", "crashed", "driver assertion failed"),
        ("exit", "crashed", "exit status: 0"),
        ("hang", "timeout", "no answer within 3s"),
        ("34", "failed", "stub"),
        ("999", "failed", "cuInit gave error 999"),
        ("100", "ok", "no GPU"),
        ("flood", "ok", "2 devices"),
        ("fork", "ok", "2 devices"),
    ] {
        let document = discover(if fault == "hang" { "--timeout 3s" } else { "" }, &[("FAKE_CUDA", fault)]);
        assert_eq!(column(&document["probes"], "status"), json!(["ok", status, "ok"]), "{fault}");
        assert_has(document["probes"][1]["detail"].as_str().unwrap(), &[detail]);
        assert_eq!(
            column(&document["devices"], "free_memory"),
            json!([14 * GIB, 4 * GIB, 27 * GIB]),
            "{fault}"
        );
    }
}

#[test]
fn a_lost_card_does_not_hide_the_other() {
    let document = discover("--probes nvml", &[("FAKE_NVML", "lost")]);
    assert_eq!(column(&document["devices"], "device_id"), json!(["0000:af:00.0"]));
    assert_has(document["probes"][0]["detail"].as_str().unwrap(), &["1 device; device 0:"]);
}

#[test]
fn with_no_gpu_it_says_why_for_each_probe_and_succeeds() {
    let faults = [("FAKE_NVML", "9"), ("FAKE_CUDA", "100"), ("FAKE_VULKAN", "-9")];
    let ended =
        finish(command(&Workspace::new(), "", &faults).env("CUDA_VISIBLE_DEVICES", "-1")).with_code(0);
    let reasons =
        ["kernel driver is not loaded", "CUDA_VISIBLE_DEVICES is set to \"-1\"", "no Vulkan 1.1 driver"];
    assert_has(&ended.stdout, &["No GPU found."]);
    assert_has(&ended.stdout, &reasons);
}

#[test]
fn a_hung_probe_dies_with_a_killed_gpubench() {
    let workspace = Workspace::new();
    let mut child =
        command(&workspace, "--probes cuda --timeout 5m", &[("FAKE_CUDA", "hang")]).spawn().unwrap();
    wait_until("the probe runs", || living_in(&workspace).len() == 2);
    send(Signal::KILL, &child);
    child.wait().unwrap();
    wait_until("the probe is gone", || living_in(&workspace).is_empty());
}

#[test]
#[ignore = "needs mesa-vulkan-drivers"]
fn real_lavapipe_is_named_and_not_counted_as_a_gpu() {
    let manifests = std::fs::read_dir("/usr/share/vulkan/icd.d").unwrap().map(|entry| entry.unwrap().path());
    let lavapipe = manifests.filter(|path| path.to_string_lossy().contains("lvp_icd"));
    let mut command = Workspace::new().command("discover --json --probes vulkan");
    command.current_dir("/").env("VK_ICD_FILENAMES", std::env::join_paths(lavapipe).unwrap());
    let document = finish(&mut command).with_code(0).json();
    assert_eq!((&document["devices"], &document["probes"][0]["status"]), (&json!([]), &json!("ok")));
    assert_has(document["probes"][0]["detail"].as_str().unwrap(), &["llvmpipe", "is a software renderer"]);
}
