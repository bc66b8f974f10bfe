//! A card's readings, and those of several as one.

use std::collections::BTreeSet;
use std::time::Duration;

use jetgov_core::measure::{CounterCheck, Sample};
use jetgov_core::types::{Hertz, Watts};
use nvml_wrapper::Device;
use nvml_wrapper::bitmasks::device::ThrottleReasons as Reasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings::nvmlTemperature_t;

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
        let reasons = event_reasons(card).or_else(|_| card.current_throttle_reasons()).ok();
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
            temp_c: temperature(card)
                .or_else(|_| card.temperature(TemperatureSensor::Gpu).map(f64::from))
                .ok(),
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

/// Two cards as one. A figure that one of them lacks is unknown, as a part would pass for the whole.
pub fn together(a: Sample, b: Sample) -> Sample {
    let power = |sample: &Sample| sample.rail_w[CARD_RAIL].clone();
    let power = power(&a).and_then(|first| Ok(first + power(&b)?));
    let most = |a: Option<f64>, b| Some(a?.max(b?));
    Sample {
        junction_c: None,
        gpu_hz: a.gpu_hz.zip(b.gpu_hz).map(|(a, b)| a.max(b)),
        // The stages of a model take turns, so the cards are at work while any of them is.
        load: most(a.load, b.load),
        temp_c: most(a.temp_c, b.temp_c),
        throttled: a.throttled || b.throttled,
        overcurrent_events: a.overcurrent_events.zip(b.overcurrent_events).map(|(a, b)| a + b),
        may_sag: a.may_sag && b.may_sag,
        counted_j: a.counted_j.zip(b.counted_j).map(|(a, b)| a + b),
        counter_check: match (a.counter_check, b.counter_check) {
            (CounterCheck::Agrees, other) | (_, other @ CounterCheck::Disagrees(_)) => other,
            (first, _) => first,
        },
        throttle_reasons: Vec::from_iter(BTreeSet::from_iter(
            a.throttle_reasons.into_iter().chain(b.throttle_reasons),
        )),
        rail_w: [(CARD_RAIL.to_owned(), power)].into(),
    }
}

pub fn unanswered(why: String) -> Sample {
    Sample { rail_w: [(CARD_RAIL.to_owned(), Err(why))].into(), ..Sample::default() }
}

/// The power is a mean over the last second from Ampere on, but not on its first chip, the A100's, whose
/// compute capability is 8.0. The others give the last sample, of about ten a second.
pub fn lag(compute_capability: Option<(i32, i32)>) -> Duration {
    Duration::from_millis(if compute_capability.is_none_or(|it| it > (8, 0)) { 500 } else { 50 })
}

/// CUDA 14 is to drop the calls that nvml-wrapper 0.13 makes for this and for the temperature, and
/// older drivers have only those.
#[allow(unsafe_code)]
fn event_reasons(card: &Device) -> Result<Reasons, NvmlError> {
    let read = nvml_sym(card.nvml().lib().nvmlDeviceGetCurrentClocksEventReasons.as_ref())?;
    let mut bits = 0;
    // SAFETY: the handle lives as long as `card`, and NVML writes one number.
    nvml_try(unsafe { read(card.handle(), &mut bits) })?;
    Ok(Reasons::from_bits_truncate(bits))
}

#[allow(unsafe_code)]
fn temperature(card: &Device) -> Result<f64, NvmlError> {
    let read = nvml_sym(card.nvml().lib().nvmlDeviceGetTemperatureV.as_ref())?;
    // A struct's version is its size, with its number in the top byte.
    let version = size_of::<nvmlTemperature_t>() as u32 | 1 << 24;
    let sensor = TemperatureSensor::Gpu.as_c();
    let mut query = nvmlTemperature_t { version, sensorType: sensor, temperature: 0 };
    // SAFETY: the handle lives as long as `card`, and `query` is of the version that it states.
    nvml_try(unsafe { read(card.handle(), &mut query) })?;
    Ok(query.temperature.into())
}

pub fn watts(milliwatts: u32) -> Watts {
    Watts(f64::from(milliwatts) / 1e3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cards_after_the_a100_are_taken_to_give_a_mean() {
        let (v100, t4, a100, a10, h100) = ((7, 0), (7, 5), (8, 0), (8, 6), (9, 0));
        let lags_ms = [v100, t4, a100, a10, h100].map(|card| lag(Some(card)).as_millis());
        assert_eq!(lags_ms, [50, 50, 50, 500, 500]);
    }

    #[test]
    fn the_counters_are_used_only_if_every_one_agrees() {
        use CounterCheck::{Agrees, Disagrees, Pending};
        let card = |counter_check| Sample { counter_check, ..unanswered(String::new()) };
        let wild = Disagrees(2.0);
        for (a, b, both) in [
            (Agrees, Agrees, Agrees),
            (Agrees, Pending, Pending),
            (Agrees, wild, wild),
            (Pending, wild, wild),
        ] {
            assert_eq!(together(card(a), card(b)).counter_check, both);
            assert_eq!(together(card(b), card(a)).counter_check, both);
        }
    }
}
