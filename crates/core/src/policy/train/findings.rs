//! What a search has found, as a choice to announce and as windows to learn from.

use super::tuning::TUNING;
use crate::fit::{Contrast, Observations};
use crate::measure::Measurement;
use crate::outcome::{Choice, KneePoint, Reason};
use crate::search::{ClockSpec, Tuner, View};
use crate::types::{Arm, Joules, Objective, Setting};

/// The search's choice. There is none until two settings have been set against each other.
pub fn choice(
    tuner: &Tuner,
    spec: &ClockSpec,
    observations: &Observations,
    view: &View,
) -> Option<Choice> {
    let goal = spec.goal;
    let is_overridden = goal.max_slowdown.is_some() && tuner.incumbent == tuner.axes.top;
    if let Some(backoff) = tuner.backoff.filter(|_| is_overridden) {
        return Some(Choice::new(
            tuner.incumbent,
            Reason::Overridden(backoff.cause),
            view.capabilities,
        ));
    }
    let measured = observations.arms();
    // A clock at which frames fell behind is not measured, and has been tried all the same.
    let fit = observations.fit().filter(|_| measured.len() > 1 || tuner.was_cut_short)?;
    let setting = tuner.chosen();
    let incumbent = Arm::Whole(setting);
    let against = |other: Arm| {
        let is_measured =
            other != incumbent && measured.contains(&other) && measured.contains(&incumbent);
        let forecast = |arm| fit.forecast(arm, &observations.usual).with_base(view.base_w);
        let contrast = is_measured.then(|| fit.contrast(&forecast(incumbent), &forecast(other)));
        contrast.filter(|it| it.energy().std_dev <= TUNING.most_told_std_dev).map(Contrast::gain)
    };
    let reason = Reason::Searched {
        goal,
        has_deadline: spec.deadline.is_some(),
        settings: measured.len(),
        knobs: tuner.axes.knobs(),
        limited_by: tuner.backoff.map(|backoff| backoff.cause),
    };
    Some(Choice {
        against_top: against(Arm::Whole(tuner.axes.top)),
        against_stock: against(Arm::STOCK),
        ..Choice::new(setting, reason, view.capabilities)
    })
}

/// Looks for a knee point among the settings that were measured well, if the job has put no price
/// on its time.
pub fn knee_point(
    tuner: &Tuner,
    spec: &ClockSpec,
    observations: &Observations,
) -> Option<KneePoint> {
    let fit = observations.fit()?;
    if spec.is_bounded() || spec.goal.objective != Objective::Energy || tuner.backoff.is_some() {
        return None;
    }
    let base_w = spec.goal.base_power_w.unwrap_or_default();
    let cost =
        |setting| fit.forecast(Arm::Whole(setting), &observations.usual).cost.with_base(base_w);
    let is_sure = |arm: &Arm| {
        let contrast = fit.compare(*arm, Arm::Whole(tuner.incumbent), &observations.usual);
        contrast.energy().std_dev <= TUNING.most_told_std_dev
    };
    let others = observations.arms().into_iter().filter(is_sure).map(Arm::setting);
    KneePoint::among(others.map(|it| (it, cost(it))), cost(tuner.incumbent), cost(tuner.axes.top))
}

/// Gives [`crate::outcome::SearchResult::windows`].
pub fn windows(observations: &Observations, view: &View) -> Vec<(Setting, Measurement)> {
    let Some(fit) = observations.guided_fit() else { return Vec::new() };
    let work = view.work;
    let window = |arm: Arm| {
        let passes = observations.passes_at(arm).max(1.0);
        let usual = fit.forecast(arm, &observations.usual).cost;
        let share = passes / observations.usual.count();
        let measurement = Measurement {
            time_s: share * usual.time_s,
            energy_j: Some(Joules(share * usual.energy_j.0)),
            steps: if work.steps == work.passes { passes as u64 } else { 0 },
            tokens: (work.passes_without_tokens == 0)
                .then(|| (passes * observations.unit(work)).round() as u64),
            work: Some(passes * observations.unit(work)),
            ..Measurement::default()
        };
        (arm.setting(), measurement)
    };
    fit.arms().map(window).collect()
}
