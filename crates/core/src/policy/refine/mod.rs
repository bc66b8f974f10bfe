//! Starts at the model's clock, checks it on the running job, and settles on a better one.

mod cache;
mod drift;
mod probing;
mod process;
mod search;
mod tuning;

use self::cache::Case;
pub use self::cache::{ResultCache, SearchResult, Settled};
pub use self::drift::Drift;
use self::drift::DriftDetector;
use self::probing::{Probing, SearchOutcome};
pub use self::search::CostPerWork;
use self::search::Search;
use self::tuning::TUNING;
use super::steady::Steady;
use super::{Event, Policy, SteadySpec, View};
use crate::arbiter::Wishes;
use crate::goal::Goal;
use crate::job::Job;
use crate::measure::Disturbance;
use crate::notice::{Choice, Motive, Note, Notice, Reason, Warning};
use crate::prelude::*;
use crate::setting::{Knob, Setting};
use crate::units::Hertz;

pub(super) struct Refine {
    /// Holds the setting between searches.
    steady: Steady,
    goal: Goal,
    knobs: Vec<Knob>,
    stage: RefineStage,
    /// What the stage is about.
    case: Option<Case>,
    /// Blocks of drift that start a search. It doubles each time, so a restless job is left be.
    patience: u32,
}

enum RefineStage {
    WarmingUp { steps: u32 },
    Probing(Box<Probing>),
    Settled(Box<DriftDetector>),
}

impl Refine {
    pub fn new(start: SteadySpec, knobs: Vec<Knob>) -> Self {
        Self {
            goal: start.goal,
            knobs,
            steady: Steady::provisional(start),
            stage: RefineStage::WarmingUp { steps: 0 },
            case: None,
            patience: TUNING.drift_blocks,
        }
    }

    fn axes(&self, view: &View) -> Vec<(Knob, Vec<Hertz>)> {
        let others = view
            .capabilities
            .others
            .iter()
            .filter(|(knob, clocks)| self.knobs.contains(knob) && !clocks.is_empty());
        let others = others.map(|(knob, clocks)| (*knob, clocks.clone()));
        [(Knob::Gpu, view.capabilities.clocks())].into_iter().chain(others).collect()
    }

    fn case(&self, view: &View) -> Case {
        // A bound holds for this very command: another's data loader can be slower or faster.
        let needs_command = !view.job.has_size() || self.goal.max_slowdown.is_some();
        Case {
            platform: view.capabilities.platform.clone(),
            floor_hz: view.capabilities.floor,
            cap_hz: view.capabilities.cap,
            goal: self.goal,
            knobs: self.axes(view).into_iter().map(|(knob, _)| knob).collect(),
            features: view.job.features,
            model: view.job.labels.model.clone(),
            command: if needs_command { view.job.command.clone() } else { None },
        }
    }

    fn described(&mut self, view: &View, notices: &mut Vec<Notice>) {
        let case = self.case(view);
        let is_warming_up = matches!(self.stage, RefineStage::WarmingUp { .. });
        if !is_warming_up && self.case.as_ref().is_some_and(|old| old.is_same(&case)) {
            return;
        }
        if let Some(settled) = view.cache.recall(&case) {
            let setting = view.capabilities.allow_setting(settled.setting);
            self.steady.take(Choice::new(setting, Reason::Recalled, view.capabilities), notices);
            self.stage =
                RefineStage::Settled(Box::new(DriftDetector::new(Some(settled.unit), false)));
        } else {
            self.steady.choose(view, notices);
            if !is_warming_up {
                self.stage = RefineStage::WarmingUp { steps: 0 };
            }
        }
        if self.case.replace(case).is_none() {
            notices.extend(view.capabilities.lacking(&self.knobs).map(Notice::Warning));
        }
    }

    fn step(&mut self, view: &View, notices: &mut Vec<Notice>) {
        match &mut self.stage {
            RefineStage::WarmingUp { steps } => {
                *steps += 1;
                if *steps >= TUNING.warm_up_steps {
                    notices.push(Notice::Note(Note::SearchBegins));
                    self.search(self.steady.predicted(view), view);
                }
            }
            RefineStage::Probing(probing) => {
                if let Some(outcome) = probing.step(view, notices) {
                    self.settle(outcome, view, notices);
                }
            }
            RefineStage::Settled(drift) => {
                if let Some(change) = drift.step(view, self.goal, self.patience) {
                    notices.push(Notice::Note(Note::SearchRestarts(change)));
                    self.patience = self.patience.saturating_mul(2);
                    self.search(
                        self.steady.setting().gpu_hz.unwrap_or(view.capabilities.cap),
                        view,
                    );
                }
            }
        }
    }

    fn search(&mut self, centre_hz: Hertz, view: &View) {
        let search = Search::new(self.axes(view), centre_hz, self.goal);
        self.stage = RefineStage::Probing(Box::new(Probing::begin(search, view)));
    }

    fn settle(&mut self, outcome: SearchOutcome, view: &View, notices: &mut Vec<Notice>) {
        let was_hot = outcome.marks.contains(&Disturbance::Heat);
        self.stage = RefineStage::Settled(Box::new(DriftDetector::new(
            outcome.best.map(|(_, unit)| unit),
            was_hot,
        )));
        let Some((setting, unit)) = outcome.best else {
            return notices.push(Notice::Warning(Warning::Unchecked(outcome.marks)));
        };
        let reason = Reason::Searched {
            goal: self.goal,
            settings: outcome.settings_measured,
            knobs: self.axes(view).len(),
        };
        let choice = Choice::new(setting, reason, view.capabilities);
        self.steady.take(Choice { against_top: outcome.against_top, ..choice }, notices);

        // A job that can't be told from others would pass its clock on to them.
        let is_known = view.job.has_size() || view.job.command.is_some();
        if is_known
            && outcome.is_complete
            && outcome.marks.is_empty()
            && let Some(case) = self.case.clone()
        {
            notices.push(Notice::Learnt(Box::new(SearchResult {
                job: Job { features: case.features, ..view.job.clone() },
                settled: Settled { case, setting, unit },
                windows: outcome.windows,
            })));
        }
    }

    fn running_probe(&self) -> Option<Setting> {
        match &self.stage {
            RefineStage::Probing(probing) if probing.is_running() => Some(probing.setting),
            _ => None,
        }
    }
}

impl Policy for Refine {
    fn on(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        // Without a power sensor there is nothing to refine by.
        if view.rails().is_empty() {
            return self.steady.on(event, view, notices);
        }
        match (event, &mut self.stage) {
            (Event::Described, _) => self.described(view, notices),
            (_, RefineStage::Probing(probing)) if !view.alone => probing.suspend(),
            (Event::Step, _) if view.alone => self.step(view, notices),
            (Event::Pause, RefineStage::Probing(probing)) => probing.pause(view),
            (Event::Pause | Event::Step, RefineStage::Settled(drift)) => drift.pause(view),
            _ => {}
        }
        if let RefineStage::Probing(probing) = &mut self.stage
            && probing.is_hopeless()
        {
            let outcome = probing.conclude(view);
            self.settle(SearchOutcome { is_complete: false, ..outcome }, view, notices);
        }
    }

    fn wishes(&self) -> Wishes {
        Wishes::of(self.running_probe().unwrap_or(self.steady.setting()))
    }

    fn motive(&self) -> Motive {
        if self.is_measuring() { Motive::Probe } else { Motive::Choice }
    }

    fn is_measuring(&self) -> bool {
        self.running_probe().is_some()
    }
}
