//! Temperature, and the two kinds of throttling.

use std::path::Path;

use anyhow::Result;
use jetgov_core::setting::Limits;
use sysfs_class::{HwMon, SysClass};

use super::sysfs::{Device, Thermal};
use crate::board::State;

/// A powered-down GPU zone gives no value, so the junction's stands in.
const ZONES: [&str; 4] = ["gpu-thermal", "gpu-therm", "tj-thermal", "tj-therm"];

pub struct Heat {
    zones: Vec<Thermal>,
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
        Self {
            zones: ZONES.iter().filter_map(zone).map(|(_, zone)| zone.clone()).collect(),
            coolers,
            overcurrent: HwMon::all_under(root)
                .into_iter()
                .find(|chip| chip.name().is_ok_and(|name| name == "soctherm_oc")),
        }
    }

    pub fn temp_c(&self) -> Option<f64> {
        self.zones.iter().find_map(|zone| {
            let celsius = zone.number::<f64>("temp").ok()? / 1e3;
            (-60.0..200.0).contains(&celsius).then_some(celsius)
        })
    }

    /// The cooling devices whose type passes `is_cooler`.
    pub fn coolers(&self, is_cooler: impl Fn(&str) -> bool) -> Coolers {
        let coolers = self.coolers.iter().filter(|(kind, _)| is_cooler(kind));
        Coolers(coolers.map(|(_, cooler)| cooler.clone()).collect())
    }

    pub fn overcurrent_events(&self) -> Option<u64> {
        let chip = self.overcurrent.as_ref()?;
        let counts = (1..=3).filter_map(|alarm| chip.number(&format!("oc{alarm}_event_cnt")).ok());
        counts.reduce(u64::saturating_add)
    }
}

/// The cooling devices that can cap one clock.
pub struct Coolers(Vec<Thermal>);

impl Coolers {
    pub fn are_active(&self) -> bool {
        self.0.iter().any(|cooler| cooler.number::<u32>("cur_state").is_ok_and(|state| state > 0))
    }

    /// The limits that `read` gives, and whether heat may have had a part in them.
    pub fn state(&self, read: impl FnOnce() -> Result<Limits>) -> Result<State> {
        // The cap can come or go between two reads.
        let was_active = self.are_active();
        let limits = read()?;
        Ok(State { limits, throttled: was_active || self.are_active() })
    }
}
