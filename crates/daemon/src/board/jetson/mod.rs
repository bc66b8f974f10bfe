//! A Jetson, through sysfs.

mod cpu;
mod devfreq;
mod heat;
mod identity;
mod memory;
mod nvpmodel;
mod processes;
mod rails;
pub mod snapshot;
mod sysfs;
#[cfg(test)]
mod tests;
mod vitals;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use jetgov_core::measure::Sample;
use jetgov_core::types::{Celsius, GpuProcess, Hertz, Knob, Quirk, RangeEnd};

use self::devfreq::DevfreqClock;
use self::heat::Heat;
use self::rails::Rail;
use self::sysfs::{Devfreq, Device};
use super::modules::JETSON_SENSOR_LAG;
use super::{
    Backend, Board, Control, DeviceInfo, DeviceSelector, ExternalState, Gpu, Gpus, LockState,
    State, Vitals,
};

/// Each read of the load restarts the GPU's delay before it powers down, which can be 625 ms.
const BUSY_LOAD_PERIOD: Duration = Duration::from_millis(500);
const IDLE_LOAD_PERIOD: Duration = Duration::from_millis(1000);
const IDLE_LOAD: f64 = 0.02;
/// A tachometer is slow to read, and `status` may be asked many times a second.
const VITALS_PERIOD: Duration = Duration::from_millis(900);
/// How long a write that takes effect after it has returned is waited for.
const WRITE_TIME: Duration = Duration::from_millis(50);

pub struct Jetson {
    root: PathBuf,
    /// The card that was asked for, though a Jetson has no choice.
    gpu: Option<Gpus>,
    parts: Option<Parts>,
    /// The CPU's and the memory's clocks by their controls' ids, once they have been asked for.
    others: BTreeMap<String, Box<dyn Clock>>,
    load: Option<(Duration, Option<f64>)>,
    vitals: Option<(Duration, Vitals)>,
}

struct Parts {
    gpu: DevfreqClock,
    rails: Vec<Rail>,
    heat: Heat,
}

/// [`Board`]'s methods, for one control.
trait Clock {
    fn state(&self) -> Result<State>;
    fn write(&self, writes: &[(RangeEnd, Hertz)]) -> Result<()>;

    fn lock_state(&self) -> Result<Option<LockState>> {
        Ok(None)
    }

    fn unlock(&self, _found: &LockState) -> Result<()> {
        bail!("this clock has no lock to undo")
    }
}

type Found = (Control, Box<dyn Clock>);

/// Waits a moment for `is_done`. The caller's read-back tells whether it came true.
fn await_effect(is_done: impl Fn() -> bool) {
    let started = Instant::now();
    while !is_done() && started.elapsed() < WRITE_TIME {
        std::thread::sleep(Duration::from_micros(250));
    }
}

impl Jetson {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            gpu: None,
            parts: None,
            others: BTreeMap::new(),
            load: None,
            vitals: None,
        }
    }

    pub fn selected(selector: &DeviceSelector) -> Self {
        Self { gpu: selector.gpu.clone(), ..Self::new(&selector.root) }
    }

    /// The selected board with its parts discovered, if this machine is a Jetson.
    pub fn discovered(selector: &DeviceSelector) -> Option<Self> {
        let mut board = Self::selected(selector);
        board.discover().is_ok().then_some(board)
    }

    /// The GPU's load just now. Each call keeps a GPU awake, so [`Board::read`] gives an older one.
    pub fn load(&self) -> Option<f64> {
        let gpu = &self.parts.as_ref()?.gpu;
        if gpu.is_suspended() || gpu.current() == Some(Hertz(0)) { Some(0.0) } else { gpu.load() }
    }

    /// Whether this is a Jetson, even one whose GPU has no node yet.
    fn is_one(&self) -> bool {
        identity::name(&self.root).is_some()
            || self.root.join("etc/nv_tegra_release").exists()
            || Devfreq::find_gpu(&self.root).is_ok()
    }

    fn clock(&self, control: &str) -> Result<&dyn Clock> {
        match &self.parts {
            Some(parts) if parts.gpu.id() == control => Ok(&parts.gpu),
            _ => self.others.get(control).map(Box::as_ref).with_context(|| {
                format!(
                    "this board has no clock named {control} now; if it is a CPU cluster's, bring \
                     its cores online"
                )
            }),
        }
    }
}

impl Backend for Jetson {
    /// NVML starts on a Jetson too, whose node may only be late.
    fn absence(&self, _: &anyhow::Error) -> Option<String> {
        let folder = Devfreq::folder(&self.root);
        (!self.is_one()).then(|| format!("there is no GPU devfreq node in {}", folder.display()))
    }
}

impl Board for Jetson {
    fn discover(&mut self) -> Result<DeviceInfo> {
        let gpu = Devfreq::find_gpu(&self.root)?;
        ensure!(
            self.gpu
                .as_ref()
                .is_none_or(|it| [Gpus::All, Gpus::Listed(vec![Gpu::Index(0)])].contains(it)),
            "this is a Jetson, which has one GPU; leave out --gpu, and gpu in the config"
        );
        let (mode, heat) = (nvpmodel::current(&self.root), Heat::find(&self.root));
        let (control, gpu) = DevfreqClock::open(gpu, Knob::Gpu, mode.as_ref(), &heat)?;
        let (rails, module_rails) = rails::find(&self.root);
        let labels = rails.iter().map(|rail| rail.label.clone()).collect();
        let has_lost_cap =
            control.mode_limits.is_none() && nvpmodel::current_id(&self.root).is_some();
        let quirks =
            gpu.stock_quirk().into_iter().chain(has_lost_cap.then_some(Quirk::ModeCapUnknown));
        self.parts = Some(Parts { gpu, rails, heat });
        Ok(DeviceInfo {
            name: identity::name(&self.root),
            power_mode: mode.map(|mode| mode.name),
            controls: vec![control],
            rails: labels,
            module_rails,
            sensor_lag: JETSON_SENSOR_LAG,
            is_card: false,
            quirks: quirks.collect(),
        })
    }

    fn controls(&mut self, knob: Knob) -> Result<Vec<Control>> {
        let find = match knob {
            Knob::Gpu => return Ok(self.discover()?.controls),
            Knob::Cpu => cpu::find,
            Knob::Mem => memory::find,
        };
        let mode = nvpmodel::current(&self.root);
        let found = find(&self.root, mode.as_ref(), &Heat::find(&self.root))?;
        let keep = |(control, clock): Found| {
            self.others.insert(control.id.clone(), clock);
            control
        };
        Ok(found.into_iter().map(keep).collect())
    }

    fn state(&self, control: &str) -> Result<State> {
        self.clock(control)?.state()
    }

    fn write(&mut self, control: &str, writes: &[(RangeEnd, Hertz)]) -> Result<()> {
        self.clock(control)?.write(writes)
    }

    fn lock_state(&self, control: &str) -> Result<Option<LockState>> {
        self.clock(control)?.lock_state()
    }

    fn unlock(&mut self, control: &str, found: &LockState) -> Result<()> {
        self.clock(control)?.unlock(found)
    }

    fn external_state(&self) -> ExternalState {
        ExternalState {
            mode_id: nvpmodel::current_id(&self.root),
            cpu_pinned: cpu::is_pinned(&self.root),
        }
    }

    fn last_write(&self) -> Option<SystemTime> {
        self.parts.as_ref()?.gpu.last_write()
    }

    fn gpu_processes(&self) -> Option<Vec<GpuProcess>> {
        processes::list(&self.root, self.parts.as_ref()?.gpu.id())
    }

    fn read(&mut self, now: Duration) -> Sample {
        let Some(parts) = &self.parts else { return Sample::default() };
        let gpu_hz = parts.gpu.current();
        // Thor has no load file, and from driver 595 on its clock reads 0 while it sleeps.
        let is_asleep = gpu_hz == Some(Hertz(0)) || parts.gpu.is_suspended();
        let period = |load: Option<f64>| match load {
            Some(load) if load > IDLE_LOAD => BUSY_LOAD_PERIOD,
            _ => IDLE_LOAD_PERIOD,
        };
        let load = match self.load {
            _ if is_asleep => Some(0.0),
            Some((read_at, load)) if now.saturating_sub(read_at) < period(load) => load,
            _ => self.load.insert((now, parts.gpu.load())).1,
        };
        let read =
            |rail: &Rail| (rail.label.clone(), rail.read().map_err(|error| error.to_string()));
        Sample {
            gpu_hz,
            load,
            rail_w: parts.rails.iter().map(read).collect(),
            temp_c: parts.heat.temp_c(),
            throttled: parts.gpu.coolers.are_active(),
            overcurrent_events: parts.heat.overcurrent_events(),
            ..Sample::default()
        }
    }

    fn junction(&self, sample: &Sample) -> Result<Celsius> {
        let Celsius(own) =
            self.parts.as_ref().context("the GPU has not been found")?.heat.junction()?;
        Ok(Celsius(sample.temp_c.map_or(own, |gpu| gpu.max(own))))
    }

    fn vitals(&mut self, now: Duration) -> Vitals {
        let Some(parts) = &self.parts else { return Vitals::default() };
        self.vitals.take_if(|(read_at, _)| now >= *read_at + VITALS_PERIOD);
        let read = || (now, vitals::read(&self.root, &parts.rails, &parts.heat));
        self.vitals.get_or_insert_with(read).1.clone()
    }
}
