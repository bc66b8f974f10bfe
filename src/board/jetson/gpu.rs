//! The GPU's devfreq node.

use std::path::Path;

use anyhow::{Context, Result};
use sysfs_class::SysClass;

use super::sysfs::{Devfreq, Device};
use crate::board::{Bound, Limits};
use crate::units::Hertz;

/// The node's neighbours are video and memory engines, so only a known name counts.
fn is_gpu(name: &str) -> bool {
    let engine = name.rsplit('.').next().unwrap_or(name);
    matches!(engine, "gpu" | "ga10b" | "gv11b" | "gp10b" | "gm20b" | "gpu-gpc-0")
}

impl Devfreq {
    pub fn find_gpu(root: &Path) -> Result<Self> {
        Self::all_under(root).into_iter().find(|node| is_gpu(node.id())).with_context(|| {
            format!(
                "no GPU devfreq node in {}; on a Jetson it appears once the GPU has been used, so \
                 run any CUDA program and try again; on another machine, try `jetgov demo`",
                Self::folder(root).display()
            )
        })
    }

    pub fn clocks(&self) -> Result<Vec<Hertz>> {
        const TABLE: &str = "available_frequencies";
        let text = self.text(TABLE)?;
        parse_table(&text, 1).with_context(|| self.unexpected(TABLE, &text, "a table of clocks"))
    }

    pub fn limits(&self) -> Result<Limits> {
        Ok(Limits { min: Hertz(self.number("min_freq")?), max: Hertz(self.number("max_freq")?) })
    }

    pub fn set(&self, bound: Bound, clock: Hertz) -> Result<()> {
        self.store(if bound == Bound::Min { "min_freq" } else { "max_freq" }, clock.0)
    }

    pub fn current(&self) -> Option<Hertz> {
        self.number("cur_freq").ok().map(Hertz)
    }

    pub fn load(&self) -> Option<f64> {
        let permille = self.number::<u16>("device/load").ok().filter(|load| *load <= 1000)?;
        Some(f64::from(permille) / 1000.0)
    }
}

/// A list of clocks in either order, each in units of `unit_hz`, as an ascending table.
pub fn parse_table(text: &str, unit_hz: u64) -> Option<Vec<Hertz>> {
    let clock = |word: &str| {
        let clock = Hertz(word.parse::<u64>().ok()?.checked_mul(unit_hz)?);
        Hertz::PLAUSIBLE.contains(&clock).then_some(clock)
    };
    let mut clocks = text.split_whitespace().map(clock).collect::<Option<Vec<_>>>()?;
    clocks.sort();
    clocks.dedup();
    (!clocks.is_empty()).then_some(clocks)
}
