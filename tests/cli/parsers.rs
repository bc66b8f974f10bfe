//! Each target of fuzz/run takes its good input, and survives seeded edits of it.

#[path = "../../fuzz/targets/mod.rs"]
mod targets;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

fn survives(name: &str) {
    let target = targets::target(name);
    let seeds = (target.seeds)();
    assert!(seeds.iter().all(|seed| (target.feed)(seed)), "good input is accepted");
    let config = Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    // Digits leave the syntax whole, and so get furthest.
    let edit = (any::<Index>(), 0..4_usize, prop_oneof!["[0-9]{0,20}", ".{0,3}"]);
    let inputs = (prop::sample::select(seeds), prop::collection::vec(edit, 1..4));
    let outcome = TestRunner::new(config).run(&inputs, |(mut bytes, edits)| {
        for (place, length, text) in edits {
            let start = place.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + length), text.bytes());
        }
        (target.feed)(&bytes);
        Ok(())
    });
    outcome.unwrap();
}

macro_rules! tests {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            survives(stringify!($name));
        }
    )*};
}

tests!(socket nvpmodel clock_table journal model config dataset);
