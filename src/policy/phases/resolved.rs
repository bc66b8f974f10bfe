//! A schedule's settings, as far as this board and the user allow them.

use std::collections::{BTreeMap, BTreeSet};

use super::ab_test::Arm;
use super::timeline::PhaseName;
use crate::plan::{Clocks, Schedule};
use crate::policy::Capabilities;
use crate::units::{Hertz, Knob, Setting};

const MOST_OBJECTIONS: usize = 3;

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
    ) -> (Self, Vec<String>) {
        let planned = || schedule.phases.values().copied().chain(schedule.single_clock);
        let clocks: BTreeSet<_> = planned().map(|clocks| clocks.gpu_hz).collect();
        let objections = clocks.into_iter().rev().filter_map(|clock| capabilities.objection(clock));
        let mut warnings: Vec<_> = objections.take(MOST_OBJECTIONS).collect();

        let mut top_mem_hz = None;
        if planned().any(|clocks| clocks.mem_hz.is_some()) {
            match top_memory_clock(knobs, capabilities) {
                Ok(clock) => top_mem_hz = Some(clock),
                Err(why) => {
                    warnings.push(format!("the schedule's memory clocks are left out: {why}"))
                }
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
        match arm {
            Arm::Single => self.single,
            Arm::Top => self.top,
            Arm::Schedule => {
                *phase.and_then(|name| self.phases.get(name.as_str())).unwrap_or(&self.single)
            }
        }
    }
}

fn top_memory_clock(knobs: &[Knob], capabilities: &Capabilities) -> Result<Hertz, &'static str> {
    if !knobs.contains(&Knob::Mem) {
        return Err("they affect the whole board, so allow them with --knobs gpu,mem");
    }
    let top = capabilities.others.get(&Knob::Mem).and_then(|clocks| clocks.last());
    top.copied().ok_or("this board's memory clock can't be set")
}
