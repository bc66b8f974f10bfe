//! Clocks and sensors behind one trait.

#[cfg(target_os = "linux")]
pub mod jetson;
#[cfg(target_os = "linux")]
pub mod machine;
pub mod modules;
#[cfg(target_os = "linux")]
mod nvml;
mod selector;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use jetgov_core::measure::Sample;
use jetgov_core::types::{
    Celsius, GpuProcess, Hertz, Knob, Limits, Platform, Quirk, RangeEnd, SensorLag, Watts,
};
use serde::{Deserialize, Serialize};

pub use self::selector::{DeviceSelector, Gpu, Gpus};

/// The one rail of desktop or server cards: the sum of those chosen, and nothing of their host.
pub const CARD_RAIL: &str = "CARD";

/// Raw access to a board. What may be written, and how it is undone, is the actuator's job.
pub trait Board {
    /// Looks for the board's parts anew. Fails only if there is no GPU clock to control.
    fn discover(&mut self) -> Result<DeviceInfo>;
    /// Looks for the controls of `knob` anew. Discovery leaves out those that are slow to find.
    fn controls(&mut self, knob: Knob) -> Result<Vec<Control>> {
        Ok(self.discover()?.controls.into_iter().filter(|control| control.knob == knob).collect())
    }
    /// Makes a control that a journal names usable, and describes it if it is still there.
    fn reopen(&mut self, knob: Knob, control: &str) -> Result<Option<Control>> {
        Ok(self.controls(knob)?.into_iter().find(|found| found.id == control))
    }
    fn state(&self, control: &str) -> Result<State>;
    /// Changes a control's limits, in the order given.
    fn write(&mut self, control: &str, writes: &[(RangeEnd, Hertz)]) -> Result<()>;
    /// Some clocks have a lock in place of limits. Unlocked, their state is their whole range. These
    /// values are what [`Self::unlock`] and [`Self::restore_power`] need to undo a write.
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
    /// Undoes [`Self::limit_power`]. Without a `limit`, the one in force is another program's, and stays.
    fn restore_power(
        &mut self,
        gpu: &str,
        _limit: Option<Watts>,
        _found: &LockState,
    ) -> Result<()> {
        bail!("{gpu} has no power limit")
    }
    fn external_state(&self) -> ExternalState;
    /// When a program last wrote the GPU's limits, even the same ones again, where that shows.
    fn last_write(&self) -> Option<SystemTime> {
        None
    }
    /// The processes that have the GPU open for work, where the kernel lists them.
    fn gpu_processes(&self) -> Option<Vec<GpuProcess>> {
        None
    }
    /// Reads the sensors that were last discovered.
    fn read(&mut self, now: Duration) -> Sample;
    /// The temperature of the chip's hottest spot, at the moment of `sample`.
    fn junction(&self, sample: &Sample) -> Result<Celsius> {
        sample.temp_c.map(Celsius).context("the driver gives no temperature")
    }
    /// Reads what only people look at.
    fn vitals(&mut self, _now: Duration) -> Vitals {
        Vitals::default()
    }
}

/// The names of its fields are keys of `status`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vitals {
    pub junction_c: Option<Celsius>,
    /// The voltage at the module's input.
    pub supply_v: Option<f64>,
    pub fan_rpm: Option<u32>,
    /// How hard the fan is driven.
    pub fan_pct: Option<f64>,
    /// The name of nvfancontrol's default curve.
    pub fan_profile: Option<String>,
    /// The clock of the fastest cluster.
    pub cpu_hz: Option<Hertz>,
    pub mem_hz: Option<Hertz>,
}

/// A kind of board that a Linux machine may have.
pub trait Backend: Board {
    /// Explains, after `error` from discovery, why this machine seems to have no such board. Gives
    /// None if it has one, and then no other kind is tried.
    fn absence(&self, error: &anyhow::Error) -> Option<String>;

    /// Whether a journal's control is one of this kind's, where its name tells.
    fn owns(&self, _control: &str) -> bool {
        false
    }
}

/// Every kind, in the order in which they are tried.
#[cfg(target_os = "linux")]
fn backends(selector: &DeviceSelector) -> Vec<Box<dyn Backend>> {
    vec![Box::new(jetson::Jetson::selected(selector)), Box::new(nvml::Cards::new(selector))]
}

/// The values that undo a lock, by name. The names are stored in the journal.
pub type LockState = BTreeMap<String, u64>;

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceInfo {
    pub name: Option<String>,
    pub power_mode: Option<PowerMode>,
    /// The GPU's come first. There is one for each card, and on a Jetson only one.
    pub controls: Vec<Control>,
    /// The labels of every rail that is read.
    pub rails: Vec<String>,
    /// The rails whose sum is module power, or why there is no such figure.
    pub module_rails: Result<Vec<String>, String>,
    pub sensor_lag: SensorLag,
    /// A desktop or server card, and not a module.
    pub is_card: bool,
    pub quirks: Vec<Quirk>,
}

impl DeviceInfo {
    pub fn gpu(&self) -> &Control {
        &self.controls[0]
    }

    pub fn gpus(&self) -> impl Iterator<Item = &Control> {
        self.controls.iter().filter(|control| control.knob == Knob::Gpu)
    }

    /// The GPU's devfreq node, or the cards' UUIDs with commas between them.
    pub fn node(&self) -> String {
        Vec::from_iter(self.gpus().map(|gpu| gpu.id.as_str())).join(",")
    }

    /// Why no clock can be set, if that is so.
    pub fn clocks_refusal(&self) -> Option<&str> {
        self.quirks.iter().find_map(|quirk| match quirk {
            Quirk::NoClocks(why) => Some(why.as_str()),
            _ => None,
        })
    }

    pub fn platform(&self) -> Platform {
        let mut rails = self.module_rails.clone().unwrap_or_default();
        rails.sort();
        let power_mode = self.power_mode.as_ref().map(|mode| mode.name.clone());
        Platform { board: self.name.clone(), power_mode, rails }
    }

    /// Or why it is unknown.
    pub fn module_power(&self, sample: &Sample) -> Result<Watts, String> {
        let rails = self.module_rails.as_ref().map_err(String::clone)?;
        sample.power(rails).ok_or_else(|| {
            let error = rails.iter().find_map(|label| sample.rail_w.get(label)?.clone().err());
            error.unwrap_or_else(|| "a power rail has vanished; check dmesg".to_owned())
        })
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
    pub fn of_cards<'a>(
        board: &impl Board,
        cards: impl Iterator<Item = &'a Control>,
    ) -> Option<Self> {
        let name =
            |card: &Control| Some(format!("{:.0}W", board.power_limit(&card.id).ok()?.now.0));
        let mut names = cards.map(name).collect::<Option<Vec<_>>>()?;
        names.sort();
        names.dedup();
        Some(Self { id: 0, name: names.join("+"), maxn_id: None })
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
    /// The clocks, ascending. There is at least one.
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

    /// The lowest table entry that is not under `floor`, else the highest of all.
    pub fn at_least(&self, floor: Hertz) -> Hertz {
        self.clocks.iter().copied().find(|clock| *clock >= floor).unwrap_or(self.full_range().max)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    /// From Linux 5.10 on these include the thermal cap, so they are not what was written.
    pub limits: Limits,
    /// The max may be the thermal cap, which then hides a stored max at or above it.
    pub is_max_hidden: bool,
}

/// The traces that the board's other managers leave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExternalState {
    pub mode_id: Option<u32>,
    /// On a pinned GPU this is the only sign that jetson_clocks ran.
    pub cpu_pinned: Option<bool>,
}
