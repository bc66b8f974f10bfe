//! Clocks and sensors behind one trait.

#[cfg(target_os = "linux")]
pub mod jetson;
#[cfg(target_os = "linux")]
pub mod machine;
pub mod modules;
#[cfg(target_os = "linux")]
mod nvml;
mod selector;
pub mod simulated;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

pub use self::selector::{DeviceSelector, Gpu};
use crate::units::{Hertz, Joules, Knob, Watts};

/// The one rail of a desktop or server card: the whole card, and nothing of its host.
pub const CARD_RAIL: &str = "CARD";

/// Raw access to a board. What may be written, and how it is undone, is `service::Actuator`'s job.
pub trait Board {
    /// Looks for the board's parts anew. Fails only if there is no GPU clock to control.
    fn discover(&mut self) -> Result<DeviceInfo>;
    /// Looks for the controls of `knob` anew. The survey leaves out those that are slow to find.
    fn controls(&mut self, knob: Knob) -> Result<Vec<Control>> {
        Ok(self.discover()?.controls.into_iter().filter(|control| control.knob == knob).collect())
    }
    /// Makes a control that a journal names usable, and describes it if it is still there.
    fn reopen(&mut self, knob: Knob, control: &str) -> Result<Option<Control>> {
        Ok(self.controls(knob)?.into_iter().find(|found| found.id == control))
    }
    fn state(&self, control: &str) -> Result<State>;
    /// Changes a control's limits, in the order given.
    fn write(&mut self, control: &str, writes: &[(Bound, Hertz)]) -> Result<()>;
    /// Some clocks have a lock in place of limits. Their state is a pin or their whole range, a
    /// write can only pin them, and these values are what [`Self::unlock`] needs to undo that.
    fn lock_state(&self, _control: &str) -> Result<Option<LockState>> {
        Ok(None)
    }
    /// Undoes a pin, or any part of one. It can be repeated.
    fn unlock(&mut self, control: &str, _found: &LockState) -> Result<()> {
        bail!("{control} has no lock to undo")
    }
    fn power_limit(&self, _gpu: &str) -> Result<PowerLimit> {
        bail!("only desktop and server cards have one; use --power-budget here")
    }
    fn limit_power(&mut self, gpu: &str, _limit: Watts) -> Result<()> {
        bail!("{gpu} has no power limit")
    }
    fn external_state(&self) -> ExternalState;
    /// Reads the sensors of the last survey.
    fn read(&mut self, now: Duration) -> Reading;
}

/// Their names are stored in the journal.
pub type LockState = BTreeMap<String, u64>;

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceInfo {
    pub name: Option<String>,
    pub power_mode: Option<PowerMode>,
    /// The GPU's comes first.
    pub controls: Vec<Control>,
    /// The labels of [`Reading::rail_w`].
    pub rails: Vec<String>,
    /// The rails whose sum is module power, or why there is no such figure.
    pub module_rails: Result<Vec<String>, String>,
}

impl DeviceInfo {
    pub fn gpu(&self) -> &Control {
        &self.controls[0]
    }

    pub fn is_card(&self) -> bool {
        self.rails == [CARD_RAIL]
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

impl PowerMode {
    /// A card has no modes, but its curves too hold for one power limit only.
    pub fn of_limit(limit: Watts) -> Self {
        Self { id: 0, name: format!("{:.0}W", limit.0), maxn_id: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PowerLimit {
    pub now: Watts,
    /// The lowest that the card accepts.
    pub least: Watts,
}

/// A clock that a pair of limits or a lock steers.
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
pub struct ExternalState {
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
    pub card: Option<CardReading>,
}

impl Reading {
    /// Whether the GPU is off `pin` in a way that spoils a measurement. A card stays under a high
    /// lock by itself, for its power limit or its voltage, and then that is what the lock gives.
    pub fn is_off(&self, pin: Hertz) -> bool {
        let may_sag = self.card.as_ref().is_some_and(|card| {
            card.throttle_reasons.iter().all(|reason| reason != CardReading::SYNC_BOOST)
        });
        self.gpu_hz.is_some_and(|actual| !actual.means(pin) && (actual > pin || !may_sag))
    }
}

/// What only a desktop or server card tells.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CardReading {
    /// Since the driver was loaded.
    pub energy_j: Option<Joules>,
    pub throttle_reasons: Vec<String>,
}

impl CardReading {
    /// Another card of its group holds this one back.
    const SYNC_BOOST: &str = "sync-boost";
}
