//! Desktop and server cards, through NVML. A control's id starts with its card's UUID, so any
//! process can undo a journal, whichever card it was given.

mod counter;
mod driver;
mod sensors;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use jetgov_core::measure::Sample;
use jetgov_core::types::{Hertz, Knob, Limits, Quirk, RangeEnd, SensorLag, Watts};
use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper::enums::device::GpuLockedClocksSetting;
use nvml_wrapper::error::NvmlError;

use self::driver::{Driver, NoLibrary, failed, whole_mhz};
use self::sensors::{Sensors, watts};
use super::{
    Backend, Board, CARD_RAIL, Control, DeviceInfo, DeviceSelector, ExternalState, Gpu, LockState,
    PowerLimit, PowerMode, State,
};

/// Since Ampere, the power is a mean over the last second.
const SENSOR_LAG: SensorLag = SensorLag(Duration::from_millis(500));
const MEMORY_SUFFIX: &str = "/mem";
const PERSISTENCE: &str = "persistence_mode";

pub struct Cards {
    library: Option<OsString>,
    wish: Option<Gpu>,
    /// Started anew after a failed discovery, as a card that was reset needs.
    driver: Option<Driver>,
    /// The UUID of the card that was discovered.
    chosen: Option<String>,
    /// Each control's whole range.
    ranges: BTreeMap<String, Limits>,
    /// NVML can't read a lock back, so all that is known is what this process did.
    locks: BTreeMap<String, Attempt>,
    sensors: Sensors,
}

#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    Locked(Hertz),
    /// So there is nothing to undo, and a reset could only lift someone else's lock.
    Refused,
}

fn parse(control: &str) -> (&str, Knob) {
    control.strip_suffix(MEMORY_SUFFIX).map_or((control, Knob::Gpu), |uuid| (uuid, Knob::Mem))
}

impl Cards {
    pub fn new(selector: &DeviceSelector) -> Self {
        Self {
            library: driver::library(&selector.root),
            wish: selector.gpu.clone(),
            driver: None,
            chosen: None,
            ranges: BTreeMap::new(),
            locks: BTreeMap::new(),
            sensors: Sensors::default(),
        }
    }

    /// Runs `look` with the driver started.
    fn look<T>(&mut self, look: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.driver.is_none() {
            self.driver = Some(Driver::load(self.library.as_ref().ok_or(NoLibrary)?)?);
        }
        look(self).inspect_err(|_| self.driver = None)
    }

    fn driver(&self) -> Result<&Driver> {
        self.driver.as_ref().context("the card has stopped answering; see `nvidia-smi`")
    }

    fn card(&self, control: &str) -> Result<Device<'_>> {
        self.driver()?.card(parse(control).0)
    }

    fn open(&mut self, id: String) -> Result<Control> {
        let card = self.card(&id)?;
        let knob = parse(&id).1;
        let list = if knob == Knob::Mem { driver::memory_clocks } else { driver::core_clocks };
        let control = Control { knob, clocks: list(&card)?, id, mode_limits: None };
        self.ranges.insert(control.id.clone(), control.full_range());
        Ok(control)
    }

    /// For a card that lists no clocks, and so can only be watched: the one that it runs at.
    fn watch(&mut self, uuid: &str) -> Result<Control> {
        let card = self.card(uuid)?;
        card.power_usage()?;
        let clocks = vec![Hertz::from_mhz(card.clock_info(Clock::Graphics).unwrap_or(0).into())];
        let control = Control { knob: Knob::Gpu, id: uuid.to_owned(), clocks, mode_limits: None };
        self.ranges.insert(control.id.clone(), control.full_range());
        Ok(control)
    }
}

impl Backend for Cards {
    fn absence(&self, error: &anyhow::Error) -> Option<String> {
        let is_absent = error.is::<NoLibrary>() && self.wish.is_none();
        is_absent.then(|| "there is no NVIDIA driver".to_owned())
    }

    fn owns(&self, control: &str) -> bool {
        control.starts_with(super::selector::UUID_PREFIX)
    }
}

impl Board for Cards {
    fn discover(&mut self) -> Result<DeviceInfo> {
        self.look(|cards| {
            let uuid = cards.driver()?.choose(cards.wish.as_ref())?;
            let (control, quirk) = match cards.open(uuid.clone()) {
                Ok(control) => (control, None),
                Err(error) => (
                    cards.watch(&uuid).map_err(|_| anyhow!("{error:#}"))?,
                    Some(Quirk::NoClocks(format!("{error:#}"))),
                ),
            };
            let name = cards.card(&uuid)?.name().ok().map(|name| label(&name));
            let limit = cards.power_limit(&uuid).ok();
            cards.chosen = Some(uuid);
            Ok(DeviceInfo {
                name,
                power_mode: limit.map(|limit| PowerMode::of_limit(limit.now)),
                controls: vec![control],
                rails: vec![CARD_RAIL.to_owned()],
                module_rails: Ok(vec![CARD_RAIL.to_owned()]),
                sensor_lag: SENSOR_LAG,
                is_card: true,
                quirks: Vec::from_iter(quirk),
            })
        })
    }

    fn controls(&mut self, knob: Knob) -> Result<Vec<Control>> {
        let uuid = self.chosen.clone().context("no card was chosen")?;
        match knob {
            Knob::Gpu => Ok(vec![self.open(uuid)?]),
            Knob::Mem => Ok(vec![self.open(uuid + MEMORY_SUFFIX)?]),
            Knob::Cpu => bail!("jetgov sets it on a Jetson only; leave cpu out of --knobs"),
        }
    }

    fn reopen(&mut self, _: Knob, control: &str) -> Result<Option<Control>> {
        self.look(|cards| cards.open(control.to_owned())).map(Some)
    }

    fn state(&self, control: &str) -> Result<State> {
        // The value is of no use here, but a lost card fails to give it.
        match self.card(control)?.clock_info(Clock::Graphics) {
            Ok(_) | Err(NvmlError::NotSupported) => {}
            Err(error) => return Err(failed("read the clock")(error)),
        }
        let limits = match self.locks.get(control) {
            Some(Attempt::Locked(clock)) => Limits::pin(*clock),
            _ => *self.ranges.get(control).context("the card was not discovered")?,
        };
        Ok(State { limits, is_max_hidden: false })
    }

    fn write(&mut self, control: &str, writes: &[(RangeEnd, Hertz)]) -> Result<()> {
        let Some(&(_, clock)) = writes.last() else { return Ok(()) };
        let mut card = self.card(control)?;
        let knob = parse(control).1;
        let mhz = whole_mhz(clock);
        let locked = match knob {
            Knob::Mem => card.set_mem_locked_clocks(mhz, mhz),
            _ => card.set_gpu_locked_clocks(GpuLockedClocksSetting::Numeric {
                min_clock_mhz: mhz,
                max_clock_mhz: mhz,
            }),
        };
        let is_first = !matches!(self.locks.get(control), Some(Attempt::Locked(_)));
        let attempt = match &locked {
            Ok(()) => Some(Attempt::Locked(clock)),
            Err(
                NvmlError::NoPermission
                | NvmlError::NotSupported
                | NvmlError::InvalidArg
                | NvmlError::FailedToLoadSymbol(_),
            ) if is_first => Some(Attempt::Refused),
            Err(_) => None,
        };
        // A lock lasts only while the driver stays loaded. Not every platform has this mode.
        if locked.is_ok() && is_first && knob == Knob::Gpu && !is_persistent(&card).unwrap_or(true)
        {
            let _ = card.set_persistent(true);
        }
        self.locks.extend(attempt.map(|attempt| (control.to_owned(), attempt)));
        locked.map_err(failed(&format!("lock the {knob} clock")))
    }

    fn lock_state(&self, control: &str) -> Result<Option<LockState>> {
        let card = self.card(control)?;
        let mode = if parse(control).1 == Knob::Gpu { is_persistent(&card) } else { None };
        Ok(Some(mode.map(|is_on| (PERSISTENCE.to_owned(), is_on.into())).into_iter().collect()))
    }

    fn unlock(&mut self, control: &str, found: &LockState) -> Result<()> {
        if self.locks.remove(control) == Some(Attempt::Refused) {
            return Ok(());
        }
        let mut card = self.card(control)?;
        let knob = parse(control).1;
        let reset = match knob {
            Knob::Mem => card.reset_mem_locked_clocks(),
            _ => card.reset_gpu_locked_clocks(),
        };
        match reset {
            // The process that wrote the journal can have set no lock either.
            Err(NvmlError::NotSupported | NvmlError::FailedToLoadSymbol(_)) => {}
            reset => reset.map_err(failed(&format!("unlock the {knob} clock")))?,
        }
        if found.get(PERSISTENCE) == Some(&0) && is_persistent(&card) == Some(true) {
            card.set_persistent(false).map_err(failed("leave persistence mode"))?;
        }
        Ok(())
    }

    fn power_limit(&self, gpu: &str) -> Result<PowerLimit> {
        let card = self.card(gpu)?;
        let failed = failed("read the power limit");
        let range = card.power_management_limit_constraints().map_err(&failed)?;
        let now = watts(card.power_management_limit().map_err(&failed)?);
        Ok(PowerLimit { now, least: watts(range.min_limit) })
    }

    fn limit_power(&mut self, gpu: &str, limit: Watts) -> Result<()> {
        let milliwatts = (limit.0 * 1e3).round() as u32;
        self.card(gpu)?
            .set_power_management_limit(milliwatts)
            .map_err(failed("set the power limit"))
    }

    fn external_state(&self) -> ExternalState {
        ExternalState::default()
    }

    fn read(&mut self, now: Duration) -> Sample {
        let card = self.driver.as_ref().zip(self.chosen.as_ref());
        match card.and_then(|(driver, uuid)| driver.card(uuid).ok()) {
            Some(card) => self.sensors.read(&card, now),
            None => Sample {
                rail_w: [(
                    CARD_RAIL.to_owned(),
                    Err("the card does not answer; see `nvidia-smi`".to_owned()),
                )]
                .into_iter()
                .collect(),
                ..Sample::default()
            },
        }
    }
}

fn is_persistent(card: &Device) -> Option<bool> {
    card.is_in_persistent_mode().ok()
}

/// `NVIDIA GeForce RTX 4090` becomes `geforce-rtx-4090`.
fn label(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !["", "nvidia"].contains(word)).collect::<Vec<_>>().join("-")
}
