//! What /proc says of a process.

use std::fmt::Display;
use std::fs;

pub struct Stat {
    /// The kernel's letter for the state, such as `T` for stopped and `Z` for dead.
    pub state: char,
    pub parent: u32,
}

/// The kernel's name for the process.
pub fn name(pid: impl Display) -> Option<String> {
    Some(fs::read_to_string(format!("/proc/{pid}/comm")).ok()?.trim_end().to_owned())
}

pub fn stat(pid: impl Display) -> Option<Stat> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The fields follow the command's name, which is in brackets and may hold anything.
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    Some(Stat { state: fields.next()?.parse().ok()?, parent: fields.next()?.parse().ok()? })
}
