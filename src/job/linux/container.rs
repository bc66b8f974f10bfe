//! What a job in `docker run` needs: a way to its private socket, and care when it is ended.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use jetgov_daemon::linux::hook;

use super::socket::SOCKET_NAME;

const USUAL_MOUNT: &str = "/run/jetgov";

#[derive(Debug, PartialEq)]
pub struct Prepared {
    pub words: Vec<OsString>,
    /// What the user has still to add.
    pub advice: Option<String>,
}

/// Gives None unless `words` start a container. The mount, the socket's name and `variables` are
/// harmless, and are added. PYTHONPATH is left to the user, as setting it would replace the image's
/// own.
pub fn prepare(
    words: &[OsString],
    folder: &Path,
    variables: &[(&str, String)],
) -> Option<Prepared> {
    let texts: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    let is_engine = |word: &str| {
        matches!(
            word.rsplit('/').next(),
            Some("docker" | "podman" | "nerdctl" | "jetson-containers")
        )
    };
    let engine = usize::from(texts[0] == "sudo");
    texts.get(engine).filter(|word| is_engine(word))?;
    let verb = engine + 1 + usize::from(texts.get(engine + 1)? == "container");
    texts.get(verb).filter(|word| *word == "run")?;

    let sets_path = |word: &str| word.contains("PYTHONPATH=");
    let mounts_service = texts.iter().any(|word| word.contains(USUAL_MOUNT) && !sets_path(word));
    let mount = if mounts_service { "/run/jetgov-job" } else { USUAL_MOUNT };
    let added = [
        format!("--volume={}:{mount}:ro", folder.display()),
        format!("--env=JETGOV_SOCKET={mount}/{SOCKET_NAME}"),
    ];
    let variables = variables.iter().map(|(name, value)| format!("--env={name}={value}"));
    let mut words = words.to_vec();
    words.splice(verb + 1..verb + 1, added.into_iter().chain(variables).map(OsString::from));

    let hook = format!("{USUAL_MOUNT}/{}", hook::FOLDER);
    let advice = (!texts.iter().any(|word| sets_path(word) && word.contains(&hook))).then(|| {
        format!(
            "for the Python hook to load in the container, add `--init -e PYTHONPATH={hook}` after \
             `run`; if the image sets PYTHONPATH, append its value after a colon"
        )
    });
    Some(Prepared { words, advice })
}

/// Whether `words`, run in `folder`, are a shell with one of jetson-containers' two scripts. They
/// answer SIGTERM by running sudo, which would ask for a password after jetgov has gone.
pub fn is_launcher(words: &[&OsStr], folder: &Path) -> bool {
    const NAME: &str = "jetson-containers";
    let [shell, arguments @ ..] = words else { return false };
    let is_shell = |name: &OsStr| ["bash", "sh", "dash"].iter().any(|it| name == *it);
    let script = arguments.iter().find(|word| !word.as_encoded_bytes().starts_with(b"-"));
    let Some(script) = script.and_then(|script| folder.join(script).canonicalize().ok()) else {
        return false;
    };
    let is_in_checkout = script.with_file_name(NAME).is_file()
        || script.parent().is_some_and(|checkout| checkout.ends_with(NAME));
    Path::new(shell).file_name().is_some_and(is_shell)
        && (script.ends_with(NAME) || (script.ends_with("run.sh") && is_in_checkout))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prepared(command: &str) -> Option<(String, bool)> {
        let words: Vec<_> = command.split(' ').map(OsString::from).collect();
        let Prepared { words, advice } =
            prepare(&words, Path::new("/tmp/j"), &[("A", "1".into())])?;
        Some((words.join(" ".as_ref()).into_string().unwrap(), advice.is_some()))
    }

    #[test]
    fn the_socket_is_mounted_and_the_missing_variable_is_asked_for() {
        let expected = "sudo docker run --volume=/tmp/j:/run/jetgov:ro \
            --env=JETGOV_SOCKET=/run/jetgov/jetgov.sock --env=A=1 image";
        assert_eq!(prepared("sudo docker run image"), Some((expected.to_owned(), true)));
    }

    #[test]
    fn a_command_made_for_the_service_gets_no_second_mount_in_the_same_place() {
        let command = "docker run -v /run/jetgov:/run/jetgov -e PYTHONPATH=/run/jetgov/hook image";
        let (command, needs_more) = prepared(command).unwrap();
        assert!(command.contains("/tmp/j:/run/jetgov-job:ro") && !needs_more, "{command}");
    }

    #[test]
    fn other_commands_are_left_alone() {
        for command in ["python docker run", "docker ps", "docker", "sudo"] {
            assert_eq!(prepared(command), None);
        }
    }
}
