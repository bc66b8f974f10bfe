//! The service's socket, open to the `jetgov` group alone.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::UnixListener;
use std::path::Path;

use nix::sys::stat::{Mode, umask};

use super::SocketServer;

/// The socket gets its name only once it has its permissions and is listening.
pub fn listen(socket: &Path, root: &Path) -> std::io::Result<SocketServer> {
    let unready = socket.with_extension("new");
    let _ = fs::remove_file(&unready);
    let usual_mask = umask(Mode::from_bits_truncate(0o177));
    let listener = UnixListener::bind(&unready);
    umask(usual_mask);
    let clients = SocketServer::new(listener?, true)?;
    match group_id(root).map(|group| chown(&unready, None, Some(group))) {
        Some(Ok(())) => fs::set_permissions(&unready, fs::Permissions::from_mode(0o660))?,
        Some(Err(error)) => log::warn!("the jetgov group can't use the socket: {error}"),
        None => log::warn!(
            "there is no jetgov group, so only this user can use the socket; add it with `sudo \
             groupadd --system jetgov` and restart the service"
        ),
    }
    fs::rename(&unready, socket)?;
    Ok(clients)
}

/// The id of the `jetgov` group.
fn group_id(root: &Path) -> Option<u32> {
    let groups = fs::read_to_string(root.join("etc/group")).ok()?;
    groups.lines().find_map(|line| line.strip_prefix("jetgov:")?.split(':').nth(1)?.parse().ok())
}
