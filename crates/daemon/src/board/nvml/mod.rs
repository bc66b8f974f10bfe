//! Desktop and server cards, through NVML. A control's id starts with its card's UUID, so any
//! process can undo a journal, whichever card it was given.

mod counter;
mod driver;
mod sensors;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jetgov_core::measure::Sample;
use jetgov_core::types::{Hertz, Knob, Limits, Quirk, RangeEnd, SensorLag, Watts};
use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::Clock;
use nvml_wrapper::enums::device::GpuLockedClocksSetting;
use nvml_wrapper::error::NvmlError;

use self::driver::{Driver, NoLibrary, failed, whole_mhz};
use self::sensors::{Sensors, watts};
use super::{
    Backend, Board, CARD_RAIL, Control, DeviceInfo, DeviceSelector, ExternalState, Gpu, Gpus,
    LockState, PowerLimit, PowerMode, State,
};

const MEMORY_SUFFIX: &str = "/mem";
const PERSISTENCE: &str = "persistence_mode";

pub struct Cards {
    library: Option<OsString>,
    /// It is a list of UUIDs from the first discovery on, since indexes move when a card is lost.
    wish: Option<Gpus>,
    driver: Option<Driver>,
    /// A look has failed, so the next starts the driver anew, as a card that was reset needs.
    is_stale: bool,
    /// The cards that were discovered, by UUID.
    chosen: BTreeMap<String, Sensors>,
    /// Each control's whole range.
    ranges: BTreeMap<String, Limits>,
    /// NVML can't read a lock back, so all that is known is what this process did.
    locks: BTreeMap<String, Attempt>,
    /// The cards whose power limit this process has set.
    limited: BTreeSet<String>,
    /// The cards whose persistence mode this process has switched on.
    made_persistent: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    Locked(Limits),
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
            is_stale: false,
            chosen: BTreeMap::new(),
            ranges: BTreeMap::new(),
            locks: BTreeMap::new(),
            limited: BTreeSet::new(),
            made_persistent: BTreeSet::new(),
        }
    }

    /// Runs `look` with the driver started.
    fn look<T>(&mut self, look: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if std::mem::take(&mut self.is_stale) || self.driver.is_none() {
            // NVML counts its starts, and looks for cards anew only once all have ended.
            self.driver = None;
            self.driver = Some(Driver::load(self.library.as_ref().ok_or(NoLibrary)?)?);
        }
        look(self).inspect_err(|_| self.is_stale = true)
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

    /// Gives the control of each card that answers, and why their clocks can't be set, if that is so.
    fn open_all(&mut self) -> Result<(Vec<Control>, Option<String>)> {
        let meant = self.driver()?.choose(self.wish.as_ref())?;
        if let Ok(uuids) = meant.iter().map(|it| it.clone().map(Gpu::Uuid)).collect() {
            self.wish = Some(Gpus::Listed(uuids));
        }
        let (mut controls, mut refusal) = (Vec::new(), None);
        for uuid in meant {
            let control = uuid.and_then(|uuid| {
                self.open(uuid.clone()).or_else(|error| {
                    let why = refusal.insert(format!("{error:#}"));
                    self.watch(&uuid).map_err(|_| why.clone())
                })
            });
            match control {
                Ok(control) => controls.push(control),
                Err(why) => (refusal, self.is_stale) = (Some(why), true),
            }
        }
        ensure!(!controls.is_empty(), "{}", refusal.unwrap_or_default());
        let odd = controls.iter().find(|control| control.clocks != controls[0].clocks);
        let difference = odd.map(|odd| {
            format!(
                "the cards {} and {} have different tables of clocks, so they can't be set to one; \
                 choose cards of one kind with --gpu. A power limit still applies to each",
                controls[0].id, odd.id
            )
        });
        Ok((controls, refusal.or(difference)))
    }

    fn lag(&self, uuid: &str) -> Duration {
        let capability = self.card(uuid).ok().and_then(|card| card.cuda_compute_capability().ok());
        sensors::lag(capability.map(|it| (it.major, it.minor)))
    }

    /// Several cards are named with their number, since their curves are not those of one.
    fn name(&self, uuids: &[String]) -> Option<String> {
        let name = |uuid: &String| Some(label(&self.card(uuid).ok()?.name().ok()?));
        let names = uuids.iter().map(name).collect::<Option<BTreeSet<_>>>()?;
        let count = if uuids.len() > 1 { format!("{}x-", uuids.len()) } else { String::new() };
        Some(count + &Vec::from_iter(names).join("+"))
    }

    /// A lock or a limit lasts only while the driver stays loaded. Not every platform has this mode.
    fn enter_persistence(&mut self, uuid: &str) {
        let is_switched = self.card(uuid).is_ok_and(|mut card| {
            is_persistent(&card) == Some(false) && card.set_persistent(true).is_ok()
        });
        self.made_persistent.extend(is_switched.then(|| uuid.to_owned()));
    }

    /// Puts the mode back as it was `found`, once neither a lock nor a limit needs it.
    fn leave_persistence(&mut self, uuid: &str, found: &LockState) -> Result<()> {
        let is_needed =
            self.limited.contains(uuid) || matches!(self.locks.get(uuid), Some(Attempt::Locked(_)));
        if is_needed || found.get(PERSISTENCE) != Some(&0) {
            return Ok(());
        }
        let mut card = self.card(uuid)?;
        if is_persistent(&card) == Some(true) {
            card.set_persistent(false).map_err(failed("leave persistence mode"))?;
        }
        self.made_persistent.remove(uuid);
        Ok(())
    }

    fn set_power_limit(&self, uuid: &str, limit: Watts) -> Result<()> {
        let milliwatts = (limit.0 * 1e3).round() as u32;
        let action = format!("set the power limit of {uuid}");
        self.card(uuid)?.set_power_management_limit(milliwatts).map_err(failed(&action))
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
            let (controls, refusal) = cards.open_all()?;
            let uuids = Vec::from_iter(controls.iter().map(|control| control.id.clone()));
            let sensor_lag =
                SensorLag(uuids.iter().map(|it| cards.lag(it)).max().unwrap_or_default());
            for uuid in &uuids {
                cards.chosen.entry(uuid.clone()).or_default();
            }
            Ok(DeviceInfo {
                name: cards.name(&uuids),
                power_mode: PowerMode::of_cards(cards, controls.iter()),
                controls,
                rails: vec![CARD_RAIL.to_owned()],
                module_rails: Ok(vec![CARD_RAIL.to_owned()]),
                sensor_lag,
                is_card: true,
                quirks: Vec::from_iter(refusal.map(Quirk::NoClocks)),
            })
        })
    }

    fn controls(&mut self, knob: Knob) -> Result<Vec<Control>> {
        let suffix = match knob {
            Knob::Gpu => "",
            Knob::Mem => MEMORY_SUFFIX,
            Knob::Cpu => bail!("jetgov sets it on a Jetson only; leave cpu out of --knobs"),
        };
        let ids = Vec::from_iter(self.chosen.keys().map(|uuid| uuid.clone() + suffix));
        ids.into_iter().map(|id| self.open(id)).collect()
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
            Some(Attempt::Locked(limits)) => *limits,
            _ => *self.ranges.get(control).context("the card was not discovered")?,
        };
        Ok(State { limits, is_max_hidden: false })
    }

    fn write(&mut self, control: &str, writes: &[(RangeEnd, Hertz)]) -> Result<()> {
        let limits = writes.iter().copied().fold(self.state(control)?.limits, Limits::with);
        let (mut card, (uuid, knob)) = (self.card(control)?, parse(control));
        let (min_clock_mhz, max_clock_mhz) = (whole_mhz(limits.min), whole_mhz(limits.max));
        let locked = match knob {
            Knob::Mem => card.set_mem_locked_clocks(min_clock_mhz, max_clock_mhz),
            _ => card.set_gpu_locked_clocks(GpuLockedClocksSetting::Numeric {
                min_clock_mhz,
                max_clock_mhz,
            }),
        };
        let is_first = !matches!(self.locks.get(control), Some(Attempt::Locked(_)));
        let attempt = match &locked {
            Ok(()) => Some(Attempt::Locked(limits)),
            Err(
                NvmlError::NoPermission
                | NvmlError::NotSupported
                | NvmlError::InvalidArg
                | NvmlError::FailedToLoadSymbol(_),
            ) if is_first => Some(Attempt::Refused),
            Err(_) => None,
        };
        if locked.is_ok() && is_first && knob == Knob::Gpu {
            self.enter_persistence(uuid);
        }
        self.locks.extend(attempt.map(|attempt| (control.to_owned(), attempt)));
        locked.map_err(failed(&format!("lock the {knob} clock of {uuid}")))
    }

    fn lock_state(&self, control: &str) -> Result<Option<LockState>> {
        let card = self.card(control)?;
        let mode = if parse(control).1 == Knob::Gpu { is_persistent(&card) } else { None };
        let mode = mode.map(|is_on| is_on && !self.made_persistent.contains(control));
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
        self.leave_persistence(control, found)
    }

    fn power_limit(&self, gpu: &str) -> Result<PowerLimit> {
        let card = self.card(gpu)?;
        let failed = failed("read the power limit");
        let range = card.power_management_limit_constraints().map_err(&failed)?;
        let now = watts(card.power_management_limit().map_err(&failed)?);
        Ok(PowerLimit { now, least: watts(range.min_limit) })
    }

    fn limit_power(&mut self, gpu: &str, limit: Watts) -> Result<()> {
        self.set_power_limit(gpu, limit)?;
        self.limited.insert(gpu.to_owned());
        self.enter_persistence(gpu);
        Ok(())
    }

    fn restore_power(&mut self, gpu: &str, limit: Option<Watts>, found: &LockState) -> Result<()> {
        limit.map(|limit| self.set_power_limit(gpu, limit)).transpose()?;
        self.limited.remove(gpu);
        self.leave_persistence(gpu, found)
    }

    fn external_state(&self) -> ExternalState {
        ExternalState::default()
    }

    fn read(&mut self, now: Duration) -> Sample {
        let read = |(uuid, sensors): (&String, &mut Sensors)| match self
            .driver
            .as_ref()
            .and_then(|driver| driver.card(uuid).ok())
        {
            Some(card) => sensors.read(&card, now),
            None => sensors::unanswered(format!("{uuid} does not answer; see `nvidia-smi`")),
        };
        self.chosen.iter_mut().map(read).reduce(sensors::together).unwrap_or_default()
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
