//! What is printed, and `--min-memory`.

use serde_json::json;

use super::{RADEON, two_t4s, with_radeon};
use crate::support::assert_has;
use crate::support::command::finish;
use crate::support::rig::{GIB, MIB, Rig, columns};

#[test]
fn a_card_has_everything_that_any_library_knows() {
    let document = two_t4s().discover("");
    let memory = json!({"total": 15 * GIB, "free": 14 * GIB});
    let idle = json!({
        "name": "Tesla T4", "vendor": "NVIDIA", "device_id": "0000:af:00.0",
        "uuid": "GPU-bb000000-0000-0000-0000-000000000000", "status": "usable", "hidden_by": [], "integrated": false,
        "total_memory": 15 * GIB, "free_memory": 14 * GIB, "dedicated_memory": memory, "shared_memory": null,
        "memory_bandwidth": 320_064_000_000_u64,
        "pcie": {"current": {"generation": 1, "width": 8}, "max": {"generation": 3, "width": 16}},
        "compute_capability": "7.5", "gfx_target": null,
        "driver_version": "550.54.14", "cuda_version": "12.4", "kernel_driver": "nvidia", "preferred": "CUDA",
        "backends": [{"library": "NVML", "index": 1, "engine": false}, {"library": "CUDA", "index": 0, "engine": false}],
        "seen_by": ["nvml", "cuda", "pci"], "processes": [], "slices": [],
    });
    assert_eq!(
        (&document["format"], &document["devices"][0], &document["diagnoses"]),
        (&json!(1), &idle, &json!([]))
    );
    assert_eq!(
        document["devices"][1]["processes"],
        json!([{"pid": 42, "name": "llama-server", "memory": 11000 * MIB}])
    );
}

#[test]
fn an_amd_card_shows_its_holders_and_its_slot_rather_than_its_inner_link() {
    let rig = with_radeon(Rig::new()).hip(&[RADEON]).file("root/sys/class/kfd/kfd/proc/7/vram_1", "1024\n");
    let rig = rig.file("root/sys/class/kfd/kfd/proc/8/vram_1", "0\n").file("root/proc/7/comm", "ollama\n");
    let switch = [("vendor", "0x1002"), ("max_link_speed", "8.0 GT/s PCIe"), ("max_link_width", "4")];
    let rig =
        switch.iter().fold(rig, |rig, (name, value)| rig.file(&format!("root/sys/class/drm/{name}"), value));
    let rig = rig.file("root/sys/class/drm/card0/device/max_link_speed", "16.0 GT/s PCIe");
    let found = columns(&rig.discover("")["devices"], "processes pcie gfx_target preferred free_memory");
    let link = json!({"current": null, "max": {"generation": 3, "width": 4}});
    assert_eq!(
        found,
        json!([[[{"pid": 7, "name": "ollama", "memory": 1024}], link, "gfx1031", "ROCm", 11 * GIB]])
    );
}

#[test]
fn the_text_has_a_row_and_details_for_each_card_within_80_columns() {
    let text = finish(&mut two_t4s().command("--probes nvml,cuda")).with_code(0).stdout;
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let details =
        ["NVML 1, CUDA 0 (preferred)", "320 GB/s", "3.0 x16, now 1.0 x8", "llama-server (pid 42, 10.7 GiB)"];
    assert_has(&words, &["Tesla T4 0000:af:00.0 usable 14.0 15.0"]);
    assert_has(&words, &details);
    assert!(text.lines().all(|line| line.chars().count() <= 80) && !text.contains("secret"), "{text}");
}

#[test]
fn with_no_gpu_it_says_why_for_each_probe_and_succeeds() {
    let rig = Rig::new().nvml(&[]).cuda(&[]).vulkan(&[]).env("NVML_FAULT", "9").env("VULKAN_FAULT", "-9");
    let reasons = [
        "No GPU found.",
        "kernel driver is not loaded",
        "no Vulkan 1.1 driver",
        "libamdhip64.so is in no --lib-dir",
    ];
    assert_has(&finish(&mut rig.command("")).with_code(0).stdout, &reasons);
}

#[test]
fn min_memory_wants_one_usable_card_with_that_much_free() {
    let check = |rig: Rig, flags: &str, code, message: &str| {
        let ended = finish(&mut rig.command(&format!("--json --min-memory {flags}"))).with_code(code);
        assert_has(&ended.stderr, &[message]);
        assert_eq!(ended.json()["format"], 1);
    };
    check(two_t4s(), "14GiB", 0, "");
    check(two_t4s(), "14GiB --probes nvml", 0, "");
    check(two_t4s(), "15.1GB", 1, "the most is 14.00 GiB, on Tesla T4");
    check(two_t4s().env("CUDA_VISIBLE_DEVICES", "GPU-aa"), "12GiB --probes nvml", 1, "the most is 4.00 GiB");
    check(two_t4s().env("CUDA_FAULT", "999"), "1MiB", 1, "no usable GPU");
    check(two_t4s(), "1MiB --probes cuda", 1, "no probe tells the free memory");
    check(Rig::new(), "1MiB", 1, "no usable GPU");
}
