//! The fixture boards.

use std::fs;
use std::path::{Path, PathBuf};

/// Seen from any crate of the workspace.
pub fn boards() -> PathBuf {
    let folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    folders.map(|folder| folder.join("tests/fixtures/boards")).find(|path| path.is_dir()).unwrap()
}

/// A copy that may be written to, under the files' real names.
pub fn copy_of(board: &str) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    copy(&boards().join(board), root.path());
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
