//! The power mode, from nvpmodel's two files. jetgov never switches it: that can need a reboot.

use std::fs;
use std::path::Path;

use jetgov_core::types::{Hertz, Limits};

use crate::board::{Control, PowerMode};
use crate::files;

pub const STATUS: &str = "var/lib/nvpmodel/status";
pub const CONF: &str = "etc/nvpmodel.conf";

#[derive(Debug, PartialEq)]
pub struct Mode {
    pub name: PowerMode,
    /// Lines such as `GPU MAX_FREQ 612000000`.
    settings: Vec<(String, String, i64)>,
    /// For each clock parameter, the files that its `MAX_FREQ` is written to.
    max_files: Vec<(String, String)>,
}

pub fn current_id(root: &Path) -> Option<u32> {
    let status = fs::read_to_string(root.join(STATUS)).ok()?;
    status.split_whitespace().find_map(|field| field.strip_prefix("pmode:")?.parse().ok())
}

pub fn current(root: &Path) -> Option<Mode> {
    parse(&files::as_text(&fs::read(root.join(CONF)).ok()?)?, current_id(root)?)
}

pub fn parse(conf: &str, id: u32) -> Option<Mode> {
    let mut name = None;
    let mut maxn_id = None;
    let mut settings = Vec::new();
    let mut inside = false;
    let mut param = None;
    let mut max_files = Vec::new();
    for line in conf.lines() {
        let line = line.split('#').next().unwrap_or_default().trim();
        if let Some(header) = line.strip_prefix('<') {
            let mode = mode_header(header);
            param = field(header, "PARAM", "NAME=");
            if let Some((other_id, other_name)) = mode
                && other_name.starts_with("MAXN")
            {
                maxn_id = Some(other_id);
            }
            let wanted = mode.filter(|(other_id, _)| *other_id == id);
            inside = wanted.is_some();
            name = name.or(wanted.map(|(_, name)| name.to_owned()));
        } else if inside
            && let [param, argument, value] = line.split_whitespace().collect::<Vec<_>>()[..]
            && let Ok(value) = value.parse()
        {
            settings.push((param.to_owned(), argument.to_owned(), value));
        } else if let Some(param) = param
            && let ["MAX_FREQ" | "MAX_FREQ_KNEXT", file] =
                line.split_whitespace().collect::<Vec<_>>()[..]
        {
            max_files.push((param.to_owned(), file.to_owned()));
        }
    }
    Some(Mode { name: PowerMode { id, name: name?, maxn_id }, settings, max_files })
}

fn mode_header(header: &str) -> Option<(u32, &str)> {
    let field = |key| field(header, "POWER_MODEL", key);
    Some((field("ID=")?.parse().ok()?, field("NAME=")?))
}

/// What follows `key` in the header of a section of this `kind`.
fn field<'a>(header: &'a str, kind: &str, key: &str) -> Option<&'a str> {
    let mut words = header.trim_end_matches('>').split_whitespace();
    (words.next()? == kind).then(|| words.find_map(|word| word.strip_prefix(key)))?
}

impl Mode {
    /// The parameters that write to a file that passes `is_wanted`. Their names differ by chip.
    pub fn params(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &str> {
        let wanted = self.max_files.iter().filter(move |(_, file)| is_wanted(file));
        wanted.map(|(param, _)| param.as_str())
    }

    /// The step just above this mode's cap for the GPU, if that is what it stands for. NVIDIA writes
    /// 1120 MHz for 1134.75, and its driver rounds that up.
    pub fn step_meant(&self, control: &Control) -> Option<Hertz> {
        const MOST_SHORTFALL: f64 = 0.015;
        /// A cap is rounded up by at most this share of the way down to the next step, so that a
        /// fine table is hardly rounded up at all.
        const MOST_OF_GAP: f64 = 0.2;
        let cap = self.clock("GPU", "MAX_FREQ", 1)?;
        let above = control.clocks.iter().copied().find(|clock| *clock > cap)?;
        let shortfall_mhz = above.mhz() - cap.mhz();
        let gap_mhz = above.mhz() - control.at_most(cap).mhz();
        (shortfall_mhz <= (MOST_SHORTFALL * above.mhz()).min(MOST_OF_GAP * gap_mhz))
            .then_some(above)
    }

    /// The step that is nearest to this mode's cap for `param`, which may lie above that cap.
    pub fn nearest_to_cap(&self, param: &str, unit_hz: u64, control: &Control) -> Option<Hertz> {
        self.clock(param, "MAX_FREQ", unit_hz)?.nearest(control.clocks.iter().copied())
    }

    fn clock(&self, param: &str, argument: &str, unit_hz: u64) -> Option<Hertz> {
        let (.., value) =
            self.settings.iter().rfind(|line| line.0 == param && line.1 == argument)?;
        // -1 means the top of the table.
        Some(Hertz(u64::try_from(*value).unwrap_or(u64::MAX).saturating_mul(unit_hz)))
    }

    /// The limits that this mode sets for `param`, whose values are in units of `unit_hz`.
    pub fn limits(&self, param: &str, unit_hz: u64, control: &Control) -> Option<Limits> {
        let clock = |argument| self.clock(param, argument, unit_hz);
        let cap = clock("MAX_FREQ")?;
        let max = if cap.0 == 0 { control.full_range().max } else { control.at_most(cap) };
        let min = control.at_least(clock("MIN_FREQ").unwrap_or(Hertz(0)));
        Some(Limits { min: min.min(max), max })
    }
}
