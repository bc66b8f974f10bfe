//! What a measurement or a schedule's trial came to.

use std::collections::BTreeSet;

use jetgov_core::measure::{Disturbance, Estimate, Measurement};
use jetgov_core::model::{Schedule, ScheduleFault};
use jetgov_core::outcome::{Obstacle, Rejection, Verdict};
use jetgov_core::types::Watts;

use super::Describe;
use crate::text::{listed, seconds};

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
            Self::MaxTemp => "the temperature limit held the clock lower",
            Self::MaxClock => "the clock limit held the clock lower",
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
                "the job reported too few steps and phases to judge it by, while it had the GPU to itself".to_owned()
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
