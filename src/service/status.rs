//! The board, described for policies and for people.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::claim::SavedLimits;
use crate::board::{CardReading, DeviceInfo, Limits, Reading};
use crate::dataset::Platform;
use crate::policy::Capabilities;
use crate::units::{Hertz, Watts};

/// The JSON of `jetgov status`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    #[serde(flatten)]
    pub platform: Platform,
    pub node: String,
    pub clocks_hz: Vec<Hertz>,
    pub mode_cap_hz: Option<Hertz>,
    pub gpu_hz: Option<Hertz>,
    #[serde(flatten)]
    pub limits: Limits,
    /// The clock that jetgov holds the GPU at.
    pub pinned_hz: Option<Hertz>,
    pub load_pct: Option<f64>,
    pub power_w: Option<Watts>,
    /// Why `power_w` is missing.
    pub power_error: Option<String>,
    pub rail_w: BTreeMap<String, Option<Watts>>,
    pub temp_c: Option<f64>,
    pub throttled: bool,
    pub overcurrent_events: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub card: Option<CardReading>,
    /// Whether the service gave this answer, and how many jobs it governs.
    pub service: bool,
    pub jobs: usize,
}

impl Status {
    pub fn new(device: &DeviceInfo, reading: &Reading, limits: Limits) -> Self {
        let power = device.module_power(reading);
        let rails = device.rails.iter().zip(&reading.rail_w);
        Self {
            platform: platform(device),
            node: device.gpu().id.clone(),
            clocks_hz: device.gpu().clocks.clone(),
            mode_cap_hz: device.gpu().mode_limits.map(|limits| limits.max),
            gpu_hz: reading.gpu_hz,
            limits,
            pinned_hz: None,
            load_pct: reading.load.map(|load| (load * 1000.0).round() / 10.0),
            power_w: power.clone().ok(),
            power_error: power.err(),
            rail_w: rails.map(|(label, watts)| (label.clone(), watts.clone().ok())).collect(),
            temp_c: reading.temp_c,
            throttled: reading.throttled,
            // A card keeps no such count; the reading's is this process's own.
            overcurrent_events: reading.overcurrent_events.filter(|_| reading.card.is_none()),
            card: reading.card.clone(),
            service: false,
            jobs: 0,
        }
    }
}

fn platform(device: &DeviceInfo) -> Platform {
    let mut rails = device.module_rails.clone().unwrap_or_default();
    rails.sort();
    let power_mode = device.power_mode.as_ref().map(|mode| mode.name.clone());
    Platform { board: device.name.clone(), power_mode, rails }
}

pub fn capabilities(device: &DeviceInfo, claim: &SavedLimits) -> Capabilities {
    let gpu = device.gpu();
    let cap = claim.ceiling(gpu);
    let mode = device
        .power_mode
        .as_ref()
        .filter(|_| gpu.mode_limits.is_some_and(|limits| limits.max == cap));
    let cap_reason = (cap < gpu.full_range().max).then(|| match mode {
        None => format!(
            "max_freq was found at {cap}, and jetgov stays under a limit that it finds; setting \
             the power mode again with `sudo nvpmodel -m ID` resets it"
        ),
        Some(mode) => {
            let remedy = mode.maxn_id.filter(|id| *id != mode.id).map(|id| {
                format!("; `sudo nvpmodel -m {id}` switches to MAXN, and may ask for a reboot")
            });
            format!("power mode {} caps the GPU at {cap}{}", mode.name, remedy.unwrap_or_default())
        }
    });
    Capabilities {
        platform: platform(device),
        rails: device.rails.clone(),
        table: gpu.clocks.clone(),
        floor: gpu.full_range().min,
        cap,
        cap_reason,
        found_pinned: claim.found.min >= claim.found.max,
        is_card: device.is_card(),
        others: BTreeMap::new(),
        barred: BTreeMap::new(),
    }
}
