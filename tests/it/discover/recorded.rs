//! sysfs trees recorded on real machines by the LACT and ROCm k8s-device-plugin projects.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::command::{Workspace, finish};
use crate::support::rig::columns;

fn devices(machine: &str) -> Value {
    let folder = std::env::var("GPUBENCH_MACHINES").expect("GPUBENCH_MACHINES names the recordings");
    let workspace = Workspace::new();
    let mut command = workspace.command("discover --json --sysroot");
    finish(command.arg(Path::new(&folder).join(machine))).with_code(0).json()["devices"].take()
}

#[test]
#[ignore = "needs the recordings"]
fn each_machine_with_one_card_gives_its_known_answer() {
    // Machine, part of the name, then address, integrated, gfx target, VRAM, GTT and usable memory.
    let answers = json!([
        [
            "amd-rx6900xt",
            "Radeon RX 6900 XT",
            ["0000:0c:00.0", false, null, 17163091968_u64, 16786171904_u64, 17163091968_u64]
        ],
        [
            "amd-rx580-4g",
            "Radeon RX 580",
            ["0000:09:00.0", false, null, 4294967296_u64, 8342712320_u64, 4294967296_u64]
        ],
        ["amd-rx9070", "Radeon RX 9070", ["0000:03:00.0", false, null, null, null, null]],
        ["amd-hd7870-radeon", "Radeon HD 7870", ["0000:01:00.0", false, null, null, null, null]],
        [
            "amd-apu-phoenix",
            "",
            ["0000:64:00.0", true, "gfx1103", 4294967296_u64, 31433977856_u64, 31433977856_u64]
        ],
        [
            "amd-apu-strixpoint",
            "Radeon 8",
            ["0000:c1:00.0", true, "gfx1150", 536870912, 16441004032_u64, 16441004032_u64]
        ],
        ["amd-apu-vangogh", "VanGogh", ["0000:04:00.0", true, "gfx1033", null, null, 8589934592_u64]],
        [
            "amd-mi25-old-kernel",
            "MI25",
            ["0000:19:00.0", false, null, 17163091968_u64, null, 17163091968_u64]
        ],
        ["intel-arc-b580", "Arc B580", ["0000:09:00.0", false, null, null, null, null]],
        ["intel-arc-a380", "Arc A380", ["0000:0b:00.0", false, null, null, null, null]],
        ["intel-tigerlake", "Iris Xe", ["0000:00:02.0", true, null, null, null, null]],
        ["nvidia-rtx4080", "GeForce RTX 4080", ["0000:09:00.0", false, null, null, null, null]],
    ]);
    for answer in answers.as_array().unwrap() {
        let devices = devices(answer[0].as_str().unwrap());
        let [card] = &devices.as_array().unwrap()[..] else { panic!("{answer}: {devices:#}") };
        assert_has(card["name"].as_str().unwrap(), &[answer[1].as_str().unwrap()]);
        let (vram, gtt) = (&card["dedicated_memory"]["total"], &card["shared_memory"]["total"]);
        assert_eq!(
            json!([
                card["device_id"],
                card["integrated"],
                card["gfx_target"],
                vram,
                gtt,
                card["total_memory"]
            ]),
            answer[2]
        );
    }
    assert_eq!(devices("amd-rx6900xt")[0]["free_memory"], 17163091968_u64 - 668274688);
    assert_eq!(devices("intel-arc-b580")[0]["pcie"], json!(null), "2.5 GT/s x1 is the card's inner link");
    // A newer libdrm knows this one by its product's name.
    let phoenix = devices("amd-apu-phoenix")[0]["name"].to_string();
    assert!(phoenix.contains("Phoenix1") || phoenix.contains("Radeon 7"), "{phoenix}");
}

#[test]
#[ignore = "needs the recordings"]
fn eight_mi210s_are_eight_cards() {
    let card = |bus| {
        json!(["AMD Instinct MI210 (Aldebaran/MI200)", format!("0000:{bus}:00.0"), "gfx90a", false, null])
    };
    let expected = ["03", "26", "43", "63", "83", "a3", "c3", "e3"].map(card);
    assert_eq!(
        columns(&devices("amd-mi210-x8"), "name device_id gfx_target integrated total_memory"),
        json!(expected)
    );
}

#[test]
#[ignore = "needs the recordings"]
fn partitioned_mi308s_are_two_cards_of_four_slices() {
    let cards = devices("amd-mi308-partitioned");
    let card = |address| json!(["AMD Instinct MI308X (Aqua Vanjaram)", address, "gfx942", 206141652992_u64]);
    assert_eq!(
        columns(&cards, "name device_id gfx_target total_memory"),
        json!(["0000:0a:00.0", "0001:0b:00.0"].map(card))
    );
    for card in cards.as_array().unwrap() {
        assert_eq!(
            columns(&card["slices"], "total_memory"),
            json!([51539607552_u64, 51539607552_u64, 51539607552_u64, 51522830336_u64])
        );
    }
}
