//! The clock that a job starts at: the one that the model predicts, a fixed one, or the stock
//! governor's where nothing speaks for a clock.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::View;
use crate::model::Model;
use crate::outcome::{Choice, Notice, Reason, Warning};
use crate::types::{Features, Goal, Hertz, Percent, Platform, Setting};

#[derive(Clone, PartialEq)]
pub(crate) struct ClockSpec {
    pub source: ClockSource,
    pub goal: Goal,
    /// A slowdown bound that the model was not trained for, and so can't be trusted with.
    pub bound: Option<Percent>,
    pub deadline: Option<Duration>,
}

impl ClockSpec {
    /// Whether the job's time has a limit.
    pub fn is_bounded(&self) -> bool {
        self.goal.max_slowdown.is_some() || self.deadline.is_some()
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum ClockSource {
    Top,
    Fixed(Hertz),
    Model(Arc<Model>),
    /// Nobody asked for it, so it sets a clock only where it was measured.
    BuiltIn(Arc<Model>),
}

pub(crate) struct FirstChoice {
    pub spec: ClockSpec,
    /// No search follows.
    is_final: bool,
    choice: Option<Choice>,
    warnings: Vec<Warning>,
}

impl FirstChoice {
    pub fn new(spec: ClockSpec) -> Self {
        Self { spec, is_final: true, choice: None, warnings: Vec::new() }
    }

    /// Makes a choice that a search will go on to check.
    pub fn provisional(spec: ClockSpec) -> Self {
        Self { is_final: false, ..Self::new(spec) }
    }

    pub fn setting(&self) -> Setting {
        self.choice.as_ref().map(|choice| choice.setting).unwrap_or_default()
    }

    /// The usable clock that is expected to be best, whatever it costs in time.
    pub fn predicted(&self, view: &View) -> Hertz {
        view.capabilities.allow(self.propose(view).0)
    }

    /// Makes its own choice, and says whatever is new.
    pub fn choose(&mut self, view: &View, notices: &mut Vec<Notice>) {
        let capabilities = view.capabilities;
        if self.spec.deadline.is_some() {
            let top = Setting::gpu(Some(capabilities.cap));
            return self.take(Choice::new(top, Reason::SafeForDeadline, capabilities), notices);
        }
        if let Some(reason) = self.lack_of_evidence(view) {
            return self.take(Choice::new(Setting::STOCK, reason, capabilities), notices);
        }
        let (wanted, mut reason) = self.propose(view);
        let mut clock = capabilities.allow(wanted);
        // Until the job has been timed, only a clock that no job could break the bound at will do.
        if let Some(bound) = self.spec.bound {
            let is_safe =
                |clock: &Hertz| capabilities.cap.mhz() / clock.mhz() - 1.0 <= bound.pct() / 100.0;
            if !is_safe(&clock) {
                clock = capabilities.clocks().into_iter().find(is_safe).unwrap_or(capabilities.cap);
                reason = Reason::SafeForBound(bound);
            }
        }
        let said = mem::take(&mut self.warnings);
        self.take(Choice::new(Setting::gpu(Some(clock)), reason, capabilities), notices);
        self.warnings = self.model_warnings(view);
        self.warnings.extend(capabilities.adjustment(wanted).map(Warning::ClockAdjusted));
        let unsaid = self.warnings.iter().filter(|warning| !said.contains(warning));
        notices.extend(unsaid.cloned().map(Notice::Warning));
    }

    /// Takes a choice that was made elsewhere, and says so if it is new.
    pub fn take(&mut self, choice: Choice, notices: &mut Vec<Notice>) {
        if self.choice.as_ref() != Some(&choice) {
            notices.push(Notice::Chose(choice.clone()));
        }
        self.choice = Some(choice);
        self.warnings.clear();
    }

    pub fn choice(&self) -> Option<&Choice> {
        self.choice.as_ref()
    }

    fn lack_of_evidence(&self, view: &View) -> Option<Reason> {
        let (ClockSource::BuiltIn(model), None) = (&self.spec.source, self.spec.bound) else {
            return None;
        };
        if !view.has_reported && view.job.features == Features::default() {
            Some(Reason::UnknownJob)
        } else {
            (!model.was_measured_on(&view.capabilities.platform)).then_some(Reason::ForeignTree)
        }
    }

    fn propose(&self, view: &View) -> (Hertz, Reason) {
        let cap = view.capabilities.cap;
        let model = match &self.spec.source {
            ClockSource::Top => return (cap, Reason::LeastTime),
            ClockSource::Fixed(clock) => return (*clock, Reason::Fixed),
            ClockSource::Model(model) | ClockSource::BuiltIn(model) => model,
        };
        let prediction = model.predict(&view.job.features);
        match model.scaled_to(view.capabilities, prediction.gpu_hz) {
            Some(clock) => (clock, Reason::ScaledTree(clock.mhz() / cap.mhz())),
            None => (prediction.gpu_hz, Reason::Tree(prediction)),
        }
    }

    /// Why the model may not suit this job.
    fn model_warnings(&self, view: &View) -> Vec<Warning> {
        let (ClockSource::Model(model) | ClockSource::BuiltIn(model)) = &self.spec.source else {
            return Vec::new();
        };
        let Platform { board, power_mode, .. } = &view.capabilities.platform;
        let unfamiliar =
            model.unfamiliar(&view.job.features, board.as_deref(), power_mode.as_deref());
        let mut model_warnings = Vec::from_iter(unfamiliar.into_iter().map(Warning::Unfamiliar));
        if self.is_final && model.goal.objective != self.spec.goal.objective {
            model_warnings.push(Warning::OtherGoal(model.goal));
        }
        model_warnings
    }
}
