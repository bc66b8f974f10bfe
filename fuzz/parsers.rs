//! The target named by FUZZ_TARGET. Its good inputs are first written to the folder FUZZ_SEEDS.
#![no_main]

mod targets;

use std::sync::LazyLock;

static TARGET: LazyLock<&targets::FuzzTarget> =
    LazyLock::new(|| targets::target(&std::env::var("FUZZ_TARGET").unwrap()));

libfuzzer_sys::fuzz_target!(
    init: {
        if let Ok(folder) = std::env::var("FUZZ_SEEDS") {
            for (index, seed) in (TARGET.seeds)().into_iter().enumerate() {
                std::fs::write(format!("{folder}/seed-{index}"), seed).unwrap();
            }
        }
    },
    |bytes: &[u8]| {
        (TARGET.feed)(bytes);
    }
);
