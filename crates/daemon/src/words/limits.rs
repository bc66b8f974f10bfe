//! The limits on the board: what they are, which one binds, and how each held.

use jetgov_core::outcome::{BudgetState, LimitRecord};
use jetgov_core::types::{BoardLimits, Ceiling, Celsius, Limit, LimitKind, Watts};

use super::Describe;
use crate::text::{counted, seconds};

impl Describe for LimitKind {
    fn describe(&self) -> String {
        let name = match self {
            Self::PowerBudget => "the power budget",
            Self::MaxTemp => "the temperature limit",
            Self::MaxClock => "the clock limit",
        };
        name.to_owned()
    }
}

pub fn limit_names(limits: BoardLimits) -> String {
    Vec::from_iter(limits.each().map(|limit| limit.kind().describe())).join(" and ")
}

impl Describe for Limit {
    fn describe(&self) -> String {
        match self {
            Self::PowerBudget(power) => format!("the budget of {power}"),
            Self::MaxTemp(temperature) => format!("the temperature limit of {temperature}"),
            Self::MaxClock(clock) => format!("the clock limit of {clock}"),
        }
    }
}

impl Describe for BoardLimits {
    fn describe(&self) -> String {
        let aim = |limit| match limit {
            Limit::PowerBudget(power) => format!("power under {power}"),
            Limit::MaxTemp(temperature) => format!("the chip under {temperature}"),
            Limit::MaxClock(clock) => format!("the GPU at {clock} or less"),
        };
        match Vec::from_iter(self.each().map(aim)).join(" and ") {
            aims if aims.is_empty() => "no limit is in force any more".to_owned(),
            aims => format!("keeping {aims}, for the whole board"),
        }
    }
}

impl Describe for Ceiling {
    fn describe(&self) -> String {
        let cpu = self.cpu_hz.map(|clock| format!(", and the CPU to {clock}")).unwrap_or_default();
        format!("{} holds the GPU down to {}{cpu}", self.cause.describe(), self.gpu_hz)
    }
}

/// `reading` is in the unit of `limit`.
fn shown(limit: Limit, reading: f64) -> String {
    match limit {
        Limit::MaxTemp(_) => Celsius(reading).to_string(),
        _ => Watts(reading).to_string(),
    }
}

pub(super) fn unmeetable(Ceiling { cause, cpu_hz, .. }: Ceiling, reading: f64) -> String {
    let (what, remedy) = match cause {
        Limit::MaxTemp(_) => ("the chip is at", "improve the cooling, raise the limit"),
        _ => ("power is", "raise the budget"),
    };
    let clocks = match cpu_hz {
        Some(_) => "the GPU and the CPU at their lowest clocks, where they stay",
        None => "the GPU at its lowest clock, where it stays, and the CPU's clock can't be set",
    };
    format!(
        "{} can't be met: {what} {} with {clocks}; {remedy}, or choose a lower power mode",
        cause.describe(),
        shown(cause, reading)
    )
}

impl Describe for LimitRecord {
    fn describe(&self) -> String {
        let limit = self.limit.describe();
        if let Limit::MaxClock(_) = self.limit {
            return format!(
                "{limit} was the top clock, for the stock governor too; the GPU was up against it for {}",
                seconds(self.limited_s)
            );
        }
        let peak = self.peak.map(|peak| match self.limit {
            Limit::PowerBudget(_) => {
                format!("a highest one-second average of about {}", Watts(peak))
            }
            limit => format!("a peak of {}", shown(limit, peak)),
        });
        let (over, unwatched) = (seconds(self.over_s), seconds(self.unwatched_s));
        let outcome = match peak {
            None if self.unwatched_s > 0.0 => "could not be checked".to_owned(),
            None => "could not be checked, for lack of a whole second of readings".to_owned(),
            Some(peak) if self.over_s == 0.0 && self.unwatched_s > 0.0 => format!(
                "could not be checked for {unwatched} of the job, and was not exceeded in the other {}, \
                 with {peak}",
                seconds(self.watched_s)
            ),
            Some(peak) if self.unwatched_s > 0.0 => format!(
                "was exceeded for {over}, with {peak}, and could not be checked for {unwatched} of the job"
            ),
            Some(peak) if self.over_s == 0.0 => format!("held, with {peak}"),
            Some(peak) => format!(
                "was exceeded for {over} ({:.1}% of the time), with {peak}",
                100.0 * self.over_s / self.watched_s
            ),
        };
        let cpu = self.lowest_cpu_hz.map(|clock| format!(", and the CPU's as far as {clock}"));
        let effect = match self.lowest_hz {
            Some(lowest) => format!(
                "; it lowered the clock for {}, as far as {lowest}{}",
                seconds(self.limited_s),
                cpu.unwrap_or_default()
            ),
            None if self.unwatched_s > 0.0 => String::new(),
            None => "; it never lowered the clock".to_owned(),
        };
        let alarms = match self.overcurrent_alarms {
            0 => String::new(),
            alarms => format!("; {}", counted(alarms as usize, "over-current alarm")),
        };
        format!("{limit} {outcome}{effect}{alarms}")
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
