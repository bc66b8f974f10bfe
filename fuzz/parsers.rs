//! The target named by FUZZ_TARGET. Its good inputs are first written to the folder FUZZ_SEEDS.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap());

libfuzzer_sys::fuzz_target!(
    init: {
        if let Ok(folder) = std::env::var("FUZZ_SEEDS") {
            for (index, seed) in jetgov::fuzz::seeds(&TARGET).into_iter().enumerate() {
                std::fs::write(format!("{folder}/seed-{index}"), seed).unwrap();
            }
        }
    },
    |bytes: &[u8]| jetgov::fuzz::feed(&TARGET, bytes)
);
