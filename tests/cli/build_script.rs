//! deploy/build, on a machine whose Rust is missing or too old.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

/// What it says with only the shell's tools on PATH, and a cargo of `version` if that is given.
fn complaint(version: Option<&str>) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = std::env::var_os("PATH").unwrap();
    for tool in ["bash", "dirname", "sed", "sort"] {
        let found = std::env::split_paths(&path).map(|it| it.join(tool)).find(|it| it.exists());
        symlink(found.unwrap(), folder.path().join(tool)).unwrap();
    }
    if let Some(version) = version {
        let cargo = folder.path().join("cargo");
        fs::write(&cargo, format!("#!/bin/sh\necho 'cargo {version}'\n")).unwrap();
        fs::set_permissions(cargo, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/build");
    let output = Command::new(script).env("PATH", folder.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_missing_or_old_cargo_is_named_with_the_remedy() {
    let least = env!("CARGO_PKG_RUST_VERSION");
    for (version, cause) in
        [(None, "cargo is not on PATH"), (Some("1.75.0"), "1.75.0, which is too old")]
    {
        let error = complaint(version);
        let remedy = format!("Rust {least} or later with rustup");
        assert!(error.contains(cause) && error.contains(&remedy), "{error}");
    }
    for version in [&format!("{least}.0 (abc 2025-06-23)"), "1.100.0-nightly"] {
        assert!(complaint(Some(version)).contains("readelf is not on PATH"), "{version}");
    }
}
