//! Lists the Python hook's files, so that the binary carries each one that is added.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let folder = |variable| PathBuf::from(env::var_os(variable).expect("cargo sets it"));
    let python = folder("CARGO_MANIFEST_DIR").join("../../python");
    let mut files = vec![("sitecustomize.py".to_owned(), python.join("boot/sitecustomize.py"))];
    for entry in fs::read_dir(python.join("jetgov"))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.ends_with(".py") {
            files.push((format!("jetgov/{name}"), python.join("jetgov").join(name)));
        }
    }
    files.sort();
    let entries: String =
        files.iter().map(|(name, path)| format!("({name:?}, include_str!({path:?})),")).collect();
    let code = format!("const FILES: &[(&str, &str)] = &[{entries}];");
    println!("cargo::rerun-if-changed=../../python/jetgov");
    fs::write(folder("OUT_DIR").join("hook_files.rs"), code)
}
