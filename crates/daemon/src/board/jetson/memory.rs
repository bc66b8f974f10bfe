//! The memory clock: a devfreq node on JetPack 7, and before that a lock in the firmware's debugfs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jetgov_core::types::{Hertz, Knob, Limits, RangeEnd};
use sysfs_class::SysClass;

use super::devfreq::DevfreqClock;
use super::heat::Heat;
use super::nvpmodel::Mode;
use super::sysfs::{Bpmp, Devfreq, Device};
use super::{Clock, Found, await_effect, identity};
use crate::board::{Control, LockState, State};

const LOCK: &str = "clk/emc/mrq_rate_locked";
/// Where this exists, a locked clock drifts back unless it is set too.
const HALT: &str = "bwmgr/bwmgr_halt";
const RATE: &str = "clk/emc/rate";
const TABLE: &str = "emc/possible_rates";
/// nvpmodel's cap, which is only ever read.
const CAPS: [&str; 2] =
    ["sys/kernel/nvpmodel_clk_cap/emc", "sys/kernel/nvpmodel_emc_cap/emc_iso_cap"];
/// These rates stand in where the firmware lists none.
const ORIN_MHZ: [f64; 4] = [204.0, 665.6, 2133.0, 3199.0];

struct Emc {
    bpmp: Bpmp,
    control: Control,
    /// The flags that lock the clock, in the order in which they are set.
    flags: Vec<&'static str>,
    cap_file: Option<PathBuf>,
}

pub fn find(root: &Path, mode: Option<&Mode>, heat: &Heat) -> Result<Vec<Found>> {
    if let Some(device) = Devfreq::all_under(root).into_iter().find(|node| node.id() == "bwmgr") {
        let (control, node) = DevfreqClock::open(device, Knob::Mem, mode, heat)?;
        return Ok(vec![(control, Box::new(node))]);
    }
    let bpmp = Bpmp::at(Bpmp::folder(root));
    if bpmp.path().join(LOCK).try_exists().is_ok_and(|exists| !exists) {
        bail!(
            "there is neither a bwmgr devfreq node nor {}; mount debugfs, or leave mem out of --knobs",
            bpmp.path().join(LOCK).display()
        );
    }
    let clocks = table(root, &bpmp)?;
    let mut control = Control { knob: Knob::Mem, id: "emc".to_owned(), clocks, mode_limits: None };
    control.mode_limits =
        mode.map(|mode| mode.limits("EMC", 1, &control).unwrap_or(control.full_range()));
    let flags = [LOCK, HALT].into_iter().filter(|flag| bpmp.path().join(flag).exists()).collect();
    let cap_file = CAPS.iter().map(|file| root.join(file)).find(|path| path.exists());
    Ok(vec![(control.clone(), Box::new(Emc { bpmp, control, flags, cap_file }))])
}

fn table(root: &Path, bpmp: &Bpmp) -> Result<Vec<Hertz>> {
    let is_orin = || identity::name(root).is_some_and(|name| name.contains("orin"));
    let mut clocks = match bpmp.table(TABLE, 1000) {
        Err(_) if is_orin() => ORIN_MHZ.map(Hertz::from_mhz).to_vec(),
        listed => listed?,
    };
    // A request rounds up, so a step that this module lacks must not be offered.
    if let Ok(top) = bpmp.number("clk/emc/max_rate").map(Hertz) {
        let lowest = clocks[0];
        clocks.retain(|clock| *clock <= top.max(lowest));
    }
    Ok(clocks)
}

impl Emc {
    fn is_set(&self, flag: &str) -> Result<bool> {
        Ok(self.bpmp.number::<u64>(flag)? != 0)
    }

    fn rate(&self) -> Result<Hertz> {
        let rate = Hertz(self.bpmp.number(RATE)?);
        Ok(self.control.clocks.iter().copied().find(|step| rate.means(*step)).unwrap_or(rate))
    }

    /// Valid only while the clock is not locked: the file then shows the locked rate.
    fn cap(&self) -> Result<Hertz> {
        let top = self.control.full_range().max;
        let Some(path) = &self.cap_file else { return Ok(top) };
        let cap = fs::read_to_string(path).ok().and_then(|text| text.trim().parse::<i64>().ok());
        let cap = cap.with_context(|| {
            format!("cannot read the memory clock's cap in {}; use sudo", path.display())
        })?;
        Ok(if cap > 0 { self.control.at_most(Hertz(cap.unsigned_abs())) } else { top })
    }
}

impl Clock for Emc {
    fn state(&self) -> Result<State> {
        let limits = if self.is_set(LOCK)? {
            Limits::pin(self.rate()?)
        } else {
            Limits { min: self.control.clocks[0], max: self.cap()? }
        };
        Ok(State { limits, is_max_hidden: false })
    }

    fn write(&self, writes: &[(RangeEnd, Hertz)]) -> Result<()> {
        let Some(&(_, clock)) = writes.last() else { return Ok(()) };
        for flag in &self.flags {
            if !self.is_set(flag)? {
                self.bpmp.store(flag, 1)?;
            }
        }
        self.bpmp.store(RATE, clock.0)?;
        await_effect(|| self.rate().is_ok_and(|rate| rate == clock));
        Ok(())
    }

    fn lock_state(&self) -> Result<Option<LockState>> {
        let files = self.flags.iter().chain([&RATE]);
        let lock_state = files.map(|file| Ok((file.to_string(), self.bpmp.number(file)?)));
        Ok(Some(lock_state.collect::<Result<Vec<_>>>()?.into_iter().collect()))
    }

    fn unlock(&self, found: &LockState) -> Result<()> {
        let mut outcome = Ok(());
        if let Some(rate) = found.get(RATE)
            && self.is_set(LOCK)?
        {
            // The power mode may have changed since.
            let cap = self.control.mode_limits.map_or(*rate, |limits| limits.max.0);
            outcome = self.bpmp.store(RATE, cap.min(*rate));
        }
        // Whatever became of the rate, a clock that was free must be freed.
        for flag in self.flags.iter().rev() {
            if found.get(*flag) == Some(&0) && self.is_set(flag)? {
                self.bpmp.store(flag, 0)?;
            }
        }
        if found.get(LOCK) == Some(&0) { Ok(()) } else { outcome }
    }
}
