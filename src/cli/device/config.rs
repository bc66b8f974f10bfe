//! /etc/jetgov/config.toml: the defaults of the service, and of a `run` without it.

use std::path::Path;

use anyhow::{Context, Result};

use super::options::PolicyFlags;
use crate::files;
use crate::policy::Options;

const FOLDER: &str = "etc/jetgov";

pub fn load(root: &Path) -> Result<Options> {
    let path = root.join(FOLDER).join("config.toml");
    if path.symlink_metadata().is_err() {
        return Ok(Options::default());
    }
    let mut flags: PolicyFlags = files::read_toml(&path)?;
    flags.model = flags.model.map(|model| {
        let under_root = model.strip_prefix("/").map(|relative| root.join(relative)).ok();
        under_root.filter(|path| path.exists()).unwrap_or_else(|| root.join(FOLDER).join(&model))
    });
    flags.options().with_context(|| path.display().to_string())
}
