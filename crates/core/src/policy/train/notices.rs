//! What a search tells its lease's holder, and when.

use super::tuning::TUNING;
use super::{Refine, findings};
use crate::fit::Arm;
use crate::measure::Disturbance;
use crate::outcome::{Notice, Reason, SearchResult, Settled, Warning};
use crate::search::{Prober, Trial, View};
use crate::types::Setting;

impl Refine {
    pub(super) fn count_spoiled(&mut self, trial: &Trial, notices: &mut Vec<Notice>) {
        let is_lost = trial.is_spoiled() && trial.refusal().is_none();
        self.spoiled_trials = if is_lost { self.spoiled_trials + 1 } else { 0 };
        if self.spoiled_trials >= TUNING.most_spoiled_trials {
            self.warn(trial.read.marks.iter().copied(), notices);
        }
    }

    pub(super) fn warn(
        &mut self,
        marks: impl Iterator<Item = Disturbance>,
        notices: &mut Vec<Notice>,
    ) {
        if !std::mem::replace(&mut self.has_warned, true) {
            notices.push(Notice::Warning(Warning::Unchecked(marks.collect())));
        }
    }

    /// Tells of the best setting and has it remembered, if that is news.
    pub(super) fn announce(&mut self, view: &View, notices: &mut Vec<Notice>) {
        let Some(search) = &self.search else { return };
        let is_told = self.chooser.choice().is_some_and(|told| {
            told.setting == search.chosen()
                && matches!(told.reason, Reason::Searched { .. } | Reason::Overridden(_))
        });
        let is_early = |at| self.spec.deadline.is_some() && view.now < at + TUNING.least_quiet;
        if !is_told
            && !self.announced_at.is_some_and(is_early)
            && let Some(choice) =
                findings::choice(search, &self.spec, &self.prober.observations, view)
        {
            self.announced_at = Some(view.now);
            self.chooser.take(choice, notices);
            notices.extend(self.result(view));
        }
    }

    /// What the board refused today says nothing of another day.
    fn result(&self, view: &View) -> Option<Notice> {
        let observations = &self.prober.observations;
        let search = self
            .search
            .as_ref()
            .filter(|it| it.backoff.is_none() && observations.arms().len() > 1)?;
        let curve = findings::curve(search.incumbent, observations);
        // The next run has another deadline, or none.
        let cheapest = curve.iter().min_by(|a, b| a.energy.total_cmp(&b.energy));
        let setting = cheapest
            .filter(|_| self.spec.deadline.is_some())
            .map_or(search.incumbent, |it| it.setting);
        Some(Notice::Learnt(Box::new(SearchResult {
            settled: Settled::new(self.case(view), view.job, setting, curve)?,
            job: view.job.clone(),
            windows: findings::windows(observations, view),
        })))
    }

    pub(super) fn end(&mut self, view: &View, notices: &mut Vec<Notice>) {
        let Some(search) = &mut self.search else { return };
        if self.surprised_s == 0.0 {
            search.refit(&mut self.prober, view);
            search.drop_recalled_curve_if_wrong(&mut self.prober, view);
        }
        // A deadline's last moments are at the top clock, which says nothing of the run.
        if let Some(busiest) = self.prober.busiest().filter(|_| self.spec.deadline.is_some()) {
            search.incumbent = busiest.setting();
        }
        notices.extend(self.result(view));
    }
}

pub(super) fn probed(trial: &Trial, usual: Setting, prober: &Prober) -> Notice {
    let observations = &prober.observations;
    let fit = observations.fit().filter(|_| !trial.is_spoiled());
    Notice::Probed {
        setting: trial.arm.setting(),
        usual,
        gain: fit.map(|fit| fit.compare(trial.arm, Arm::Whole(usual), &observations.usual).gain()),
        marks: trial.read.marks.clone(),
    }
}
