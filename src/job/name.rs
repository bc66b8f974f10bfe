//! A name for a command.

use std::ffi::OsString;
use std::path::Path;

use jetgov_daemon::files;

fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "py" || ending == "sh")
}

/// An option's value, or a line for a shell, may end like a script and hold a secret.
fn script_of(command: &[OsString]) -> Option<&Path> {
    let is_plain = |path: &&Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let word = path.to_string_lossy();
        !word.starts_with('-') && !word.contains('=') && !name.contains(char::is_whitespace)
    };
    command.iter().map(Path::new).filter(|path| is_script(path)).find(is_plain)
}

/// The program and its script, without their folders or any other argument: "python train.py".
/// A word is a script only if it `is_file`.
pub fn job_name(command: &[OsString], is_file: fn(&Path) -> bool) -> String {
    let program = command.first().map(Path::new);
    let script = script_of(command).filter(|script| Some(*script) != program && is_file(script));
    let names = program.into_iter().chain(script).filter_map(Path::file_name);
    Vec::from_iter(names.map(|name| name.to_string_lossy())).join(" ").chars().take(60).collect()
}

/// It stands for the command and the text of its scripts: an edited script is another job, and must
/// not resume.
pub fn command_id(command: &[OsString]) -> String {
    let scripts = command.iter().map(Path::new).filter(|path| is_script(path) && path.is_file());
    let texts = scripts.filter_map(|path| files::read_text(path, 1 << 20).ok());
    command_name(&Vec::from_iter(command.iter().cloned().chain(texts.map(OsString::from))))
}

/// The script's name and a digest of the whole command, so that only the same command resumes.
pub fn command_name(command: &[OsString]) -> String {
    let program = command.first().map(Path::new);
    let stem = script_of(command).or(program).and_then(Path::file_stem).unwrap_or_default();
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

    #[test]
    fn a_name_holds_no_argument_but_the_script() {
        for (command, name) in [
            ("/usr/bin/python3|-u|runs/train.py|--token|s3cret", "python3 train.py"),
            ("./train.sh|s3cret", "train.sh"),
            ("sh|-c|KEY=s3cret python train.py", "sh"),
            ("sh|-c|login s3cret; python train.py", "sh"),
            ("env|KEY=s3cret.py|python|train.py", "env train.py"),
            ("llama-server|--api-key=s3cret.sh", "llama-server"),
        ] {
            let command = Vec::from_iter(command.split('|').map(OsString::from));
            assert_eq!(job_name(&command, |_| true), name);
            assert!(!command_name(&command).contains("s3cret"));
        }
        assert_eq!(
            job_name(&["curl", "--key", "s3cret.py"].map(OsString::from), |_| false),
            "curl"
        );
    }
}
