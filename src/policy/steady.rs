//! Runs a job at the clock that the model predicts, or at a fixed one.

use super::{Choice, Event, Notice, Options, Policy, View};
use crate::goal::Objective;
use crate::model::{Model, Prediction};
use crate::units::{Hertz, Setting};

pub(super) struct Steady {
    options: Options,
    choice: Option<Choice>,
    warnings: Vec<String>,
}

impl Steady {
    pub fn new(options: Options) -> Self {
        Self { options, choice: None, warnings: Vec::new() }
    }

    /// The usable clock that is expected to be best, whatever it costs in time.
    pub fn predicted(&self, view: &View) -> Hertz {
        view.capabilities.allow(self.wish(view).0)
    }

    /// Takes `choice`, or else its own, and says whatever is new.
    pub fn decide(&mut self, choice: Option<Choice>, view: &View, notices: &mut Vec<Notice>) {
        let (choice, warnings) =
            choice.map_or_else(|| self.choose(view), |choice| (choice, Vec::new()));
        if self.choice.as_ref() != Some(&choice) {
            notices.push(Notice::Chose(choice.clone()));
        }
        let unsaid = warnings.iter().filter(|warning| !self.warnings.contains(warning));
        notices.extend(unsaid.cloned().map(Notice::Warning));
        (self.choice, self.warnings) = (Some(choice), warnings);
    }

    /// A clock, the reason for it, and any doubts.
    fn wish(&self, view: &View) -> (Hertz, String, Vec<String>) {
        let (capabilities, features) = (view.capabilities, &view.job.features);
        if self.options.goal().objective == Objective::Speed {
            return (capabilities.cap, "least time".to_owned(), Vec::new());
        }
        if let Some(clock) = self.options.fixed_hz {
            return (clock, "fixed".to_owned(), Vec::new());
        }
        let model = self.options.model.clone().unwrap_or_else(Model::shipped);
        let prediction = model.predict(features);
        let (board, mode) = (&capabilities.platform.board, &capabilities.platform.power_mode);
        let mut doubts = model.unfamiliar(features, board.as_deref(), mode.as_deref());
        if !self.options.refines() && model.goal.objective != self.options.goal().objective {
            doubts.push(format!(
                "the model aims for {}; train one with the same --objective",
                model.goal
            ));
        }
        if let Some(clock) = capabilities.scaled(&model, prediction.gpu_hz) {
            let share = clock.mhz() / capabilities.cap.mhz();
            let reason = format!("{:.0}% of the top clock, as on the model's board", share * 100.0);
            return (clock, reason, doubts);
        }
        (prediction.gpu_hz, tree_reason(&prediction), doubts)
    }

    fn choose(&self, view: &View) -> (Choice, Vec<String>) {
        let capabilities = view.capabilities;
        let (wanted, mut reason, mut warnings) = self.wish(view);
        warnings.extend(capabilities.objection(wanted));
        let mut clock = capabilities.allow(wanted);
        // Until the job has been timed, only a clock that no job could break the bound at will do.
        if let Some(bound) = self.options.max_slowdown {
            let is_safe =
                |clock: &Hertz| capabilities.cap.mhz() / clock.mhz() - 1.0 <= bound.pct() / 100.0;
            if !is_safe(&clock) {
                clock = capabilities.clocks().into_iter().find(is_safe).unwrap_or(capabilities.cap);
                reason = format!("the lowest clock that keeps any job within {bound}");
            }
        }
        (Choice::new(Setting::gpu(Some(clock)), reason, capabilities), warnings)
    }
}

fn tree_reason(prediction: &Prediction) -> String {
    let prefix = if prediction.path.is_empty() { "" } else { "the tree's rule: " };
    format!("{prefix}{}", prediction.reason())
}

impl Policy for Steady {
    fn on(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        if event == Event::Described {
            self.decide(None, view, notices);
        }
    }

    fn wants(&self) -> Setting {
        self.choice.as_ref().map(|choice| choice.setting).unwrap_or_default()
    }
}
