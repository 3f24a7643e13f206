//! Cards that an environment variable hides.

use serde_json::{Value, json};

use super::{BUSY_T4, IDLE_T4, RADEON, two_t4s, with_radeon};
use crate::support::assert_has;
use crate::support::rig::{GIB, Rig, columns};

/// In bus order.
fn hidden_by(rig: Rig, flags: &str) -> Value {
    let mut devices = rig.discover(flags)["devices"].take();
    devices.as_array_mut().unwrap().sort_by_key(|device| device["device_id"].to_string());
    columns(&devices, "hidden_by")
}

#[test]
fn a_card_that_only_vulkan_still_lists_is_one_hidden_device() {
    let rig = two_t4s().cuda(&[BUSY_T4]).vulkan(&[BUSY_T4, IDLE_T4]).env("CUDA_VISIBLE_DEVICES", "1");
    let expected =
        json!([["0000:3b:00.0", "usable", []], ["0000:af:00.0", "hidden", ["CUDA_VISIBLE_DEVICES"]]]);
    assert_eq!(columns(&rig.discover("")["devices"], "device_id status hidden_by"), expected);
}

#[test]
fn minus_one_hides_both_vendors_and_says_that_hip_reads_it_too() {
    let document = with_radeon(two_t4s()).cuda(&[]).hip(&[]).env("CUDA_VISIBLE_DEVICES", "-1").discover("");
    assert_eq!(columns(&document["devices"], "status"), json!(["hidden", "hidden", "hidden"]));
    assert_has(&document["diagnoses"].to_string(), &["from CUDA.", "from ROCm: HIP reads it too."]);
}

#[test]
fn without_cuda_to_ask_the_list_is_read_as_cuda_would() {
    let (shown, hidden) = (json!([]), json!(["CUDA_VISIBLE_DEVICES"]));
    for (list, expected) in [
        ("1,0", [&shown, &shown]),
        (" 0", [&shown, &hidden]),
        ("0,7,1", [&shown, &hidden]),
        ("GPU-bb", [&hidden, &shown]),
        ("7,0", [&hidden, &hidden]),
        ("all", [&hidden, &hidden]),
        ("", [&hidden, &hidden]),
    ] {
        assert_eq!(
            hidden_by(two_t4s().env("CUDA_VISIBLE_DEVICES", list), "--probes nvml"),
            json!(expected),
            "{list:?}"
        );
    }
    let unlike_cards =
        two_t4s().nvml(&[BUSY_T4, &format!("name=H100;{IDLE_T4}")]).env("CUDA_VISIBLE_DEVICES", "0");
    assert_eq!(
        hidden_by(unlike_cards, "--probes nvml"),
        json!([[], []]),
        "the fastest is first, and unknown"
    );
}

#[test]
fn rocr_filters_first_and_hip_numbers_what_is_left_in_kfd_order() {
    let rig = [(1, 0x6300), (2, 0x4300), (10, 0x0300)]
        .iter()
        .fold(Rig::new(), |rig, &(node, location)| rig.kfd(node, location, 0x740f, 90010, GIB));
    let rig = rig.env("ROCR_VISIBLE_DEVICES", "1,2").env("HIP_VISIBLE_DEVICES", "1");
    assert_eq!(hidden_by(rig, ""), json!([[], ["HIP_VISIBLE_DEVICES"], ["ROCR_VISIBLE_DEVICES"]]));
}

#[test]
fn kfd_order_is_not_taken_for_hips_while_a_filter_is_set() {
    let rig = Rig::new().kfd(1, 0x0300, 0x73df, 100_301, GIB).kfd(2, 0x0c00, 0x744c, 110_000, GIB);
    let rig = rig
        .engine("rocm", "hip", &["name=AMD Radeon RX 7900 XT/7900 XTX/7900 GRE/7900M"])
        .env("HIP_VISIBLE_DEVICES", "1");
    assert_eq!(
        columns(&rig.discover("")["devices"], "gfx_target preferred"),
        json!([["gfx1100", "ROCm"], ["gfx1031", null]])
    );
}

#[test]
fn ggmls_vulkan_filter_hides_only_a_card_that_has_no_other_runtime() {
    let rig = with_radeon(two_t4s()).vulkan(&[RADEON, BUSY_T4, IDLE_T4]).env("GGML_VK_VISIBLE_DEVICES", "2");
    let filter = ["GGML_VK_VISIBLE_DEVICES"];
    assert_eq!(
        columns(&rig.discover("")["devices"], "status hidden_by"),
        json!([["usable", []], ["usable", filter], ["hidden", filter]])
    );
}
