//! Keeps the service's resident memory to the code that it goes on using.

/// Unmaps the code and constants that have been touched so far. The kernel maps them 64 KiB at a
/// time, so parsing flags or writing a dataset once would otherwise keep megabytes resident. What
/// is needed again comes back from the page cache.
#[allow(unsafe_code)]
pub fn shed() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    for (start, length) in maps.lines().filter_map(pristine_range) {
        // SAFETY: the range maps a file and has never been written, so it reads the same again.
        unsafe { nix::libc::madvise(start as *mut _, length, nix::libc::MADV_DONTNEED) };
    }
}

/// Code, or the start of this program. Other read-only mappings can hold relocations.
fn pristine_range(line: &str) -> Option<(usize, usize)> {
    let [range, access, offset, _, _, path, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let name = path.strip_prefix('/')?.rsplit('/').next()?;
    let is_own = name.starts_with("jetgov");
    // A driver's library may patch its own code.
    let is_plain = is_own || name.starts_with("libc.so") || name.starts_with("libc-");
    let is_pristine = access == "r-xp"
        || (is_own && access == "r--p" && offset.bytes().all(|digit| digit == b'0'));
    let (start, end) = range.split_once('-').filter(|_| is_plain && is_pristine)?;
    let [start, end] = [start, end].map(|address| usize::from_str_radix(address, 16).ok());
    Some((start?, end? - start?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_was_never_written_is_shed() {
        let range = |rest: &str| super::pristine_range(&format!("1000-3000 {rest}"));
        assert_eq!(
            range("r-xp 000e1000 fe:00 7 /usr/bin/jetgov (deleted)"),
            Some((0x1000, 0x2000))
        );
        assert!(range("r--p 00000000 fe:00 7 /usr/bin/jetgov").is_some());
        for kept in [
            "r--p 00497000 fe:00 7 /usr/bin/jetgov",
            "rw-p 00000000 fe:00 7 /usr/bin/jetgov",
            "r-xp 00000000 fe:00 8 /usr/lib/libnvidia-ml.so.1",
            "r-xp 00000000 00:00 0 [vdso]",
            "r-xp 00000000 00:00 0",
        ] {
            assert_eq!(range(kept), None, "{kept}");
        }
    }
}
