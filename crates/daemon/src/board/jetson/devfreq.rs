//! The devfreq nodes: the GPU's, and on JetPack 7 the memory's.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};
use jetgov_core::types::{Hertz, Knob, Limits, Quirk, RangeEnd};
use sysfs_class::SysClass;

use super::Clock;
use super::heat::{Coolers, Heat};
use super::nvpmodel::Mode;
use super::sysfs::{Devfreq, Device};
use crate::board::{Control, State};

/// The node's neighbours are video and memory engines, so only a known name counts.
fn is_gpu(name: &str) -> bool {
    let engine = name.rsplit('.').next().unwrap_or(name);
    matches!(engine, "gpu" | "ga10b" | "gv11b" | "gp10b" | "gm20b" | "gpu-gpc-0")
}

impl Devfreq {
    pub fn find_gpu(root: &Path) -> Result<Self> {
        Self::all_under(root).into_iter().find(|node| is_gpu(node.id())).with_context(|| {
            format!(
                "no GPU devfreq node in {}; on a Jetson it appears once the GPU has been used, so \
                 run any CUDA program and try again; on another machine, try `jetgov demo`",
                Self::folder(root).display()
            )
        })
    }
}

pub struct DevfreqClock {
    device: Devfreq,
    top: Hertz,
    /// The file that tells whether the device sleeps, where there is one.
    runtime_status: Option<&'static str>,
    pub coolers: Coolers,
}

impl DevfreqClock {
    pub fn open(
        device: Devfreq,
        knob: Knob,
        mode: Option<&Mode>,
        heat: &Heat,
    ) -> Result<(Control, Self)> {
        let id = device.id().to_owned();
        let clocks = device.table("available_frequencies", 1)?;
        let mut control = Control { knob, id, clocks, mode_limits: None };
        let param = if knob == Knob::Gpu { "GPU" } else { "EMC" };
        control.mode_limits = mode.and_then(|mode| mode.limits(param, 1, &control));
        let coolers = heat.coolers(&control.clocks, |kind| {
            // Older kernels put a number in the type instead of the node's name.
            kind.strip_prefix("devfreq-") == Some(device.id())
                || (knob == Knob::Gpu && kind.starts_with("thermal-devfreq-"))
        });
        let meant = mode.filter(|_| knob == Knob::Gpu).and_then(|mode| mode.step_meant(&control));
        if let Some((step, limits)) = meant.zip(control.mode_limits.as_mut()) {
            // A kernel that has rounded the cap down is believed, unless that is the heat's doing.
            let is_rounded_down =
                device.number("max_freq").is_ok_and(|max| limits.max == Hertz(max));
            if !is_rounded_down || coolers.are_active() {
                limits.max = step;
            }
        }
        let top = control.full_range().max;
        // Thor's node hangs under a child of its PCI device.
        let files = ["device/power/runtime_status", "device/../power/runtime_status"];
        let tells = |file: &&str| device.text(file).is_ok_and(|state| state != "unsupported");
        let runtime_status = files.into_iter().find(tells);
        Ok((control, Self { device, top, runtime_status, coolers }))
    }

    pub fn id(&self) -> &str {
        self.device.id()
    }

    pub fn current(&self) -> Option<Hertz> {
        self.device.number("cur_freq").ok().map(Hertz)
    }

    /// Asking does not wake it.
    pub fn is_suspended(&self) -> bool {
        self.runtime_status
            .is_some_and(|file| self.device.text(file).is_ok_and(|it| it == "suspended"))
    }

    /// Why no governor follows the load, if none does. jtop offers both ways.
    pub fn stock_quirk(&self) -> Option<Quirk> {
        let is_static =
            |name: &String| ["performance", "powersave", "userspace"].contains(&&**name);
        let governor = self.device.text("governor").ok().filter(is_static);
        let is_off = self.device.number("device/enable_3d_scaling").is_ok_and(|on: u8| on == 0);
        governor.map(Quirk::StaticGovernor).or(is_off.then_some(Quirk::ScalingOff))
    }

    /// sysfs stamps a file when it is opened to be overwritten, as shells and most tools do.
    pub fn last_write(&self) -> Option<SystemTime> {
        let stamp = |file| self.device.path().join(file).metadata().ok()?.modified().ok();
        stamp("min_freq").max(stamp("max_freq"))
    }

    pub fn load(&self) -> Option<f64> {
        let permille =
            self.device.number::<u16>("device/load").ok().filter(|load| *load <= 1000)?;
        Some(f64::from(permille) / 1000.0)
    }
}

impl Clock for DevfreqClock {
    fn state(&self) -> Result<State> {
        self.coolers.state(|| {
            let min = self.device.number("min_freq")?;
            let max = self.device.number("max_freq")?;
            Ok(Limits { min: Hertz(min), max: if max == 0 { self.top } else { Hertz(max) } })
        })
    }

    fn write(&self, writes: &[(RangeEnd, Hertz)]) -> Result<()> {
        // Where nothing polls, NVIDIA's driver acts on the limits as they were before each write.
        let again = writes.last().filter(|_| self.stock_quirk().is_some());
        writes.iter().chain(again).try_for_each(|(bound, clock)| {
            self.device
                .store(if *bound == RangeEnd::Min { "min_freq" } else { "max_freq" }, clock.0)
        })
    }
}
