//! The CPU's clusters, each with a cpufreq policy whose files are in kHz.

use std::path::Path;

use anyhow::{Result, ensure};
use jetgov_core::types::{Hertz, Knob, Limits, RangeEnd};
use sysfs_class::SysClass;

use super::heat::{Coolers, Heat};
use super::nvpmodel::Mode;
use super::sysfs::{CpuPolicy, Device};
use super::{Clock, Found, await_effect};
use crate::board::{Control, State};

const KHZ: u64 = 1000;

struct Cluster {
    policy: CpuPolicy,
    coolers: Coolers,
}

/// The clusters that have a core online.
pub fn find(root: &Path, mode: Option<&Mode>, heat: &Heat) -> Result<Vec<Found>> {
    let mut policies = CpuPolicy::all_under(root);
    policies.retain(|policy| policy.id().starts_with("policy") && policy.is_online());
    ensure!(
        !policies.is_empty(),
        "no cpufreq policy in {}; check that the cpufreq driver is loaded",
        CpuPolicy::folder(root).display()
    );
    policies.into_iter().map(|policy| open(policy, mode, heat)).collect()
}

/// Whether the first cluster, which is never offline, has no choice of clock.
pub fn is_pinned(root: &Path) -> Option<bool> {
    let limits = CpuPolicy::at(CpuPolicy::folder(root).join("policy0")).limits().ok()?;
    Some(limits.min == limits.max)
}

fn open(policy: CpuPolicy, mode: Option<&Mode>, heat: &Heat) -> Result<Found> {
    let clocks = policy.table("scaling_available_frequencies", KHZ)?;
    let id = policy.id().to_owned();
    let mut control = Control { knob: Knob::Cpu, id, clocks, mode_limits: None };
    let cores = policy.text("related_cpus").unwrap_or_else(|_| policy.id().replace("policy", ""));
    let is_own_core = |name: &str| {
        name.strip_prefix("cpu").is_some_and(|core| cores.split_whitespace().any(|own| own == core))
    };
    let shown_max = policy.limits().ok().map(|limits| limits.max);
    let limits_in = |mode: &Mode, param: &str| {
        let limits = mode.limits(param, KHZ, &control)?;
        // Old kernels round a cap that lies just under a step up to it, and newer ones round down.
        let rounded = mode.nearest_to_cap(param, KHZ, &control).filter(|it| Some(*it) == shown_max);
        Some(Limits { max: rounded.unwrap_or(limits.max).max(limits.max), ..limits })
    };
    control.mode_limits = mode.and_then(|mode| {
        let params = mode
            .params(|file| file.split('/').any(|part| part == policy.id() || is_own_core(part)));
        // Where one policy spans the cores of several parameters, the lowest cap is the safe one.
        params.filter_map(|param| limits_in(mode, param)).min_by_key(|limits| limits.max)
    });
    // Only the newest of these names says which cluster it cools.
    let coolers = heat.coolers(&control.clocks, |kind| {
        kind.strip_prefix("cpufreq-").is_some_and(is_own_core)
            || kind.starts_with("thermal-cpufreq-")
            || kind == "cpu-balanced"
    });
    Ok((control, Box::new(Cluster { policy, coolers })))
}

impl CpuPolicy {
    /// An offline policy keeps its folder. Its files give EBUSY, or on old kernels list no core.
    fn is_online(&self) -> bool {
        match self.trim_file("affected_cpus") {
            Ok(cores) => !cores.is_empty(),
            Err(error) => error.kind() != std::io::ErrorKind::ResourceBusy,
        }
    }

    fn limits(&self) -> Result<Limits> {
        let clock = |file| self.number::<u32>(file).map(|khz| Hertz(u64::from(khz) * KHZ));
        Ok(Limits { min: clock("scaling_min_freq")?, max: clock("scaling_max_freq")? })
    }

    fn set(&self, (bound, clock): (RangeEnd, Hertz)) -> Result<()> {
        let file = if bound == RangeEnd::Min { "scaling_min_freq" } else { "scaling_max_freq" };
        let store = || self.store(file, clock.0 / KHZ);
        // A core that comes or goes, in any cluster, makes the write give EBUSY for a moment.
        store().or_else(|_| {
            await_effect(|| store().is_ok());
            store()
        })
    }
}

impl Clock for Cluster {
    fn state(&self) -> Result<State> {
        self.coolers.state(|| self.policy.limits())
    }

    fn write(&self, writes: &[(RangeEnd, Hertz)]) -> Result<()> {
        writes.iter().try_for_each(|write| self.policy.set(*write))?;
        // From Linux 5.4 on a write only queues work, and until that has run the old limits show.
        let shows = |seen: Limits| writes.iter().all(|write| seen.with(*write) == seen);
        await_effect(|| self.policy.limits().is_ok_and(shows));
        Ok(())
    }
}
