//! What a lease is for, and what that comes to under the governor's defaults.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Options;
use crate::model::Model;
use crate::outcome::Visit;
use crate::policy::{PolicySpec, ServingAim, ServingSpec};
use crate::search::{ClockSource, ClockSpec, Timing};
use crate::types::{
    BoardLimits, FrameRate, Goal, Hertz, Job, Knob, Objective, Setting, Targets, Watts, Wishes,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum LeaseSpec {
    /// Save energy. `flags` outranks what the job reports.
    Govern {
        options: Box<Options>,
        flags: Box<Job>,
    },
    /// Choose no clock, and keep only the limits: these, and the governor's own.
    Ungoverned {
        limits: BoardLimits,
        power_limit_w: Option<Watts>,
    },
    /// Hold the board for a measurement that is yet to begin.
    Reserve,
    /// Keep one setting, to measure a whole run.
    Hold(Setting),
    /// Caps the GPU at this clock for a measurement, with the stock governor free beneath it.
    Cap(Hertz),
    Sweep {
        visits: Vec<Visit>,
        timing: Timing,
    },
}

/// A lease's spec with nothing left to the defaults.
pub(crate) struct Terms {
    pub policy: PolicySpec,
    /// This is None for a measurement, which pays no heed to requests.
    pub serving: Option<ServingSpec>,
    /// What the command's flags say of the job. It outranks what the job reports.
    pub flags: Job,
    pub min_clock_hz: Option<Hertz>,
    pub limits: BoardLimits,
    pub power_limit_w: Option<Watts>,
    /// The clocks besides the GPU's that the job may set.
    pub knobs: Vec<Knob>,
    pub is_cap: bool,
    /// The user named the clock, or asked for a measurement, so it holds beside other work too.
    pub has_named_clock: bool,
    pub aims: Aims,
}

/// What a job asked for, as `status` shows it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Aims {
    pub goal: Goal,
    pub targets: Targets,
    /// The time that the job may take, from the lease's opening.
    pub deadline: Option<Duration>,
    pub fps: Option<FrameRate>,
}

/// What a lease gets where its spec is silent.
pub(crate) struct Defaults {
    pub options: Options,
    pub built_in_model: Arc<Model>,
}

impl LeaseSpec {
    pub fn govern(options: Options) -> Self {
        Self::govern_job(options, Job::default())
    }

    pub fn govern_job(options: Options, flags: Job) -> Self {
        Self::Govern { options: Box::new(options), flags: Box::new(flags) }
    }

    /// Only one measurement runs at a time, and none carries on by itself after losing the board.
    pub fn is_measurement(&self) -> bool {
        !matches!(self, Self::Govern { .. } | Self::Ungoverned { .. })
    }

    /// Whether the lease wishes for no clock.
    pub fn is_passive(&self) -> bool {
        match self {
            Self::Govern { options, .. } => options.only_measures,
            spec => matches!(spec, Self::Ungoverned { .. }),
        }
    }

    /// The limits that the lease brings of its own.
    pub fn limits(&self) -> BoardLimits {
        match self {
            Self::Govern { options, .. } => options.limits,
            Self::Ungoverned { limits, .. } => *limits,
            _ => BoardLimits::default(),
        }
    }

    /// The one place where a job's options meet the defaults.
    pub(crate) fn resolve(&self, defaults: &Defaults) -> Terms {
        let measurement = |policy| Terms {
            policy,
            serving: None,
            flags: Job::default(),
            min_clock_hz: defaults.options.min_clock_hz,
            limits: defaults.options.limits,
            power_limit_w: defaults.options.power_limit_w,
            knobs: vec![Knob::Cpu, Knob::Mem],
            is_cap: false,
            has_named_clock: true,
            aims: Aims {
                goal: Goal::default().with_base(defaults.options.base_power),
                ..Aims::default()
            },
        };
        match self {
            Self::Govern { options, flags } => governed(options, flags, defaults),
            &Self::Ungoverned { limits, power_limit_w } => Terms {
                limits: limits.and(defaults.options.limits),
                power_limit_w: Watts::least([power_limit_w, defaults.options.power_limit_w]),
                knobs: Vec::new(),
                ..measurement(PolicySpec::Hold(Wishes::BYSTANDER))
            },
            Self::Cap(clock) => {
                let wishes = Wishes::of(Setting::gpu(Some(*clock)));
                Terms { is_cap: true, ..measurement(PolicySpec::Hold(wishes)) }
            }
            Self::Reserve => measurement(PolicySpec::Hold(Wishes::BYSTANDER)),
            Self::Hold(setting) => measurement(PolicySpec::Hold(Wishes::of(*setting))),
            Self::Sweep { visits, timing } => {
                measurement(PolicySpec::Sweep { visits: visits.clone(), timing: *timing })
            }
        }
    }
}

fn governed(own: &Options, flags: &Job, defaults: &Defaults) -> Terms {
    let options = own.or(&defaults.options);
    let knobs = options.knobs.iter().flatten().copied();
    let knobs = Vec::from_iter(knobs.filter(|knob| *knob != Knob::Gpu && !options.only_measures));
    let serving = serving(own, &options, &knobs);
    Terms {
        aims: Aims {
            goal: options.goal(),
            targets: serving.targets,
            deadline: options.deadline,
            fps: options.fps,
        },
        policy: training(&options, &knobs, defaults),
        serving: Some(serving),
        flags: flags.clone(),
        min_clock_hz: options.min_clock_hz,
        limits: options.limits,
        power_limit_w: options.power_limit_w,
        knobs,
        is_cap: false,
        has_named_clock: options.fixed_hz.is_some() && !options.is_clock_measured,
    }
}

fn training(options: &Options, knobs: &[Knob], defaults: &Defaults) -> PolicySpec {
    if options.only_measures {
        return PolicySpec::Watch;
    }
    if let Some(schedule) = &options.schedule {
        return PolicySpec::Schedule { schedule: schedule.clone(), knobs: knobs.to_vec() };
    }
    let goal = options.goal();
    let source = match options.fixed_hz {
        _ if goal.objective == Objective::Speed => ClockSource::Top,
        Some(clock) => ClockSource::Fixed(clock),
        None => match &options.model {
            Some(model) => ClockSource::Model(model.clone()),
            None => ClockSource::BuiltIn(defaults.built_in_model.clone()),
        },
    };
    let steady =
        ClockSpec { source, goal, bound: options.max_slowdown, deadline: options.deadline };
    if options.refines() {
        PolicySpec::Refine { start: steady, knobs: knobs.to_vec() }
    } else {
        PolicySpec::Steady(steady)
    }
}

fn serving(own: &Options, options: &Options, knobs: &[Knob]) -> ServingSpec {
    let is_declared = own.targets().is_any_set();
    let mut targets = options.targets();
    // A job's own fixed clock outranks a default target.
    if own.fixed_hz.is_some() && !is_declared {
        targets = Targets { percentile: targets.percentile, ..Targets::default() };
    }
    let aim = match options.fixed_hz {
        _ if options.only_measures => ServingAim::Count,
        _ if targets.is_any_set() => ServingAim::Save,
        Some(_) => ServingAim::Count,
        None if options.refines() => ServingAim::Save,
        None => ServingAim::Stock,
    };
    let (max_slowdown, knobs) = (options.max_slowdown, knobs.to_vec());
    ServingSpec { aim, targets, max_slowdown, knobs, is_declared }
}
