//! The fixture boards.

use std::fs;
use std::path::Path;

/// A copy that may be written to, under the files' real names.
pub fn copy_of(board: &str) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    copy(&Path::new("tests/fixtures/boards").join(board), root.path());
    root
}

fn copy(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name().to_str().unwrap().replace("%3A", ":"));
        if entry.path().is_dir() {
            fs::create_dir(&target).unwrap();
            copy(&entry.path(), &target);
        } else {
            fs::write(target, fs::read(entry.path()).unwrap()).unwrap();
        }
    }
}
