//! The power sensors. They are only ever read: the same chips raise the over-current alarm.

use std::path::Path;

use anyhow::{Result, ensure};
use jetgov_core::types::Watts;
use sysfs_class::{HwMon, SysClass};

use super::sysfs::{Device, Ina3221x};
use crate::board::modules::{is_known, module_rails};

#[derive(Clone)]
pub struct Rail {
    pub label: String,
    sensor: Sensor,
}

#[derive(Clone)]
enum Sensor {
    /// JetPack 5 and later: a channel's millivolts and milliamps.
    Ina3221(HwMon, u8),
    /// JetPack 4: a channel's milliwatts.
    Ina3221x(Ina3221x, u8),
    /// Thor's input: microwatts.
    Ina238(HwMon),
}

impl Rail {
    pub fn read(&self) -> Result<Watts> {
        let (watts, folder) = match &self.sensor {
            Sensor::Ina3221(chip, channel) => {
                let volts = chip.number::<f64>(&format!("in{channel}_input"))? / 1e3;
                let amps = chip.number::<f64>(&format!("curr{channel}_input"))? / 1e3;
                // The chip measures up to 26 V.
                let in_range = volts > 0.0 && volts < 27.0;
                (if in_range { volts * amps } else { f64::NAN }, chip.path())
            }
            Sensor::Ina3221x(chip, channel) => {
                (chip.number::<f64>(&format!("in_power{channel}_input"))? / 1e3, chip.path())
            }
            Sensor::Ina238(chip) => (chip.number::<f64>("power1_input")? / 1e6, chip.path()),
        };
        // A resting rail can read a count or two below zero.
        ensure!(
            (-1.0..500.0).contains(&watts),
            "the sensor of {} in {} gives an impossible value; check dmesg for I2C errors",
            self.label,
            folder.display()
        );
        Ok(Watts(watts.max(0.0)))
    }

    pub fn volts(&self) -> Option<f64> {
        let millivolts: Result<f64> = match &self.sensor {
            Sensor::Ina3221(chip, channel) => chip.number(&format!("in{channel}_input")),
            Sensor::Ina3221x(chip, channel) => chip.number(&format!("in_voltage{channel}_input")),
            Sensor::Ina238(chip) => chip.number("in1_input"),
        };
        Some(millivolts.ok()? / 1e3).filter(|volts| *volts > 0.0 && *volts < 100.0)
    }
}

/// The rails with a known label, and which of them make up module power.
pub fn find(root: &Path) -> (Vec<Rail>, Result<Vec<String>, String>) {
    let mut rails: Vec<Rail> = Vec::new();
    let mut denied = None;
    for (label, sensor) in channels(root) {
        match label {
            Ok(label) if is_known(&label) && rails.iter().all(|rail| rail.label != label) => {
                rails.push(Rail { label, sensor });
            }
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                denied = Some(error);
            }
            _ => {}
        }
    }
    let has = |label: &str| rails.iter().any(|rail| rail.label == label);
    let module = match (module_rails(has), denied) {
        (Some(labels), _) => Ok(labels),
        (None, Some(error)) => Err(format!(
            "cannot read the power sensors in {}: {error}; start the service (sudo systemctl \
             enable --now jetgov) or use sudo",
            HwMon::folder(root).display()
        )),
        (None, None) => Err(format!(
            "no complete set of module power rails in {} (found: {}); check that the ina3221 \
             driver is loaded",
            HwMon::folder(root).display(),
            match rails.as_slice() {
                [] => "none".to_owned(),
                some => some.iter().map(|rail| rail.label.as_str()).collect::<Vec<_>>().join(", "),
            }
        )),
    };
    (rails, module)
}

fn channels(root: &Path) -> Vec<(std::io::Result<String>, Sensor)> {
    let mut channels = Vec::new();
    for chip in HwMon::all_under(root) {
        match chip.name().as_deref() {
            // Channels above 3 are shunt voltages and sums.
            Ok("ina3221") => channels.extend((1..=3).map(|channel| {
                (
                    chip.trim_file(format!("in{channel}_label")),
                    Sensor::Ina3221(chip.clone(), channel),
                )
            })),
            Ok("ina238") => channels.push((Ok("VIN".to_owned()), Sensor::Ina238(chip))),
            _ => {}
        }
    }
    let chips =
        Ina3221x::all_under(root).into_iter().flat_map(|chip| Ina3221x::all_in(chip.path()));
    for chip in chips.filter(|chip| chip.id().starts_with("iio:device")) {
        channels.extend((0..3).map(|channel| {
            (
                chip.trim_file(format!("rail_name_{channel}")),
                Sensor::Ina3221x(chip.clone(), channel),
            )
        }));
    }
    channels
}
