//! Runs a job at the clock that the model predicts, or at a fixed one.

use super::{Choice, Event, Notice, Options, Policy, View};
use crate::model::Model;
use crate::units::Setting;

pub(super) struct Steady {
    options: Options,
    choice: Option<Choice>,
    warnings: Vec<String>,
}

impl Steady {
    pub fn new(options: Options) -> Self {
        Self { options, choice: None, warnings: Vec::new() }
    }

    fn choose(&self, view: &View) -> (Choice, Vec<String>) {
        let (reach, features) = (view.reach, &view.job.features);
        let (wanted, reason, mut warnings) = match self.options.fixed_hz {
            Some(clock) => (clock, "fixed".to_owned(), Vec::new()),
            None => {
                let model = self.options.model.clone().unwrap_or_else(Model::shipped);
                let prediction = model.predict(features);
                let (board, mode) = (&reach.platform.board, &reach.platform.power_mode);
                let doubts = model.unfamiliar(features, board.as_deref(), mode.as_deref());
                (prediction.gpu_hz, prediction.reason(), doubts)
            }
        };
        warnings.extend(reach.objection(wanted));
        let setting = Setting::gpu(Some(reach.allow(wanted)));
        (Choice { setting, reason, top_hz: reach.cap }, warnings)
    }
}

impl Policy for Steady {
    fn on(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        if event != Event::Described {
            return;
        }
        let (choice, warnings) = self.choose(view);
        if self.choice.as_ref() != Some(&choice) {
            notices.push(Notice::Chose(choice.clone()));
        }
        let unsaid = warnings.iter().filter(|warning| !self.warnings.contains(warning));
        notices.extend(unsaid.cloned().map(Notice::Warning));
        (self.choice, self.warnings) = (Some(choice), warnings);
    }

    fn wants(&self) -> Setting {
        self.choice.as_ref().map(|choice| choice.setting).unwrap_or_default()
    }
}
