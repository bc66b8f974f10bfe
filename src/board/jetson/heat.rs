//! Temperature, and the two kinds of throttling.

use std::path::Path;

use sysfs_class::{HwMon, SysClass};

use super::sysfs::{Device, Thermal};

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

    /// Whether a cooling device whose type passes `is_cooler` is capping its clock.
    pub fn throttles(&self, is_cooler: impl Fn(&str) -> bool) -> bool {
        let mut coolers = self.coolers.iter().filter(|(kind, _)| is_cooler(kind));
        coolers.any(|(_, cooler)| cooler.number::<u32>("cur_state").is_ok_and(|state| state > 0))
    }

    pub fn overcurrent_events(&self) -> Option<u64> {
        let chip = self.overcurrent.as_ref()?;
        let counts = (1..=3).filter_map(|alarm| chip.number(&format!("oc{alarm}_event_cnt")).ok());
        counts.reduce(u64::saturating_add)
    }
}

/// Whether a cooling device of type `kind` caps the devfreq device `node`.
pub fn cools_devfreq(kind: &str, node: &str) -> bool {
    // Older kernels put a number in the type instead of the node's name.
    kind.strip_prefix("devfreq-") == Some(node) || kind.starts_with("thermal-devfreq-")
}
