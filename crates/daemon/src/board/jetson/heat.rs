//! Temperature, and the two kinds of throttling.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use jetgov_core::types::{Celsius, Hertz, Limits};
use sysfs_class::{HwMon, SysClass};

use super::sysfs::{Device, Thermal};
use crate::board::State;

/// A powered-down GPU zone gives no value, so the junction's stands in.
const ZONES: [&str; 4] = ["gpu-thermal", "gpu-therm", "tj-thermal", "tj-therm"];
/// The zones on the chip begin so. A board without the junction's zone has others too, such as a
/// PMIC's that always reads 100 °C.
const CHIP_ZONES: [&str; 5] = ["cpu", "gpu", "soc", "bcpu", "mcpu"];

pub struct Heat {
    zones: Vec<Thermal>,
    /// The junction's zone, or else all zones on the chip.
    hottest: Vec<Thermal>,
    folder: PathBuf,
    /// Every cooling device, with its type.
    coolers: Vec<(String, Thermal)>,
    overcurrent: Option<HwMon>,
}

impl Heat {
    pub fn find(root: &Path) -> Self {
        let (coolers, zones): (Vec<_>, Vec<_>) = Thermal::all_under(root)
            .into_iter()
            .filter_map(|device| Some((device.text("type").ok()?, device)))
            .partition(|(_, device)| device.id().starts_with("cooling_device"));
        let zone = |name: &&str| zones.iter().find(|(kind, _)| kind.eq_ignore_ascii_case(name));
        let beginning = |starts: &[&str]| {
            let is_it = |kind: &str| starts.iter().any(|it| kind.to_lowercase().starts_with(it));
            Vec::from_iter(
                zones.iter().filter(|(kind, _)| is_it(kind)).map(|(_, zone)| zone.clone()),
            )
        };
        let junction = beginning(&["tj-"]);
        Self {
            hottest: if junction.is_empty() { beginning(&CHIP_ZONES) } else { junction },
            folder: Thermal::folder(root),
            zones: ZONES.iter().filter_map(zone).map(|(_, zone)| zone.clone()).collect(),
            coolers,
            overcurrent: HwMon::all_under(root)
                .into_iter()
                .find(|chip| chip.name().is_ok_and(|name| name == "soctherm_oc")),
        }
    }

    pub fn temp_c(&self) -> Option<f64> {
        self.zones.iter().find_map(|zone| celsius(zone).ok())
    }

    /// A zone that is powered down gives no value, so only the failure of all is an error.
    pub fn junction(&self) -> Result<Celsius> {
        let hotter = |a: Result<f64>, b: Result<f64>| match (a, b) {
            (Ok(a), Ok(b)) => Ok(a.max(b)),
            (a, b) => a.or(b),
        };
        let none = || anyhow!("{} has no zone of the chip; check dmesg", self.folder.display());
        self.hottest.iter().map(celsius).reduce(hotter).ok_or_else(none)?.map(Celsius)
    }

    /// The cooling devices whose type passes `is_cooler`, for a clock with the table `clocks`.
    pub fn coolers(&self, clocks: &[Hertz], is_cooler: impl Fn(&str) -> bool) -> Coolers {
        let cooler = |(kind, device): &(String, Thermal)| {
            // JetPack 4's balanced coolers follow a table of their own.
            let steps_down_the_table = !kind.ends_with("-balanced")
                && device
                    .number("max_state")
                    .ok()
                    .is_none_or(|most: usize| most + 1 == clocks.len());
            Cooler { device: device.clone(), steps_down_the_table }
        };
        let devices = self.coolers.iter().filter(|(kind, _)| is_cooler(kind)).map(cooler);
        Coolers { devices: devices.collect(), clocks: clocks.to_vec() }
    }

    pub fn overcurrent_events(&self) -> Option<u64> {
        let chip = self.overcurrent.as_ref()?;
        let counts = (1..=3).filter_map(|alarm| chip.number(&format!("oc{alarm}_event_cnt")).ok());
        counts.reduce(u64::saturating_add)
    }
}

fn celsius(zone: &Thermal) -> Result<f64> {
    let celsius = zone.number::<f64>("temp")? / 1e3;
    ensure!(
        (-60.0..200.0).contains(&celsius),
        zone.unexpected("temp", &celsius.to_string(), "a temperature")
    );
    Ok(celsius)
}

/// The cooling devices that can cap one clock.
pub struct Coolers {
    devices: Vec<Cooler>,
    clocks: Vec<Hertz>,
}

struct Cooler {
    device: Thermal,
    /// In state N it caps the clock N steps under the top, as the kernel's own coolers do.
    steps_down_the_table: bool,
}

impl Coolers {
    pub fn are_active(&self) -> bool {
        self.states().any(|state| state > 0)
    }

    /// The limits that `read` gives, and whether heat explains their max.
    pub fn state(&self, read: impl FnOnce() -> Result<Limits>) -> Result<State> {
        let before = Vec::from_iter(self.states());
        let limits = read()?;
        let explains_max = |(cooler, &state): (&Cooler, &usize)| {
            let cap = self.clocks.iter().rev().nth(state).filter(|_| cooler.steps_down_the_table);
            state > 0 && cap.is_none_or(|cap| *cap == limits.max)
        };
        // If a cap moved between the two reads, the limits may show any of its steps.
        let has_moved = !self.states().eq(before.iter().copied());
        let is_max_hidden = has_moved || self.devices.iter().zip(&before).any(explains_max);
        Ok(State { limits, is_max_hidden })
    }

    fn states(&self) -> impl Iterator<Item = usize> {
        self.devices.iter().map(|cooler| cooler.device.number("cur_state").unwrap_or(0))
    }
}
