//! A Jetson, through sysfs.

mod gpu;
mod heat;
mod identity;
mod nvpmodel;
mod rails;
pub mod snapshot;
mod sysfs;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use sysfs_class::SysClass;

use self::heat::Heat;
use self::rails::Rail;
use self::sysfs::{CpuPolicy, Devfreq, Device};
use super::{Board, Bound, Control, Reading, Regime, State, Survey};
use crate::units::{Hertz, Knob};

/// Reading the load more often keeps an AGX Orin's GPU from powering down.
const LOAD_PERIOD: Duration = Duration::from_millis(500);

pub struct Jetson {
    root: PathBuf,
    parts: Option<Parts>,
    load: Option<(Duration, Option<f64>)>,
}

struct Parts {
    gpu: Devfreq,
    top: Hertz,
    rails: Vec<Rail>,
    heat: Heat,
}

impl Parts {
    fn throttled(&self) -> bool {
        self.heat.throttles(|kind| heat::cools_devfreq(kind, self.gpu.id()))
    }
}

impl Jetson {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), parts: None, load: None }
    }

    fn parts(&self, control: &str) -> Result<&Parts> {
        let parts = self.parts.as_ref().filter(|parts| parts.gpu.id() == control);
        parts.with_context(|| format!("this board has no clock named {control}"))
    }
}

impl Board for Jetson {
    fn survey(&mut self) -> Result<Survey> {
        let gpu = Devfreq::find_gpu(&self.root)?;
        let mode = nvpmodel::current(&self.root);
        let mut control = Control {
            knob: Knob::Gpu,
            id: gpu.id().to_owned(),
            clocks: gpu.clocks()?,
            mode_limits: None,
        };
        control.mode_limits = mode.as_ref().and_then(|mode| mode.limits("GPU", 1, &control));
        let (rails, module_rails) = rails::find(&self.root);
        let labels = rails.iter().map(|rail| rail.label.clone()).collect();
        let top = control.full_range().max;
        self.parts = Some(Parts { gpu, top, rails, heat: Heat::find(&self.root) });
        Ok(Survey {
            name: identity::name(&self.root),
            power_mode: mode.map(|mode| mode.name),
            controls: vec![control],
            rails: labels,
            module_rails,
        })
    }

    fn state(&self, control: &str) -> Result<State> {
        let parts = self.parts(control)?;
        // The cap can come or go between two reads.
        let was_throttled = parts.throttled();
        let mut limits = parts.gpu.limits()?;
        if limits.max.0 == 0 {
            limits.max = parts.top;
        }
        Ok(State { limits, throttled: was_throttled || parts.throttled() })
    }

    fn write(&mut self, control: &str, writes: &[(Bound, Hertz)]) -> Result<()> {
        let gpu = &self.parts(control)?.gpu;
        writes.iter().try_for_each(|(bound, clock)| gpu.set(*bound, *clock))
    }

    fn regime(&self) -> Regime {
        let cpu = CpuPolicy::at(CpuPolicy::folder(&self.root).join("policy0"));
        let khz = |file| cpu.parse_file::<u64, _>(file).ok();
        let limits = khz("scaling_min_freq").zip(khz("scaling_max_freq"));
        Regime {
            mode_id: nvpmodel::current_id(&self.root),
            cpu_pinned: limits.map(|(min, max)| min == max),
        }
    }

    fn read(&mut self, now: Duration) -> Reading {
        let Some(parts) = &self.parts else { return Reading::default() };
        let gpu_hz = parts.gpu.current();
        let load = match self.load {
            Some((read_at, load)) if now.saturating_sub(read_at) < LOAD_PERIOD => load,
            _ => self.load.insert((now, parts.gpu.load())).1,
        };
        // Thor has no load file, and its clock reads 0 while it idles.
        let asleep = gpu_hz == Some(Hertz(0));
        Reading {
            gpu_hz,
            load: load.or(asleep.then_some(0.0)),
            rail_w: parts.rails.iter().map(|rail| rail.read().map_err(|e| e.to_string())).collect(),
            temp_c: parts.heat.temp_c(),
            throttled: parts.throttled(),
            overcurrent_events: parts.heat.overcurrent_events(),
        }
    }
}
