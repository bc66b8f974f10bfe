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

/// The systemd service that started this very process, without its ending. A shell's children are in
/// some service too, such as ssh's, which says nothing of them.
pub fn unit(pid: impl Display) -> Option<String> {
    stat(&pid).and_then(|stat| name(stat.parent)).filter(|parent| parent == "systemd")?;
    unit_in(&fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?)
}

fn unit_in(cgroups: &str) -> Option<String> {
    let mut own =
        cgroups.lines().filter(|line| line.starts_with("0::") || line.contains("=systemd:"));
    own.find_map(|line| Some(line.rsplit('/').next()?.strip_suffix(".service")?.to_owned()))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_read_from_either_kind_of_cgroup() {
        let unified = "0::/system.slice/system-camera.slice/camera@front.service\n";
        assert_eq!(unit_in(unified).unwrap(), "camera@front");
        let old =
            "4:memory:/system.slice/other.service\n1:name=systemd:/system.slice/lidar.service\n";
        assert_eq!(unit_in(old).unwrap(), "lidar");
        assert_eq!(unit_in("0::/user.slice/user@1000.service/app.slice/run-1.scope\n"), None);
    }
}
