//! `jetgov doctor --snapshot`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jetgov_daemon::board::jetson::snapshot::BoardFiles;
use jetgov_daemon::global::Global;
use jetgov_daemon::text::counted;
use serde::Serialize;

use super::Results;
use crate::job::linux::{self, hand_over};

const RESULTS_FILE: &str = "self-test.json";

#[derive(Serialize)]
pub struct Saved {
    files: usize,
    denied: Vec<String>,
    #[serde(skip)]
    folder: PathBuf,
}

impl Saved {
    pub fn describe(&self) -> String {
        let saved = counted(self.files, "file");
        format!("Saved {saved}. Open them with: jetgov status --root {}", self.folder.display())
    }
}

/// What can be known before a self-test has taken its time.
pub fn check(folder: &Path, global: &Global) -> Result<()> {
    let is_free = folder.symlink_metadata().is_err()
        || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_free, "{} exists and is not an empty folder; name a new one", folder.display());
    ensure!(
        !BoardFiles::of(&global.root).files.is_empty(),
        "there are no board files under {}; run this on the Jetson, outside any container",
        global.root.display()
    );
    Ok(())
}

pub fn save(folder: &Path, results: Option<Results>, global: &Global) -> Result<Saved> {
    let name = folder.display();
    let BoardFiles { files, denied } = BoardFiles::of(&global.root);
    let mut files = Vec::from_iter(files);
    if let Some(results) = results {
        files.push((RESULTS_FILE.into(), (serde_json::to_string_pretty(&results)? + "\n").into()));
    }
    for (path, contents) in &files {
        write_new(&folder.join(path), contents).with_context(|| {
            format!("cannot save the snapshot in {name}; name a writable place with space")
        })?;
    }
    if let Some(first) = denied.first() {
        log::warn!(
            "left out {} that only root may read, such as /{}; use sudo for a whole snapshot",
            counted(denied.len(), "file"),
            first.display()
        );
    }
    if let Some(pin) = linux::status(&global.selector()).ok().and_then(|status| status.pinned_hz) {
        log::warn!(
            "jetgov holds the GPU at {pin}, and the snapshot shows that pin; for the board's own \
             limits take one while no job runs"
        );
    }
    let denied = denied.iter().map(|path| path.to_string_lossy().into_owned()).collect();
    Ok(Saved { files: files.len(), denied, folder: folder.to_owned() })
}

fn write_new(path: &Path, contents: &[u8]) -> io::Result<()> {
    let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
    let missing = Vec::from_iter(path.ancestors().skip(1).take_while(is_missing));
    for folder in missing.into_iter().rev() {
        fs::create_dir(folder)?;
        hand_over(folder);
    }
    File::create_new(path)?.write_all(contents)?;
    hand_over(path);
    Ok(())
}
