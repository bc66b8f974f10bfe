//! The frozen data, and the check that it stays so.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

const FIXTURES: &str = "tests/fixtures";
/// Their commits, the oldest first.
const RELEASES: [&str; 2] = ["62357de", "4aeb8e4"];
const SUMS: &str = "SHA256SUMS";

fn path(release: &str, file: &str) -> PathBuf {
    Path::new(FIXTURES).join(format!("release-{release}")).join(file)
}

/// The file's text in each release that has it, by commit. The last release must have it.
pub fn read(file: &str) -> BTreeMap<&'static str, String> {
    let text = |release| Some((release, fs::read_to_string(path(release, file)).ok()?));
    let texts = BTreeMap::from_iter(RELEASES.into_iter().filter_map(text));
    assert!(texts.contains_key(last()), "release {} lacks {file}", last());
    texts
}

/// As [`read`]. While a release is being frozen, a file that it lacks is first written from `now`.
pub fn read_or_freeze(file: &str, now: &str) -> BTreeMap<&'static str, String> {
    if std::env::var_os("JETGOV_FREEZE").is_some() && !path(last(), file).exists() {
        fs::write(path(last(), file), now).unwrap();
    }
    read(file)
}

fn last() -> &'static str {
    RELEASES[RELEASES.len() - 1]
}

/// A stored file of tests/fixtures/formats.
pub fn stored(file: &str) -> String {
    fs::read_to_string(Path::new(FIXTURES).join("formats").join(file)).expect(file)
}

#[test]
fn no_frozen_file_has_changed() {
    let mut listed = Vec::from(RELEASES.map(|release| path(release, SUMS)));
    for line in read(SUMS).values().flat_map(|sums| sums.lines()) {
        let (sum, file) = line.split_once("  ").unwrap();
        let path = Path::new(FIXTURES).join(file);
        let digest = Sha256::digest(fs::read(&path).expect(file));
        let now = String::from_iter(digest.iter().map(|byte| format!("{byte:02x}")));
        assert_eq!(now, sum, "{file} is frozen; put it back, and add a new file instead");
        listed.push(path);
    }
    let mut paths = Vec::from(RELEASES.map(|release| path(release, "")));
    while let Some(path) = paths.pop() {
        match fs::read_dir(&path) {
            Ok(_) if path.ends_with("__pycache__") => {}
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => assert!(listed.contains(&path), "{path:?} is not in {SUMS}"),
        }
    }
}
