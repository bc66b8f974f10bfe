//! What /proc says of a process.

use std::fmt::Display;
use std::fs;

pub struct Stat {
    /// The kernel's letter for the state, such as `T` for stopped and `Z` for dead.
    pub state: char,
    pub parent: u32,
    /// When it began, in clock ticks since the boot.
    pub start_ticks: u64,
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
    let (state, parent) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    Some(Stat { state, parent, start_ticks: fields.nth(17)?.parse().ok()? })
}

/// A name that no other process has had, in this boot or in another. A dead process has none.
pub fn unique_name(pid: u32) -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let stat = stat(pid).filter(|stat| stat.state != 'Z')?;
    Some(format!("{pid}-{}-{}", stat.start_ticks, boot.trim()))
}

/// The time since the boot, which setting the date does not move.
pub fn uptime_s() -> Option<f64> {
    fs::read_to_string("/proc/uptime").ok()?.split_whitespace().next()?.parse().ok()
}
