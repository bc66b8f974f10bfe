//! What a measurement, a schedule's trial or a budget came to.

use std::collections::BTreeSet;

use jetgov_core::measure::{Disturbance, Estimate, Measurement};
use jetgov_core::model::{Schedule, ScheduleFault};
use jetgov_core::outcome::{BudgetRecord, BudgetState, Obstacle, Rejection, Verdict};
use jetgov_core::types::Watts;

use super::Describe;
use crate::text::{counted, listed, seconds};

pub const NO_PHASES: &str = "the job marks no phases; PyTorch jobs do so by themselves, and any \
    other must send \"phase\" events when JETGOV_PHASES is 1";

impl Describe for Disturbance {
    fn describe(&self) -> String {
        let meaning = match self {
            Self::Pin => "the clock did not hold",
            Self::Heat => "heat throttled the GPU",
            Self::Overcurrent => "over-current throttled the board",
            Self::Sensor => "the power sensor gave no readings",
            Self::Shared => "another job shared the GPU",
            Self::Budget => "the power budget held the clock lower",
            Self::Busy => "other work used the GPU",
        };
        meaning.to_owned()
    }
}

impl Describe for BTreeSet<Disturbance> {
    fn describe(&self) -> String {
        Vec::from_iter(self.iter().map(Describe::describe)).join(", and ")
    }
}

impl Describe for Measurement {
    fn describe(&self) -> String {
        let time = seconds(self.time_s);
        match self.whole_energy() {
            Some(energy) => {
                format!("{time} and {energy}, a mean of {}", Watts(energy.0 / self.time_s))
            }
            None => format!("{time}; the energy could not be measured"),
        }
    }
}

impl Describe for Verdict {
    fn describe(&self) -> String {
        let outcome = match self {
            Self::Untried(_) => "the schedule is not applied",
            Self::Tried { rejection: None, .. } => "the schedule is kept",
            Self::Tried { rejection: Some(Rejection::StockTakesLess), .. } => {
                "the stock governor is kept"
            }
            Self::Tried { .. } => "the single clock is kept",
        };
        format!("{outcome}: {}", verdict_reason(self))
    }
}

pub fn verdict_reason(verdict: &Verdict) -> String {
    let (saving_pct, slowdown_pct, rejection) = match verdict {
        Verdict::Untried(obstacle) => return obstacle.describe(),
        Verdict::Tried { saving_pct, slowdown_pct, rejection } => {
            (saving_pct, slowdown_pct, rejection)
        }
    };
    let percent = |of: &Estimate| format!("{:.1}% ± {:.1}", of.mean, of.margin.unwrap_or_default());
    let figures = format!(
        "it saves {} of the single clock's energy, and is {} slower than the top clock",
        percent(saving_pct),
        percent(slowdown_pct)
    );
    match rejection {
        None => figures,
        Some(Rejection::NoClearSaving) => {
            format!("the schedule's saving can't be told from none ({figures})")
        }
        Some(Rejection::MoreEnergy) => format!("the schedule takes more energy ({figures})"),
        Some(Rejection::StockTakesLess) => {
            format!("no clock beats it (of the schedule: {figures})")
        }
        Some(Rejection::SlowerThan(bound)) => {
            format!("the schedule is slower than the {bound} it was planned for ({figures})")
        }
    }
}

impl Describe for Obstacle {
    fn describe(&self) -> String {
        match self {
            Self::NoPhases => NO_PHASES.to_owned(),
            Self::OtherPhases { unmarked, marked } => format!(
                "the job never marks {}, only {}. Per-kernel schedules are computed, not applied; \
                 plan from this job's own profile (`jetgov collect --phases`)",
                listed(unmarked),
                listed(marked)
            ),
            Self::OneClock => "it gives every phase its single clock".to_owned(),
            Self::Starved => "the job pauses before the power sensor can settle, so nothing could \
                be measured; evaluate and save less often"
                .to_owned(),
            Self::Disturbed(marks) => {
                format!("it could not be measured, because {}", marks.describe())
            }
            Self::JobTooShort => {
                "the job reported too few steps and phases to judge it by".to_owned()
            }
        }
    }
}

impl Describe for ScheduleFault {
    fn describe(&self) -> String {
        match self {
            Self::Format => format!("its format is not {:?}", Schedule::FORMAT),
            Self::Version(version) => format!("this jetgov does not read format version {version}"),
            Self::PhaseCount(count) => {
                format!("it has {count} phases, not 1 to {}", Schedule::MAX_PHASES)
            }
            Self::NamelessPhase => "a phase has no name".to_owned(),
            Self::Clock(clock) => format!("{} is not a clock in Hz", clock.0),
        }
    }
}

impl Describe for BudgetRecord {
    fn describe(&self) -> String {
        const PEAK: &str = "one-second means estimated to peak at";
        let outcome = match self.peak_w {
            None if self.unwatched_s > 0.0 => "could not be checked".to_owned(),
            None => "could not be checked, for lack of a whole second of readings".to_owned(),
            Some(peak) if self.over_s == 0.0 && self.unwatched_s > 0.0 => format!(
                "could not be checked for {} of the job, and was not exceeded in the other {}, \
                 with {PEAK} {peak}",
                seconds(self.unwatched_s),
                seconds(self.watched_s)
            ),
            Some(peak) if self.unwatched_s > 0.0 => format!(
                "was exceeded for {}, with {PEAK} {peak}, and could not be checked for {} of the job",
                seconds(self.over_s),
                seconds(self.unwatched_s)
            ),
            Some(peak) if self.over_s == 0.0 => format!("held, with {PEAK} {peak}"),
            Some(peak) => format!(
                "was exceeded for {} ({:.1}% of the time), with {PEAK} {peak}",
                seconds(self.over_s),
                100.0 * self.over_s / self.watched_s
            ),
        };
        let effect = match self.lowest_hz {
            Some(lowest) => {
                format!(
                    "; it lowered the clock for {}, as far as {lowest}",
                    seconds(self.limited_s)
                )
            }
            None if self.unwatched_s > 0.0 => String::new(),
            None => "; it never lowered the clock".to_owned(),
        };
        let alarms = match self.overcurrent_alarms {
            0 => String::new(),
            alarms => format!("; {}", counted(alarms as usize, "over-current alarm")),
        };
        format!("the budget of {} {outcome}{effect}{alarms}", self.budget_w)
    }
}

impl Describe for BudgetState {
    fn describe(&self) -> String {
        let budget = self.budget_w;
        let when = if self.always { "always" } else { "while jetgov governs a job" };
        match (self.in_force, self.holding_hz) {
            (true, Some(clock)) => {
                format!(
                    "{budget} for the whole board, kept {when}; it holds the GPU down to {clock}"
                )
            }
            (true, None) => format!("{budget} for the whole board, kept {when}"),
            (false, _) if self.always => {
                format!("{budget}, not in force; the service must run, and have the clock")
            }
            (false, _) => format!(
                "{budget}, not in force without a job that jetgov governs; set power_budget_always \
                 in the config to keep it whatever runs"
            ),
        }
    }
}
