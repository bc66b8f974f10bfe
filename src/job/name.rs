//! A name for a command.

use std::ffi::OsString;
use std::path::Path;

pub fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "py" || ending == "sh")
}

/// The script's name and a digest of the whole command, so that only the same command resumes.
pub fn command_name(command: &[OsString]) -> String {
    let paths = || command.iter().map(Path::new);
    let script = paths().find(|path| is_script(path));
    let stem = script.or(paths().next()).and_then(Path::file_stem).unwrap_or_default();
    let is_plain = |c: &char| c.is_alphanumeric() || "-_".contains(*c);
    let stem: String = stem.to_string_lossy().chars().filter(is_plain).take(40).collect();
    // FNV-1a, because the standard hasher may change between releases.
    let bytes = command.iter().flat_map(|word| word.as_encoded_bytes().iter().chain(&[0]));
    let digest = bytes.fold(0x811c_9dc5_u32, |digest, byte| {
        (digest ^ u32::from(*byte)).wrapping_mul(0x0100_0193)
    });
    format!("{stem}-{digest:08x}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_name_is_stable_and_tells_commands_apart() {
        let name =
            |command: &str| command_name(&Vec::from_iter(command.split(' ').map(OsString::from)));
        assert_eq!(name("python src/finetune.py --batch 8"), "finetune-b22f2661");
        assert_ne!(name("python finetune.py --batch 8"), name("python finetune.py --batch 16"));
    }
}
