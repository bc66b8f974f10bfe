//! Clocks and sensors behind one trait.

#[cfg(target_os = "linux")]
pub mod jetson;
pub mod modules;
pub mod simulated;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::units::{Hertz, Knob, Watts};

/// Raw access to a board. What may be written, and how it is undone, is `service::Keeper`'s job.
pub trait Board {
    /// Looks for the board's parts anew. Fails only if there is no GPU clock to control.
    fn survey(&mut self) -> Result<Survey>;
    /// Looks for the controls of `knob` anew. The survey leaves out those that are slow to find.
    fn controls(&mut self, knob: Knob) -> Result<Vec<Control>> {
        Ok(self.survey()?.controls.into_iter().filter(|control| control.knob == knob).collect())
    }
    fn state(&self, control: &str) -> Result<State>;
    /// Changes a control's limits, in the order given.
    fn write(&mut self, control: &str, writes: &[(Bound, Hertz)]) -> Result<()>;
    /// Some clocks have a lock in place of limits. Their state is a pin or their whole range, a
    /// write can only pin them, and these values are what [`Self::unlatch`] needs to undo that.
    fn latches(&self, _control: &str) -> Result<Option<Latches>> {
        Ok(None)
    }
    /// Undoes a pin, or any part of one. It can be repeated.
    fn unlatch(&mut self, control: &str, _found: &Latches) -> Result<()> {
        bail!("{control} has no lock to undo")
    }
    fn regime(&self) -> Regime;
    /// Reads the sensors of the last survey.
    fn read(&mut self, now: Duration) -> Reading;
}

/// Their names are stored in the journal.
pub type Latches = BTreeMap<String, u64>;

#[derive(Clone, Debug, PartialEq)]
pub struct Survey {
    pub name: Option<String>,
    pub power_mode: Option<PowerMode>,
    /// The GPU's comes first.
    pub controls: Vec<Control>,
    /// The labels of [`Reading::rail_w`].
    pub rails: Vec<String>,
    /// The rails whose sum is module power, or why there is no such figure.
    pub module_rails: Result<Vec<String>, String>,
}

impl Survey {
    pub fn gpu(&self) -> &Control {
        &self.controls[0]
    }

    pub fn module_power(&self, reading: &Reading) -> Result<Watts, String> {
        let module = self.module_rails.as_ref().map_err(String::clone)?;
        let rails = self.rails.iter().zip(&reading.rail_w);
        rails.filter(|(label, _)| module.contains(label)).map(|(_, watts)| watts.clone()).sum()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PowerMode {
    pub id: u32,
    pub name: String,
    /// The id of this module's MAXN mode.
    pub maxn_id: Option<u32>,
}

/// A clock that a pair of limits steers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Control {
    pub knob: Knob,
    pub id: String,
    /// Ascending, and never empty.
    pub clocks: Vec<Hertz>,
    /// What the power mode sets, as table entries.
    pub mode_limits: Option<Limits>,
}

impl Control {
    pub fn full_range(&self) -> Limits {
        Limits { min: self.clocks[0], max: self.clocks[self.clocks.len() - 1] }
    }

    /// The highest table entry that does not exceed `cap`, else the lowest of all.
    pub fn at_most(&self, cap: Hertz) -> Hertz {
        self.clocks.iter().copied().rfind(|clock| *clock <= cap).unwrap_or(self.clocks[0])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    #[serde(rename = "min_hz")]
    pub min: Hertz,
    #[serde(rename = "max_hz")]
    pub max: Hertz,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    Min,
    Max,
}

impl Limits {
    pub fn pin(clock: Hertz) -> Self {
        Self { min: clock, max: clock }
    }

    /// The writes that lead to `target` without min ever passing max, which Linux 4.9 refuses.
    pub fn writes_to(self, target: Self) -> [(Bound, Hertz); 2] {
        let (min, max) = ((Bound::Min, target.min), (Bound::Max, target.max));
        if target.max > self.max { [max, min] } else { [min, max] }
    }

    pub fn with(self, (bound, clock): (Bound, Hertz)) -> Self {
        match bound {
            Bound::Min => Self { min: clock, ..self },
            Bound::Max => Self { max: clock, ..self },
        }
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.min == self.max {
            write!(f, "{}", self.max)
        } else {
            write!(f, "{} to {}", self.min.mhz(), self.max)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    /// From Linux 5.10 on these include the thermal cap, so they are not what was written.
    pub limits: Limits,
    pub throttled: bool,
}

/// The traces that the board's other managers leave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Regime {
    pub mode_id: Option<u32>,
    /// On a pinned GPU this is the only sign that jetson_clocks ran.
    pub cpu_pinned: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// The clock that the driver asked for, which proves nothing while the GPU idles.
    pub gpu_hz: Option<Hertz>,
    /// From 0 to 1; one sample, not a mean.
    pub load: Option<f64>,
    /// Each rail's power, or why it could not be read.
    pub rail_w: Vec<Result<Watts, String>>,
    pub temp_c: Option<f64>,
    pub throttled: bool,
    pub overcurrent_events: Option<u64>,
}
