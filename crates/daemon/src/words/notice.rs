//! Each notice's level and line.

use jetgov_core::outcome::{
    Choice, Loss, Motive, Note, Notice, Reason, RunSummary, Switch, Verdict, Warning,
};
use jetgov_core::types::{Limits, Quirk, Setting};
use log::Level;

use super::claim::baseline;
use super::limits::{limit_names, unmeetable};
use super::values::shown;
use super::{Describe, serving};
use crate::text::{counted, printable, seconds};

pub fn level(notice: &Notice) -> Level {
    match notice {
        Notice::Lost(_) | Notice::Warning(_) | Notice::Verdict(Verdict::Untried(_)) => Level::Warn,
        Notice::Closed(summary) => summary.served.as_ref().map_or(Level::Info, serving::level),
        Notice::Gauges(_) | Notice::Recorded(_) | Notice::Checkpoint(_) => Level::Trace,
        Notice::Ready(_)
        | Notice::Switched(_)
        | Notice::Probed { .. }
        | Notice::ServedSoFar(_)
        | Notice::Learnt(_)
        | Notice::Measured(..)
        | Notice::Corrected(_) => Level::Debug,
        _ => Level::Info,
    }
}

impl Describe for Notice {
    fn describe(&self) -> String {
        match self {
            Self::Ready(capabilities) => format!(
                "the clock may be {}, on {}",
                Limits { min: capabilities.floor, max: capabilities.cap },
                capabilities.platform.describe()
            ),
            Self::Lost(loss) => format!("not governed: {}", loss.describe()),
            Self::Chose(choice) => choice.describe(),
            Self::Note(note) => note.describe(),
            Self::Warning(warning) => warning.describe(),
            Self::Switched(switch) => switch.describe(),
            Self::Probed { setting, usual, gain: Some(gain), .. } => {
                format!("{} against {}: {}", shown(*setting), shown(*usual), gain.describe())
            }
            Self::Probed { setting, marks, .. } => {
                format!("the window at {setting} does not count, because {}", marks.describe())
            }
            Self::Learnt(result) => {
                format!("remembering {} for this job", shown(result.settled.setting))
            }
            Self::Measured(visit, measurement) => {
                format!("the window at {} took {}", visit.describe(), measurement.describe())
            }
            Self::Corrected(windows) => {
                format!("{} corrected by the whole sweep", counted(windows.len(), "window"))
            }
            Self::Verdict(verdict) => verdict.describe(),
            Self::ServedSoFar(served) => format!("so far, {}", served.describe()),
            Self::Gauges(_) => "the job is told its energy".to_owned(),
            Self::Recorded(_) => "the history gains a record".to_owned(),
            Self::Checkpoint(_) => "the run so far is stored".to_owned(),
            Self::Closed(summary) => summary.describe(),
        }
    }
}

impl Describe for RunSummary {
    fn describe(&self) -> String {
        let parts = [
            Some(format!("ended after {}", self.totals.describe())),
            self.served.as_ref().map(Describe::describe),
            self.frames.as_ref().map(Describe::describe),
            self.claim().map(|claim| format!("against {}: {}", baseline(claim), claim.describe())),
        ];
        let limits = self.limits.iter().map(Describe::describe);
        Vec::from_iter(parts.into_iter().flatten().chain(limits)).join("; ")
    }
}

pub fn choice_reason(choice: &Choice) -> String {
    match (choice.setting, &choice.reason) {
        (Setting::STOCK, Reason::Searched { .. }) => {
            format!("no clock beats the stock governor for {}", choice.reason.describe())
        }
        _ => choice.reason.describe(),
    }
}

impl Describe for Choice {
    fn describe(&self) -> String {
        let Self { setting, top_hz, .. } = *self;
        if let Reason::Serving { targets, prefill } = &self.reason {
            return serving::choice(setting, *prefill, targets);
        }
        if self.reason == Reason::OnlyMeasuring {
            return "only measuring: no clock is chosen for this job".to_owned();
        }
        let clock = setting.gpu_hz.unwrap_or(top_hz);
        if setting == Setting::STOCK {
            return format!("the stock governor keeps the clock ({})", choice_reason(self));
        }
        let price = if let Some(gain) = self.against_stock {
            format!("against the stock governor: {}", gain.describe())
        } else if let Some(gain) = self.against_top {
            format!("against {top_hz}: {}", gain.describe())
        } else if setting != Setting::gpu(setting.gpu_hz) || self.settings_measured().is_some() {
            "its slowdown is not known yet".to_owned()
        } else if clock < top_hz {
            // A job that only computes slows in proportion to the clock.
            let worst = top_hz.mhz() / clock.mhz();
            format!("at worst {:.0}% slower than at {top_hz}", (worst - 1.0) * 100.0)
        } else {
            "that is the top clock".to_owned()
        };
        format!("GPU at {setting} ({}); {price}", self.reason.describe())
    }
}

impl Describe for Reason {
    fn describe(&self) -> String {
        match self {
            Self::LeastTime => "least time".to_owned(),
            Self::Fixed => "fixed".to_owned(),
            Self::Tree(prediction) if prediction.path.is_empty() => prediction.describe(),
            Self::Tree(prediction) => format!("the tree's rule: {}", prediction.describe()),
            Self::ScaledTree(share) => {
                format!("{:.0}% of the top clock, as on the tree's board", share * 100.0)
            }
            Self::SafeForBound(bound) => {
                format!("until the job is measured, a clock at which no job is over {bound} slower")
            }
            Self::SafeForDeadline => "until there is time to spare for the deadline".to_owned(),
            Self::OnlyMeasuring => "this job is only measured".to_owned(),
            Self::UnknownJob => "nothing is known of the job yet".to_owned(),
            Self::ForeignTree => {
                "the built-in tree was measured on another board or in another power mode"
                    .to_owned()
            }
            Self::Frames => "the job makes frames, and their rate is measured first".to_owned(),
            Self::Unchecked => "no clock could be checked on the job".to_owned(),
            Self::OtherWork => {
                "other work uses the GPU, and a lower clock would slow it".to_owned()
            }
            Self::Overridden(cause) => {
                format!("as fast as it can go, for the slowdown bound; {}", cause.describe())
            }
            Self::Recalled => "where this job settled before".to_owned(),
            Self::Searched { goal, has_deadline, settings, knobs, limited_by } => {
                let tried = counted(*settings, if *knobs == 1 { "clock" } else { "setting" });
                let limit =
                    limited_by.map(|cause| format!("; at higher ones {}", cause.describe()));
                format!(
                    "{}{}, from {tried} measured on the job{}",
                    goal.describe(),
                    if *has_deadline { " within the deadline" } else { "" },
                    limit.unwrap_or_default()
                )
            }
            Self::SingleClockOfSchedule => "the schedule's single clock".to_owned(),
            Self::Serving { targets, .. } => serving::aim(targets),
        }
    }
}

impl Describe for Switch {
    fn describe(&self) -> String {
        let most = if self.demand.is_cap { "most " } else { "" };
        let setting = shown(self.demand.setting);
        format!("now at {most}{setting}: {}{}", own_reason(*self), overruling(*self))
    }
}

/// Why the job wishes what it does.
pub(super) fn own_reason(Switch { motive, own, .. }: Switch) -> String {
    let own = shown(own);
    match motive {
        Motive::Choice => format!("this job's own clock is {own}"),
        Motive::BestSoFar => format!("{own} is the best so far"),
        Motive::Bound => format!("{own} keeps the whole job within its slowdown bound"),
        Motive::Deadline => format!("{own} leaves enough time for the deadline"),
        Motive::Probe => format!("{own} is being tried on this job"),
        Motive::Measurement => format!("{own} is being measured"),
        Motive::Waiting => "nothing is being measured".to_owned(),
        Motive::Phase(phase) => format!("the schedule has {own} for the phase \"{phase}\""),
        Motive::Latency => format!("this job's requests call for {own}"),
        Motive::Pause => format!("this job pauses, and has {own} for that"),
        Motive::Requests => "this job serves requests, and no clock is tried on them".to_owned(),
        Motive::OtherWork => format!("{own} has it: {}", Reason::OtherWork.describe()),
        Motive::Idle => "this job is idle".to_owned(),
    }
}

/// What follows its reason, if it does not get its wish.
pub(super) fn overruling(Switch { motive, own, agreed, demand, limited_by }: Switch) -> String {
    let mut why = String::new();
    if agreed != own {
        why += &format!(", but with the other jobs it comes to {}", shown(agreed));
    }
    if let Some(limit) = limited_by {
        let effect = if demand.setting == agreed { "no more" } else { "less" };
        why += &format!(", and {} allows {effect}", limit.describe());
    }
    if demand.is_cap && motive != Motive::Measurement && agreed.gpu_hz.is_some() {
        why += "; it is only a cap while the GPU idles";
    }
    why
}

impl Describe for Note {
    fn describe(&self) -> String {
        match self {
            Self::Dormant => "the job has stopped stepping; unpinned until its next step".into(),
            Self::Sharing => {
                "another job shares the GPU; they try clocks together, and the higher of their choices applies".into()
            }
            Self::LimitsInForce(limits) => limits.describe(),
            Self::LimitBinds(ceiling) => ceiling.describe(),
            Self::LimitNoLongerBinds(limit) => format!("{} no longer holds the clock down", limit.describe()),
            Self::LimitGoesOn(limit) => {
                format!("{} still holds, by a cap under the new limits", limit.describe())
            }
            Self::LimitsKeptByCommand(limits) => {
                format!("this command keeps {} until the service is back", limit_names(*limits))
            }
            Self::GovernsAgain { limits, power_mode } => {
                let mode = power_mode.as_ref().map(|name| format!(", in power mode {name}"));
                format!("governing again, within {limits}{}", mode.unwrap_or_default())
            }
            Self::OtherWorkEnded => "the other work has left the GPU".into(),
            Self::SearchBegins => {
                "checking that on the job; the clocks that it tries may be slower".into()
            }
            Self::SearchRestarts => {
                "the job's passes no longer cost what they did; searching again".into()
            }
            Self::Remeasuring(visit, marks) => {
                format!("{}: {}; measuring it again later", visit.describe(), marks.describe())
            }
            Self::TryingSchedule { length } => format!(
                "trying the schedule against single clocks, for about {}",
                seconds(length.as_secs_f64().round())
            ),
            Self::RecheckingSchedule => {
                "the job's features have changed, so the schedule is checked again".into()
            }
        }
    }
}

impl Describe for Warning {
    fn describe(&self) -> String {
        const NO_MEMORY: &str = "the schedule's memory clocks are left out";
        match self {
            Self::MinClockAboveCap { min_clock, cap } => {
                format!("min_clock, {min_clock}, is above the cap, so every job runs at {cap}")
            }
            Self::ClockAdjusted(adjustment) => adjustment.describe(),
            Self::Quirk(quirk) => quirk.describe(),
            Self::WrittenBack(control) => format!(
                "a program had saved jetgov's own limits on {control} and wrote them back, so they \
                 are now as they were before the job; have it save them before jetgov starts"
            ),
            Self::CounterDisagrees(ratio) => format!(
                "the card's energy counter gives {ratio:.2} times what its power readings do, so \
                 the readings are used"
            ),
            Self::KnobUnavailable { knob, error } => {
                let why = error.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
                format!("this board's {knob} clock can't be set; going on without it{why}")
            }
            Self::PowerLimitAdjusted { wanted, limit, least, found } => format!(
                "the power limit is {limit}, not {wanted}: this card takes no less than {least}, \
                 and jetgov stays under the {found} that it found"
            ),
            Self::PowerLimitFailed(error) => format!("the power limit was not changed: {error}"),
            Self::Unfamiliar(difference) => difference.describe(),
            Self::OtherGoal(goal) => {
                format!(
                    "the tree aims for {}; train one with the same --objective",
                    goal.describe()
                )
            }
            Self::Unchecked(marks) if marks.is_empty() => {
                "the clock stays unchecked, because the job pauses too often".into()
            }
            Self::Unchecked(marks) => {
                format!("the clock stays unchecked, because {}", marks.describe())
            }
            Self::SweepWaits => {
                "another job is using the GPU; the sweep waits until it ends".into()
            }
            Self::SweepStarved => "the job pauses before anything can be measured, so the sweep \
                makes no progress; evaluate and save less often, or use --whole-runs"
                .into(),
            Self::ScheduleMemoryNotAllowed => {
                format!(
                    "{NO_MEMORY}: they affect the whole board, so allow them with --knobs gpu,mem"
                )
            }
            Self::ScheduleMemoryUnavailable => {
                format!("{NO_MEMORY}: this board's memory clock can't be set")
            }
            Self::BudgetBlind { budget, is_frozen } => {
                let remedy = match is_frozen {
                    true => {
                        "the sensor no longer follows the clock or the load, so look at dmesg, or reboot"
                    }
                    false => "`jetgov status` tells why",
                };
                format!(
                    "power can't be read, so for the budget of {budget} the GPU stays at its lowest \
                     clock until it can; {remedy}"
                )
            }
            Self::TemperatureBlind { limit, error } => format!(
                "the temperature can't be read, so for the limit of {limit} the GPU stays at its lowest \
                 clock until it can: {error}"
            ),
            Self::LimitOff(limit) => {
                format!("{} is off until jetgov can set the clock again", limit.describe())
            }
            Self::HeatCapMayStay(cap) => format!(
                "a limit can't wait for the heat to lift; if it has to lower the clock before \
                 then, the heat's cap of {cap} stays as max_freq, until you set the power mode again"
            ),
            Self::OtherWork { process, is_slowed } => {
                let who = process.as_ref().and_then(|process| {
                    Some(format!(" ({}, process {})", printable(&process.name), process.pid?))
                });
                let effect = match is_slowed {
                    true => "which this job's clock applies to as well",
                    false => {
                        "so the clock goes no lower than the stock governor's until that ends; \
                        use --fixed to set a clock anyway"
                    }
                };
                format!("the GPU is busy with other work{}, {effect}", who.unwrap_or_default())
            }
            Self::LimitUnmeetable { ceiling, reading } => unmeetable(*ceiling, *reading),
            Self::DeadlineBlind => "the job has not said how many steps it has, so for the \
                deadline it runs at full speed; give --total-steps"
                .into(),
            Self::DeadlineUnmeetable { needs_s, left_s } => format!(
                "the deadline can't be met: even at full speed the job needs about {} more, and {} \
                 are left; it runs at full speed",
                seconds(*needs_s),
                seconds(*left_s)
            ),
            Self::FrameRateUnmeetable { fps, most_per_s } => format!(
                "the loop makes {most_per_s:.1} frames a second even at the top clock, not {}, so that \
                 is the rate that is kept; check the camera's rate, or lighten the model",
                fps.per_s()
            ),
            Self::HiddenQueue => format!("the GPU gets its top clock: {}", serving::HIDDEN_QUEUE),
            Self::LatencyUnmeetable { targets, metric, cause, cap_reason } => {
                let why = serving::remedy(Some(*cause));
                let aside = cap_reason.as_ref().map(|reason| format!(" ({})", reason.describe()));
                let target = serving::target(targets, *metric).unwrap_or_default();
                let aside = aside.unwrap_or_default();
                format!("the target, {target}, cannot be met: {why}{aside}")
            }
        }
    }
}

/// Each quirk is worded as "cause; remedy".
impl Describe for Quirk {
    fn describe(&self) -> String {
        const NO_BASELINE: &str = "so the clock does not follow the load, and no saving can be \
            claimed against the stock governor";
        match self {
            Self::StaticGovernor(name) => format!(
                "the GPU's devfreq governor is {name}, {NO_BASELINE}; write nvhost_podgov to its \
                 `governor` file, or reboot"
            ),
            Self::ScalingOff => format!(
                "the GPU's 3D scaling is off, {NO_BASELINE}; switch it on in jtop, or reboot"
            ),
            Self::ModeCapUnknown => "/etc/nvpmodel.conf does not give the power mode's GPU cap, \
                so jetgov can only stay under the max_freq that it finds; see whether `sudo \
                nvpmodel -q` works, and restore the file if it is empty or damaged"
                .to_owned(),
            Self::NoClocks(error) => error.clone(),
        }
    }
}

impl Describe for Loss {
    fn describe(&self) -> String {
        match self {
            Self::Unavailable(error) => error.clone(),
            Self::AnotherMeasurement => {
                "another jetgov is measuring on this board; wait until it has finished".into()
            }
            Self::ModeChanged => "the power mode changed, and its limits now apply".into(),
            Self::Overruled { control, limits } => format!(
                "another program (nvpmodel, jetson_clocks or jtop?) set {control} to {limits}, and \
                 jetgov leaves it so"
            ),
            Self::CpuPinned => {
                "the CPU was pinned, as jetson_clocks does, so jetgov lets go of the \
                GPU; run jetson_clocks again if the GPU is to stay at its top clock"
                    .into()
            }
            Self::HeatHidesLimits => {
                "heat is capping the GPU, which hides the limit that its owner set, so no clock \
                is written; let the board cool"
                    .into()
            }
        }
    }
}
