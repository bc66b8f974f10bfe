//! A schedule's settings, as far as this board and the user allow them.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Clocks, Schedule};
use crate::outcome::{Rejection, Verdict, Warning};
use crate::types::{Arm, Capabilities, Hertz, Knob, PhaseName, Setting};

/// At most this many adjusted clocks are warned of, as more would only repeat the point.
const MOST_ADJUSTMENTS: usize = 3;

pub struct ResolvedSchedule {
    phases: BTreeMap<String, Setting>,
    pub single: Setting,
    pub top: Setting,
}

impl ResolvedSchedule {
    /// Also gives a warning for what had to be changed.
    pub fn of(
        schedule: &Schedule,
        knobs: &[Knob],
        capabilities: &Capabilities,
    ) -> (Self, Vec<Warning>) {
        let planned = || schedule.phases.values().copied().chain(schedule.single_clock);
        let clocks: BTreeSet<_> = planned().map(|clocks| clocks.gpu_hz).collect();
        let adjustments =
            clocks.into_iter().rev().filter_map(|clock| capabilities.adjustment(clock));
        let mut warnings: Vec<_> =
            adjustments.take(MOST_ADJUSTMENTS).map(Warning::ClockAdjusted).collect();

        let mut top_mem_hz = None;
        if planned().any(|clocks| clocks.mem_hz.is_some()) {
            match top_memory_clock(knobs, capabilities) {
                Ok(clock) => top_mem_hz = Some(clock),
                Err(warning) => warnings.push(warning),
            }
        }
        let allow = |Clocks { gpu_hz, mem_hz }| {
            capabilities
                .allow_setting(Setting::gpu(Some(gpu_hz)).with(Knob::Mem, top_mem_hz.and(mem_hz)))
        };
        let top = allow(Clocks { gpu_hz: capabilities.cap, mem_hz: top_mem_hz });
        let phases = schedule.phases.iter().map(|(name, clocks)| (name.clone(), allow(*clocks)));
        let single = schedule.single_clock.map_or(top, allow);
        (Self { phases: phases.collect(), single, top }, warnings)
    }

    pub fn is_one_clock(&self) -> bool {
        self.phases.values().all(|setting| *setting == self.single)
    }

    pub fn setting(&self, arm: Arm, phase: Option<PhaseName>) -> Setting {
        let own = phase.filter(|_| matches!(arm, Arm::Schedule(_)));
        own.and_then(|name| self.phases.get(name.as_str()).copied()).unwrap_or(arm.setting())
    }

    /// What a job runs under after `verdict`.
    pub fn winner(&self, verdict: &Verdict) -> Arm {
        match verdict {
            Verdict::Tried { rejection: None, .. } => Arm::Schedule(self.single),
            Verdict::Tried { rejection: Some(Rejection::StockTakesLess), .. } => Arm::STOCK,
            _ => Arm::Whole(self.single),
        }
    }
}

fn top_memory_clock(knobs: &[Knob], capabilities: &Capabilities) -> Result<Hertz, Warning> {
    if !knobs.contains(&Knob::Mem) {
        return Err(Warning::ScheduleMemoryNotAllowed);
    }
    let top = capabilities.others.get(&Knob::Mem).and_then(|clocks| clocks.last());
    top.copied().ok_or(Warning::ScheduleMemoryUnavailable)
}
