//! Feeds any bytes to each parser, and what it accepts to the code behind it. fuzz/run lets
//! libFuzzer search, and tests/cli/parsers.rs tries seeded edits of good input.

mod socket;
mod stored;

pub struct FuzzTarget {
    name: &'static str,
    /// Good input.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Panics if a promise is broken, and says whether the input was accepted.
    pub feed: fn(&[u8]) -> bool,
}

const TARGETS: [FuzzTarget; 7] = [
    socket::SOCKET,
    stored::NVPMODEL,
    stored::CLOCK_TABLE,
    stored::JOURNAL,
    stored::MODEL,
    stored::CONFIG,
    stored::DATASET,
];

pub fn target(name: &str) -> &'static FuzzTarget {
    TARGETS.iter().find(|target| target.name == name).expect("the target is known")
}
