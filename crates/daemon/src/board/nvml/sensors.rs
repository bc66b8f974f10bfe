//! A card's readings.

use std::time::Duration;

use jetgov_core::measure::Sample;
use jetgov_core::types::{Hertz, Watts};
use nvml_wrapper::Device;
use nvml_wrapper::bitmasks::device::ThrottleReasons as Reasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};

use super::counter::{CrossCheck, EnergyCounter};
use super::driver::failed;
use crate::board::CARD_RAIL;

const HEAT: Reasons = Reasons::SW_THERMAL_SLOWDOWN.union(Reasons::HW_THERMAL_SLOWDOWN);
/// Idleness and a clock setting are reasons too, but no throttling.
const NAMES: [(Reasons, &str); 5] = [
    (Reasons::SW_POWER_CAP, "power-limit"),
    (HEAT, "heat"),
    (Reasons::HW_POWER_BRAKE_SLOWDOWN, "power-brake"),
    (Reasons::HW_SLOWDOWN, "hardware-slowdown"),
    (Reasons::SYNC_BOOST, "sync-boost"),
];

#[derive(Default)]
pub struct Sensors {
    counter: EnergyCounter,
    cross_check: CrossCheck,
    /// NVML counts no events, so this counts the readings that found a brake on.
    brakes: u64,
}

impl Sensors {
    pub fn read(&mut self, card: &Device, now: Duration) -> Sample {
        let power = card
            .power_usage()
            .map(watts)
            .map_err(|error| failed("read the power")(error).to_string());
        let reasons = card.current_throttle_reasons().ok();
        let has = |wanted| reasons.is_some_and(|reasons| reasons.intersects(wanted));
        let is_braked =
            has(Reasons::HW_POWER_BRAKE_SLOWDOWN) || (has(Reasons::HW_SLOWDOWN) && !has(HEAT));
        self.brakes += u64::from(is_braked);
        let reading = card.total_energy_consumption().ok().zip(power.clone().ok());
        let names = NAMES.iter().filter(|(reason, _)| has(*reason));
        Sample {
            junction_c: None,
            gpu_hz: card.clock_info(Clock::Graphics).ok().map(|mhz| Hertz::from_mhz(mhz.into())),
            load: card.utilization_rates().ok().map(|rates| f64::from(rates.gpu.min(100)) / 100.0),
            temp_c: card.temperature(TemperatureSensor::Gpu).ok().map(f64::from),
            throttled: has(HEAT),
            overcurrent_events: reasons.map(|_| self.brakes),
            // Under sync boost, another card of its group holds this one back.
            may_sag: !has(Reasons::SYNC_BOOST),
            counted_j: self.counter.advance(now, reading),
            counter_check: self.cross_check.advance(now, reading),
            throttle_reasons: names.map(|(_, name)| name.to_string()).collect(),
            rail_w: [(CARD_RAIL.to_owned(), power)].into_iter().collect(),
        }
    }
}

pub fn watts(milliwatts: u32) -> Watts {
    Watts(f64::from(milliwatts) / 1e3)
}
