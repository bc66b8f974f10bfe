//! What a lease's holder should know of, and may have to mend.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::MissCause;
use crate::measure::Disturbance;
use crate::model::Unfamiliar;
use crate::types::{
    Adjustment, CapReason, Capabilities, Ceiling, Celsius, FrameRate, Goal, Hertz, Knob, Limit,
    Metric, Process, Quirk, Targets, Watts,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Warning {
    MinClockAboveCap {
        min_clock: Hertz,
        cap: Hertz,
    },
    ClockAdjusted(Adjustment),
    Quirk(Quirk),
    /// Another program had saved jetgov's limits on this control, and wrote them back.
    WrittenBack(String),
    /// A card's energy counter over the integral of its power readings.
    CounterDisagrees(f64),
    KnobUnavailable {
        knob: Knob,
        error: Option<String>,
    },
    PowerLimitAdjusted {
        wanted: Watts,
        limit: Watts,
        least: Watts,
        found: Watts,
    },
    PowerLimitFailed(String),
    Unfamiliar(Unfamiliar),
    /// The model's goal, where that is not the job's and no search makes up for it.
    OtherGoal(Goal),
    /// What spoiled a whole search. If nothing did, the job pauses too often.
    Unchecked(BTreeSet<Disturbance>),
    SweepWaits,
    SweepStarved,
    ScheduleMemoryNotAllowed,
    ScheduleMemoryUnavailable,
    /// `is_frozen` if the sensor still answers, but follows neither the clock nor the load.
    BudgetBlind {
        budget: Watts,
        is_frozen: bool,
    },
    TemperatureBlind {
        limit: Celsius,
        error: String,
    },
    /// The board can't be had, so nothing keeps this limit.
    LimitOff(Limit),
    /// A limit can't wait for the heat to lift, and may leave this thermal cap behind.
    HeatCapMayStay(Hertz),
    /// Work without a lease uses the GPU. `is_slowed` if the job's own clock applies all the same.
    OtherWork {
        process: Option<Process>,
        is_slowed: bool,
    },
    /// The `reading` is over the limit even at this ceiling, which is the lowest there is.
    LimitUnmeetable {
        ceiling: Ceiling,
        reading: f64,
    },
    /// The job has not said how many steps it has.
    DeadlineBlind,
    /// The job needs more time than is left, even at the top clock.
    DeadlineUnmeetable {
        needs_s: f64,
        left_s: f64,
    },
    /// The loop makes only so many frames a second, even at the top clock.
    FrameRateUnmeetable {
        fps: FrameRate,
        most_per_s: f64,
    },
    /// A server's work fills the time, so requests must be waiting where it does not time them.
    HiddenQueue,
    /// `clock` is the one in force, which heat hides.
    LatencyUnmeetable {
        targets: Box<Targets>,
        metric: Metric,
        cause: MissCause,
        cap_reason: Option<CapReason>,
    },
}

impl Warning {
    /// Gives a warning for each of `knobs` that the board can't set.
    pub fn of_missing_knobs(board: &Capabilities, knobs: &[Knob]) -> impl Iterator<Item = Self> {
        let is_missing = |knob: &&Knob| board.others.get(knob).is_none_or(Vec::is_empty);
        let warning =
            |&knob| Self::KnobUnavailable { knob, error: board.barred.get(&knob).cloned() };
        knobs.iter().filter(is_missing).map(warning)
    }
}
