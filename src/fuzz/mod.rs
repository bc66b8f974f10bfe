//! Feeds any bytes to each parser, and what it accepts to the code behind it. `cargo test` tries
//! seeded mutations of good input; fuzz/run lets libFuzzer search.

#[cfg(test)]
mod mutation;
mod socket;
mod stored;

struct Target {
    name: &'static str,
    /// Good input.
    seeds: fn() -> Vec<Vec<u8>>,
    /// Panics if a promise is broken, and says whether the input was accepted.
    feed: fn(&[u8]) -> bool,
}

const TARGETS: [Target; 7] = [
    socket::SOCKET,
    stored::NVPMODEL,
    stored::CLOCK_TABLE,
    stored::JOURNAL,
    stored::MODEL,
    stored::CONFIG,
    stored::DATASET,
];

fn target(name: &str) -> &'static Target {
    TARGETS.iter().find(|target| target.name == name).expect("the target is known")
}

#[cfg(fuzzing)]
pub fn seeds(name: &str) -> Vec<Vec<u8>> {
    (target(name).seeds)()
}

#[cfg(fuzzing)]
pub fn feed(name: &str, bytes: &[u8]) {
    (target(name).feed)(bytes);
}
