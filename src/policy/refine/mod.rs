//! Starts at the model's clock, checks it on the running job, and settles on a better one.

mod cache;
mod drift;
mod probing;
mod process;
mod search;
#[cfg(test)]
mod tests;

use self::cache::{Case, Settled};
pub use self::cache::{ResultCache, SearchResult};
use self::drift::DriftDetector;
use self::probing::{Probing, SearchOutcome};
use self::search::Search;
use super::steady::Steady;
use super::{Choice, Disturbance, Event, Notice, Options, Policy, View};
use crate::goal::Goal;
use crate::text::counted;
use crate::units::{Hertz, Knob, Setting};

/// Caches fill, and a job's hook learns its typical length, within these.
const WARM_UP_STEPS: u32 = 5;

pub(super) struct Refine {
    steady: Steady,
    goal: Goal,
    knobs: Vec<Knob>,
    stage: RefineStage,
    /// What the stage is about.
    case: Option<Case>,
    /// The setting between searches.
    resting: Setting,
    alone: bool,
    /// Blocks of drift that start a search. It doubles each time, so a restless job is left be.
    patience: u32,
    result: Option<SearchResult>,
}

enum RefineStage {
    WarmingUp { steps: u32 },
    Probing(Box<Probing>),
    Settled(Box<DriftDetector>),
}

impl Refine {
    pub fn new(options: Options) -> Self {
        Self {
            goal: options.goal(),
            knobs: options.other_knobs(),
            steady: Steady::new(options),
            stage: RefineStage::WarmingUp { steps: 0 },
            case: None,
            resting: Setting::default(),
            alone: true,
            patience: 2,
            result: None,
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
        let features = view.job.features;
        Case {
            platform: view.capabilities.platform.clone(),
            floor_hz: view.capabilities.floor,
            cap_hz: view.capabilities.cap,
            goal: self.goal,
            knobs: self.axes(view).into_iter().map(|(knob, _)| knob).collect(),
            features,
            model: view.job.labels.model.clone(),
            // A bound holds for this very command: another's data loader can be slower or faster.
            command: view
                .job
                .command
                .clone()
                .filter(|_| !has_size(view) || self.goal.max_slowdown.is_some()),
        }
    }

    fn described(&mut self, view: &View, notices: &mut Vec<Notice>) {
        let case = self.case(view);
        let is_warming_up = matches!(self.stage, RefineStage::WarmingUp { .. });
        if !is_warming_up && self.case.as_ref().is_some_and(|old| old.is_same(&case)) {
            return;
        }
        let recalled = view.cache.recall(&case);
        let choice = recalled.map(|settled| {
            let setting = view.capabilities.allow_setting(settled.setting);
            Choice::new(setting, "where this job settled before".to_owned(), view.capabilities)
        });
        self.steady.decide(choice, view, notices);
        self.resting = self.steady.wants();
        self.stage = match recalled {
            Some(settled) => {
                RefineStage::Settled(Box::new(DriftDetector::new(Some(settled.unit), false)))
            }
            None if is_warming_up => {
                std::mem::replace(&mut self.stage, RefineStage::WarmingUp { steps: 0 })
            }
            None => RefineStage::WarmingUp { steps: 0 },
        };
        if self.case.replace(case).is_none() {
            notices.extend(view.capabilities.lacking(&self.knobs).map(Notice::Warning));
        }
    }

    fn step(&mut self, view: &View, notices: &mut Vec<Notice>) {
        match &mut self.stage {
            RefineStage::WarmingUp { steps } => {
                *steps += 1;
                if *steps >= WARM_UP_STEPS {
                    let note = "checking that on the job; the clocks that it tries may be slower";
                    notices.push(Notice::Note(note.to_owned()));
                    self.search(self.steady.predicted(view), view);
                }
            }
            RefineStage::Probing(probing) => {
                if let Some(outcome) = probing.step(view) {
                    self.settle(outcome, view, notices);
                }
            }
            RefineStage::Settled(drift) => {
                if let Some(change) = drift.step(view, self.goal, self.patience) {
                    notices.push(Notice::Note(format!("{change}; searching again")));
                    self.patience = self.patience.saturating_mul(2);
                    self.search(self.resting.gpu_hz.unwrap_or(view.capabilities.cap), view);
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
            let cause =
                Some(Disturbance::explain(&outcome.marks)).filter(|cause| !cause.is_empty());
            let cause = cause.unwrap_or("the job pauses too often".to_owned());
            return notices
                .push(Notice::Warning(format!("the clock stays unchecked, because {cause}")));
        };
        self.resting = setting;
        let noun = if self.axes(view).len() == 1 { "clock" } else { "setting" };
        let reason = format!(
            "{}, from {} measured on the job",
            self.goal,
            counted(outcome.settings_measured, noun)
        );
        let choice = Choice {
            against_top: outcome.against_top,
            settings_measured: Some(outcome.settings_measured),
            ..Choice::new(setting, reason, view.capabilities)
        };
        self.steady.decide(Some(choice), view, notices);

        // A job that can't be told from others would pass its clock on to them.
        let is_known = has_size(view) || view.job.command.is_some();
        if let Some(case) = self
            .case
            .clone()
            .filter(|_| is_known && outcome.is_complete && outcome.marks.is_empty())
        {
            // Runs that differ only in their arguments are one workload, or folds would leak.
            let command = view.job.command.as_deref();
            let script =
                command.map(|name| name.rsplit_once('-').map_or(name, |(script, _)| script));
            let name = if has_size(view) { case.model.as_deref().or(script) } else { command };
            let name = name.unwrap_or("job");
            let job = super::Job { features: case.features, ..view.job.clone() };
            let rows = outcome
                .windows
                .iter()
                .filter_map(|(at, measurement)| measurement.row(name, &job, &case.platform, *at));
            self.result = Some(SearchResult {
                rows: rows.collect(),
                settled: Settled { case, setting, unit },
            });
        }
    }
}

fn has_size(view: &View) -> bool {
    let features = view.job.features;
    features.params.or(features.hidden_size).is_some()
}

impl Policy for Refine {
    fn on(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        self.alone = view.alone;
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

    fn wants(&self) -> Setting {
        match &self.stage {
            RefineStage::Probing(probing) if probing.is_running() => probing.setting,
            // The other job has not agreed to a slow CPU or memory.
            _ if !self.alone => Setting::gpu(self.resting.gpu_hz),
            _ => self.resting,
        }
    }

    fn is_measuring(&self) -> bool {
        matches!(&self.stage, RefineStage::Probing(probing) if probing.is_running())
    }

    fn take_result(&mut self) -> Option<SearchResult> {
        self.result.take()
    }
}
