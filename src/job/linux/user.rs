//! Who is behind sudo.

use std::ffi::CString;
use std::path::Path;

use nix::unistd::{Gid, Uid, User, getgrouplist};

/// The user who started jetgov through sudo.
pub struct Invoker {
    pub uid: Uid,
    pub gid: Gid,
    pub account: Option<User>,
}

impl Invoker {
    pub fn find() -> Option<Self> {
        let id = |name| std::env::var(name).ok()?.parse::<u32>().ok();
        let uid = id("SUDO_UID").filter(|uid| *uid != 0 && Uid::effective().is_root())?;
        let account = User::from_uid(uid.into()).ok().flatten();
        let gid = id("SUDO_GID").map(Gid::from).or(account.as_ref().map(|account| account.gid));
        Some(Self { uid: uid.into(), gid: gid.unwrap_or(uid.into()), account })
    }

    /// A Jetson's GPU is open to the `video` and `render` groups only, so the job needs them all.
    pub fn groups(&self) -> Vec<Gid> {
        let name = self.account.as_ref().and_then(|account| CString::new(&*account.name).ok());
        name.and_then(|name| getgrouplist(&name, self.gid).ok()).unwrap_or_else(|| vec![self.gid])
    }
}

/// Under sudo, gives a file that jetgov has made to the user who asked for it.
pub fn hand_over(path: &Path) {
    if let Some(Invoker { uid, gid, .. }) = Invoker::find() {
        // Some file systems have no owners; the file is of use all the same.
        let _ = std::os::unix::fs::lchown(path, Some(uid.into()), Some(gid.into()));
    }
}
