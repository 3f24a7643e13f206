//! Machines that have broken other tools.

use serde_json::json;

use super::{BUSY_T4, IDLE_T4, RADEON, two_t4s, with_radeon};
use crate::support::assert_has;
use crate::support::rig::{GIB, MIB, Rig, backends, columns, probe};

fn t4(number: usize) -> String {
    format!("name=Tesla T4;vendor=0x10de;pci=0000:0{number}:00.0;uuid={number};total=15360;free=15000")
}

fn four_t4s_on_the_bus() -> Rig {
    (1..=4).fold(Rig::new(), |rig, bus| rig.on_bus(&format!("0000:0{bus}:00.0"), "10DE:1EB8", "nvidia"))
}

#[test]
fn a_radeon_under_two_vulkan_drivers_is_one_device_with_the_native_one_preferred() {
    let on_linux = [&format!("uuid=1;{RADEON}"), &format!("uuid=2;{RADEON}")];
    assert_eq!(
        backends(&with_radeon(Rig::new()).vulkan(&on_linux.map(String::as_str)).discover("")["devices"]),
        ["Vulkan 0"]
    );
    for luid in ["luid=7", "luid=0"] {
        let translated =
            format!("name=Microsoft Direct3D12 (AMD Radeon RX 7600);vendor=0x1002;uuid=1;total=8100;{luid}");
        let native = format!("name=AMD Radeon RX 7600;vendor=0x1002;uuid=2;total=8192;{luid}");
        let devices = &Rig::new().vulkan(&[&translated, &native]).discover("")["devices"];
        assert_eq!(backends(devices), ["Vulkan 1"]);
        assert_eq!(columns(devices, "name total_memory"), json!([["AMD Radeon RX 7600", 8 * GIB]]));
    }
}

#[test]
fn two_gpus_with_one_uuid_under_moltenvk_are_two_devices() {
    let half = "name=AMD Radeon Pro Vega II Duo;vendor=0x1002;product=0x66a3;uuid=9;total=32768";
    assert_eq!(backends(&Rig::new().vulkan(&[half, half]).discover("")["devices"]), ["Vulkan 0", "Vulkan 1"]);
}

#[test]
fn four_identical_cards_are_four_devices_even_when_vulkan_tells_them_no_way_apart() {
    let cards = [1, 2, 3, 4].map(t4);
    let cards = cards.each_ref().map(String::as_str);
    let rig = four_t4s_on_the_bus()
        .nvml(&cards)
        .cuda(&cards)
        .vulkan(&["name=Tesla T4;vendor=0x10de;total=15360"; 4]);
    assert_eq!(
        columns(&rig.discover("")["devices"], "seen_by"),
        json!(vec![["nvml", "cuda", "vulkan", "pci"]; 4])
    );
}

#[test]
fn strix_halo_is_one_integrated_device_whose_shared_pool_is_usable() {
    let pools = [
        "mem_info_vram_total=536870912",
        "mem_info_vram_used=0",
        "mem_info_gtt_total=108000000000",
        "mem_info_gtt_used=0",
    ];
    let vulkan = "name=AMD Radeon 8060S (RADV GFX1151);vendor=0x1002;pci=0000:c5:00.0;integrated=1;total=70000;host_heap=33000";
    let without_kfd = || {
        Rig::new().drm(1, "0000:c5:00.0", "1002:1586", "amdgpu", &pools).hip(&["total=512"]).vulkan(&[vulkan])
    };
    for rig in [without_kfd(), without_kfd().kfd(1, 0xc500, 0x1586, 110_501, 512 * MIB)] {
        let devices = &rig.host_memory(124, 90).discover("")["devices"];
        assert_eq!(backends(devices), ["ROCm 0, Vulkan 0"]);
        let (dedicated, shared) = (
            json!({"total": 512 * MIB, "free": 512 * MIB}),
            json!({"total": 108_000_000_000_u64, "free": 90 * GIB}),
        );
        let found = columns(devices, "integrated total_memory free_memory dedicated_memory shared_memory");
        assert_eq!(found, json!([[true, 108_000_000_000_u64, 90 * GIB, dedicated, shared]]));
    }
}

#[test]
fn an_idle_carve_out_is_free_however_little_the_host_has() {
    let pools = [
        format!("mem_info_vram_total={}", 96 * GIB),
        "mem_info_vram_used=0".into(),
        format!("mem_info_gtt_total={}", 16 * GIB),
    ];
    let rig = Rig::new().drm(0, "0000:c5:00.0", "1002:1586", "amdgpu", &pools.each_ref().map(String::as_str));
    let devices = &rig.host_memory(31, 27).discover("")["devices"];
    assert_eq!(columns(devices, "integrated total_memory free_memory"), json!([[true, 96 * GIB, 96 * GIB]]));
}

#[test]
fn a_discrete_card_comes_before_an_igpu_that_claims_more_in_either_vulkan_order() {
    let igpu =
        "name=Intel(R) Graphics (RPL-S);vendor=0x8086;integrated=1;total=24000;free=24000;host_heap=8563";
    let rtx = "name=NVIDIA GeForce RTX 4070;vendor=0x10de;total=12282;free=11000;host_heap=24000";
    for (order, expected) in
        [([igpu, rtx], ["CUDA 0, Vulkan 1", "Vulkan 0"]), ([rtx, igpu], ["CUDA 0, Vulkan 0", "Vulkan 1"])]
    {
        let rig =
            Rig::new().drm(0, "0000:00:02.0", "8086:A780", "i915", &[]).host_memory(64, 20).vulkan(&order);
        let devices = &rig
            .cuda(&["name=NVIDIA GeForce RTX 4070;pci=0000:01:00.0;uuid=5;total=11900"])
            .discover("")["devices"];
        assert_eq!(backends(devices), expected);
        let memory = json!([[false, 12282 * MIB, 11000 * MIB], [true, 32563 * MIB, 20 * GIB]]);
        assert_eq!(columns(devices, "integrated total_memory free_memory"), memory);
    }
}

#[test]
fn a_card_that_is_cuda_0_and_nvml_1_has_its_own_memory() {
    let devices = &two_t4s().discover("")["devices"];
    assert_eq!(backends(devices), ["NVML 1, CUDA 0", "NVML 0, CUDA 1"]);
    assert_eq!(columns(devices, "free_memory"), json!([14 * GIB, 4 * GIB]));
}

#[test]
fn gb10_and_jetson_are_unified_with_the_hosts_figures() {
    let gb10 = || Rig::new().nvml(&["name=NVIDIA GB10;pci=000F:01:00.0;uuid=1;memory_error=3"]);
    let in_cuda = "name=NVIDIA GB10;pci=000F:01:00.0;uuid=1;total=100000;integrated=1";
    let jetson = Rig::new().cuda(&["name=Orin;pci=0000:00:00.0;uuid=1;total=7000;integrated=1"]);
    for (rig, address) in
        [(gb10().cuda(&[in_cuda]), "000f:01:00.0"), (gb10(), "000f:01:00.0"), (jetson, "0000:00:00.0")]
    {
        let found = columns(
            &rig.host_memory(120, 100).discover("")["devices"],
            "device_id integrated total_memory free_memory dedicated_memory",
        );
        assert_eq!(found, json!([[address, true, 120 * GIB, 100 * GIB, null]]));
    }
}

#[test]
fn every_mig_slice_is_under_its_parent_with_its_own_memory() {
    let (small, large) = (
        "name=A100 MIG 1g.10gb;uuid=2;total=9728;free=9000",
        "name=A100 MIG 3g.40gb;uuid=3;total=40192;free=40000",
    );
    let rig = Rig::new()
        .on_bus("0000:07:00.0", "10DE:20B2", "nvidia")
        .nvml(&["name=A100;pci=0000:07:00.0;uuid=1;mig=1;memory_error=4"]);
    let rig =
        rig.env("NVML_SLICES", &format!("{small}|{large}")).cuda(&[&format!("{small};pci=0000:07:00.0")]);
    let document = rig.discover("");
    assert_eq!(
        columns(&document["devices"], "name status total_memory seen_by"),
        json!([["A100", "usable", null, ["nvml", "pci"]]])
    );
    let slices = columns(&document["devices"][0]["slices"], "name status total_memory preferred");
    assert_eq!(
        slices,
        json!([
            ["A100 MIG 1g.10gb", "usable", 9728 * MIB, "CUDA"],
            ["A100 MIG 3g.40gb", "hidden", 40192 * MIB, null]
        ])
    );
    assert_has(&document["diagnoses"].to_string(), &["MIG-03", "only one MIG slice"]);
    assert_eq!(rig.command("--min-memory 20GiB").output().unwrap().status.code(), Some(1));
}

#[test]
fn amd_partitions_are_slices_of_one_card_whatever_address_hip_gives_them() {
    for functions in [[0, 1], [0, 0]] {
        let in_hip = functions.map(|function| format!("name=MI300X;pci=0000:0a:00.{function};total=98304"));
        let rig = Rig::new()
            .on_bus("0000:0a:00.0", "1002:74A1", "amdgpu")
            .hip(&in_hip.each_ref().map(String::as_str));
        let devices =
            &rig.kfd(2, 0x0a00, 0x74a1, 90402, 96 * GIB).kfd(3, 0x0a01, 0x74a1, 90402, 96 * GIB).discover("")
                ["devices"];
        assert_eq!(columns(devices, "status total_memory"), json!([["usable", 192 * GIB]]));
        assert_eq!(backends(&devices[0]["slices"]), ["ROCm 0", "ROCm 1"]);
    }
}

#[test]
fn one_lost_card_of_four_is_failed_and_the_others_are_healthy() {
    let [a, b, c, d] = [1, 2, 3, 4].map(t4);
    for (rig, address) in [(four_t4s_on_the_bus(), json!("0000:03:00.0")), (Rig::new(), json!(null))] {
        let document = rig.nvml(&[&a, &b, &format!("error=15;{c}"), &d]).cuda(&[&a, &b, &d]).discover("");
        assert_eq!(columns(&document["devices"], "status"), json!(["usable", "usable", "usable", "failed"]));
        assert_eq!(
            (&document["devices"][3]["device_id"], columns(&document["diagnoses"], "kind")),
            (&address, json!(["card_failed"]))
        );
    }
}

#[test]
fn on_wsl_the_next_nvml_is_tried_when_the_first_has_no_driver() {
    let rig = Rig::new().library("no-driver/libnvidia-ml.so.1").nvml(&[IDLE_T4]).on_bus(
        "5582:00:00.0",
        "1414:008E",
        "dxgkrnl",
    );
    let translated = "name=Microsoft Direct3D12 (Tesla T4);vendor=0x10de;uuid=1;luid=4;total=15000";
    let document =
        rig.cuda(&[&format!("{IDLE_T4};luid=4")]).vulkan(&[translated]).discover("--lib-dir no-driver");
    assert_eq!(
        (backends(&document["devices"]), &document["diagnoses"]),
        (vec!["NVML 0, CUDA 0, Vulkan 0".into()], &json!([]))
    );
}

#[test]
fn an_engines_own_numbering_is_shown_and_no_context_is_made() {
    let in_engine = "name=AMD Radeon RX 6700 XT (RADV NAVI22);total=12288;free=12288";
    for layout in ["pci=0000:0c:00.0", "fork=1;pci=0000:0c:00.0"] {
        let rig = with_radeon(two_t4s()).vulkan(&[BUSY_T4, RADEON]).engine(
            "vulkan",
            "vulkan",
            &[&format!("{in_engine};{layout}")],
        );
        let document = rig
            .engine("cuda_v13", "cuda", &[])
            .engine("cuda_v12", "cuda", &["name=Tesla T4"; 2])
            .discover("");
        assert_eq!(probe(&document, "ggml")["status"], "ok", "{document:#}");
        assert_eq!(
            backends(&document["devices"]),
            ["NVML 1, CUDA 0", "Vulkan 0", "NVML 0, CUDA 1, Vulkan 0"]
        );
        assert_eq!(columns(&document["devices"][2]["backends"], "engine"), json!([false, true, false]));
        assert_eq!(document["diagnoses"], json!([]));
    }
}
