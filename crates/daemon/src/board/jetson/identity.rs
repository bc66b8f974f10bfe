//! Which module this is. The device tree's `model` misnames some, so `compatible` decides.

use std::path::Path;

pub const COMPATIBLE: &str = "proc/device-tree/compatible";

/// Module part numbers first, then the chip for modules that are not listed.
const NAMES: [(&str, &str); 17] = [
    ("p3701", "agx-orin"),
    ("p3767-0000", "orin-nx"),
    ("p3767-0001", "orin-nx"),
    ("p3767-0003", "orin-nano"),
    ("p3767-0004", "orin-nano"),
    ("p3767-0005", "orin-nano"),
    ("p2888", "agx-xavier"),
    ("p2972", "agx-xavier"),
    ("p3668", "xavier-nx"),
    ("p3448", "nano"),
    ("jetson-nano", "nano"),
    ("tegra264", "thor"),
    ("tegra234", "orin"),
    ("tegra194", "xavier"),
    ("tegra186", "tx2"),
    ("tegra210", "tx1"),
    // This is examples/virtual.py's, whose rows must never pool with measured ones.
    ("jetgov,virtual", "virtual-board"),
];

pub fn name(root: &Path) -> Option<String> {
    let compatible = std::fs::read_to_string(root.join(COMPATIBLE)).ok()?;
    NAMES.iter().find(|(part, _)| compatible.contains(part)).map(|(_, name)| name.to_string())
}
