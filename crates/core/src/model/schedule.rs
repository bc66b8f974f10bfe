//! A setting for each phase of a step, and the best single one to fall back on.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::types::{Hertz, Percent, Setting};

/// A setting that pins the GPU's clock, and perhaps the memory's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Clocks {
    pub gpu_hz: Hertz,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mem_hz: Option<Hertz>,
}

impl Clocks {
    pub fn of(setting: Setting) -> Self {
        let gpu_hz = setting.gpu_hz.expect("a profile's settings pin the GPU's clock");
        Self { gpu_hz, mem_hz: setting.mem_hz }
    }
}

impl fmt::Display for Clocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.mem_hz {
            Some(mem_hz) => write!(f, "{}/{mem_hz}", self.gpu_hz.mhz()),
            None => self.gpu_hz.fmt(f),
        }
    }
}

/// One that was read or made must pass [`Self::check`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    format: String,
    version: u64,
    pub phases: BTreeMap<String, Clocks>,
    /// The best setting for the whole step, if any kept the bound.
    pub single_clock: Option<Clocks>,
    /// The bound that it was planned for, against the top clock.
    pub max_slowdown: Option<Percent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScheduleFault {
    Format,
    Version(u64),
    PhaseCount(usize),
    NamelessPhase,
    Clock(Hertz),
}

impl Schedule {
    pub const FORMAT: &str = "jetgov-schedule";
    pub const VERSION: u64 = 1;
    pub const MAX_PHASES: usize = 10_000;

    pub fn new(
        phases: impl IntoIterator<Item = (String, Clocks)>,
        single_clock: Option<Clocks>,
        max_slowdown: Percent,
    ) -> Self {
        Self {
            format: Self::FORMAT.into(),
            version: Self::VERSION,
            phases: phases.into_iter().collect(),
            single_clock,
            max_slowdown: Some(max_slowdown),
        }
    }

    pub fn check(&self) -> Result<(), ScheduleFault> {
        if self.format != Self::FORMAT {
            return Err(ScheduleFault::Format);
        }
        if self.version != Self::VERSION {
            return Err(ScheduleFault::Version(self.version));
        }
        if !(1..=Self::MAX_PHASES).contains(&self.phases.len()) {
            return Err(ScheduleFault::PhaseCount(self.phases.len()));
        }
        if self.phases.contains_key("") {
            return Err(ScheduleFault::NamelessPhase);
        }
        let settings = self.phases.values().chain(&self.single_clock);
        let mut clocks = settings.flat_map(|clocks| [Some(clocks.gpu_hz), clocks.mem_hz]).flatten();
        match clocks.find(|clock| !Hertz::PLAUSIBLE.contains(clock)) {
            Some(clock) => Err(ScheduleFault::Clock(clock)),
            None => Ok(()),
        }
    }
}
