//! The frozen data, and the check that it stays so.

use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

const FIXTURES: &str = "tests/fixtures";
const RELEASE: &str = "release-0.1.0";
const SUMS: &str = "SHA256SUMS";

fn path(file: &str) -> PathBuf {
    Path::new(FIXTURES).join(RELEASE).join(file)
}

pub fn read(file: &str) -> String {
    fs::read_to_string(path(file)).expect(file)
}

/// As [`read`]. While a release is being frozen, a file that it lacks is first written from `now`.
pub fn read_or_freeze(file: &str, now: &str) -> String {
    if std::env::var_os("JETGOV_FREEZE").is_some() && !path(file).exists() {
        fs::write(path(file), now).unwrap();
    }
    read(file)
}

/// A stored file of tests/fixtures/formats.
pub fn stored(file: &str) -> String {
    fs::read_to_string(Path::new(FIXTURES).join("formats").join(file)).expect(file)
}

#[test]
fn no_frozen_file_has_changed() {
    let mut listed = vec![path(SUMS)];
    for line in read(SUMS).lines() {
        let (sum, file) = line.split_once("  ").unwrap();
        let path = Path::new(FIXTURES).join(file);
        let digest = Sha256::digest(fs::read(&path).expect(file));
        let now = String::from_iter(digest.iter().map(|byte| format!("{byte:02x}")));
        assert_eq!(now, sum, "{file} is frozen; put it back, and add a new file instead");
        listed.push(path);
    }
    let mut paths = vec![path("")];
    while let Some(path) = paths.pop() {
        match fs::read_dir(&path) {
            Ok(_) if path.ends_with("__pycache__") => {}
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => assert!(listed.contains(&path), "{path:?} is not in {SUMS}"),
        }
    }
}
