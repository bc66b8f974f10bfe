//! What the search on a job's passes tells its lease's holder, and when.

use std::collections::BTreeSet;
use std::mem;

use super::tuning::TUNING;
use super::{Refine, findings};
use crate::account::Ledger;
use crate::fit::Observations;
use crate::measure::Disturbance;
use crate::outcome::{Choice, Note, Notice, Reason, SearchResult, Warning};
use crate::search::{Lesson, Trial, View};
use crate::types::{Arm, Class, Setting};

impl Refine {
    /// Tells what is news after an interval, which may have ended a trial.
    pub(super) fn tell(
        &mut self,
        lesson: Option<Lesson>,
        view: &View,
        ledger: &mut Ledger,
        notices: &mut Vec<Notice>,
    ) {
        let Some(chief) = self.chief() else { return };
        let (is_probing, is_settled) = (chief.is_probing(), chief.is_settled);
        if chief.is_starved() {
            let choice = Choice::new(chief.setting(), Reason::Unchecked, view.capabilities);
            self.warn(BTreeSet::new(), notices);
            self.chooser.take(choice, notices);
        }
        let Some(Lesson { trial, probed_against, has_changed }) = lesson else { return };
        let observations = &ledger.books(self.class).observations;
        notices.extend(has_changed.then_some(Notice::Note(Note::SearchRestarts)));
        notices.extend(probed_against.map(|usual| probed(&trial, usual, observations)));
        if is_probing && !mem::replace(&mut self.has_probed, true) {
            notices.push(Notice::Note(Note::SearchBegins));
        }
        if is_settled {
            self.announce(view, ledger, notices);
        }
        let is_lost = trial.is_spoiled() && trial.refusal().is_none();
        self.spoiled_trials = if is_lost { self.spoiled_trials + 1 } else { 0 };
        if self.spoiled_trials >= TUNING.most_spoiled_trials {
            self.warn(trial.marks, notices);
        }
    }

    fn warn(&mut self, marks: BTreeSet<Disturbance>, notices: &mut Vec<Notice>) {
        if !mem::replace(&mut self.has_warned, true) {
            notices.push(Notice::Warning(Warning::Unchecked(marks)));
        }
    }

    /// Tells of the best setting and has it remembered, if that is news.
    pub(super) fn announce(&mut self, view: &View, ledger: &Ledger, notices: &mut Vec<Notice>) {
        let Some((chief, books)) = self.chief().zip(ledger.get(self.class)) else { return };
        let is_told = self.chooser.choice().is_some_and(|told| {
            told.setting == chief.chosen()
                && matches!(told.reason, Reason::Searched { .. } | Reason::Overridden(_))
        });
        let is_early = |at| self.spec.deadline.is_some() && view.now < at + TUNING.least_quiet;
        if !is_told
            && !self.announced_at.is_some_and(is_early)
            && let Some(choice) = findings::choice(chief, &self.spec, &books.observations, view)
        {
            self.announced_at = Some(view.now);
            self.chooser.take(choice, notices);
            notices.extend(self.result(view, ledger));
        }
    }

    pub(super) fn result(&self, view: &View, ledger: &Ledger) -> Option<Notice> {
        let books = ledger.get(self.class)?;
        Some(Notice::Learnt(Box::new(SearchResult {
            settled: self.chief()?.settled(self.case(view), books, view)?,
            job: view.job.clone(),
            // The tree learns only from fine-tuning.
            windows: match self.class {
                Class::PASS => findings::windows(&books.observations, view),
                _ => Vec::new(),
            },
        })))
    }
}

fn probed(trial: &Trial, usual: Setting, observations: &Observations) -> Notice {
    let fit = observations.fit().filter(|_| !trial.is_spoiled());
    Notice::Probed {
        setting: trial.arm.setting(),
        usual,
        gain: fit.map(|fit| fit.compare(trial.arm, Arm::Whole(usual), &observations.usual).gain()),
        marks: trial.marks.clone(),
    }
}
