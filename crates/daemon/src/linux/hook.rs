//! The Python hook, which the binary carries so that nothing need be installed for it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;

use crate::files;

/// The hook's folder has this name, beside the socket.
pub const FOLDER: &str = "hook";

include!(concat!(env!("OUT_DIR"), "/hook_files.rs"));

/// Writes the hook into `parent`. Jobs may be reading an older one there, so each file is swapped.
pub fn unpack(parent: &Path) -> Result<()> {
    let folder = parent.join(FOLDER);
    for folder in [&folder, &folder.join("jetgov")] {
        fs::create_dir_all(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    }
    for (name, source) in FILES {
        files::write_volatile(&folder.join(name), source.as_bytes())?;
        fs::set_permissions(folder.join(name), Permissions::from_mode(0o644))?;
    }
    Ok(())
}
