//! What a search has found, as a choice to announce and as a curve to remember.

use super::Search;
use super::tuning::TUNING;
use crate::fit::{Arm, Contrast, Normal, Observations};
use crate::measure::Measurement;
use crate::outcome::{Choice, KneePoint, Reason, Remembered};
use crate::search::{ClockSpec, View};
use crate::types::{Joules, Objective, Setting};

/// The search's choice. There is none until two settings have been set against each other.
pub fn choice(
    search: &Search,
    spec: &ClockSpec,
    observations: &Observations,
    view: &View,
) -> Option<Choice> {
    let goal = spec.goal;
    let is_overridden = goal.max_slowdown.is_some() && search.incumbent == search.axes.top;
    if let Some(backoff) = search.backoff.filter(|_| is_overridden) {
        return Some(Choice::new(
            search.incumbent,
            Reason::Overridden(backoff.cause),
            view.capabilities,
        ));
    }
    let measured = observations.arms();
    let fit = observations.fit().filter(|_| measured.len() > 1)?;
    let setting = search.chosen();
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
        knobs: search.axes.knobs(),
        limited_by: search.backoff.map(|backoff| backoff.cause),
    };
    Some(Choice {
        against_top: against(Arm::Whole(search.axes.top)),
        against_stock: against(Arm::STOCK),
        ..Choice::new(setting, reason, view.capabilities)
    })
}

/// Looks for a knee point among the settings that were measured well, if the job has put no price
/// on its time.
pub fn knee_point(
    search: &Search,
    spec: &ClockSpec,
    observations: &Observations,
) -> Option<KneePoint> {
    let fit = observations.fit()?;
    if spec.is_bounded() || spec.goal.objective != Objective::Energy || search.backoff.is_some() {
        return None;
    }
    let base_w = spec.goal.base_power_w.unwrap_or_default();
    let cost =
        |setting| fit.forecast(Arm::Whole(setting), &observations.usual).cost.with_base(base_w);
    let is_sure = |arm: &Arm| {
        let contrast = fit.compare(*arm, Arm::Whole(search.incumbent), &observations.usual);
        contrast.energy().std_dev <= TUNING.most_told_std_dev
    };
    let others = observations.arms().into_iter().filter(is_sure).map(Arm::setting);
    KneePoint::among(others.map(|it| (it, cost(it))), cost(search.incumbent), cost(search.axes.top))
}

/// Every known setting against `incumbent`.
pub fn curve(incumbent: Setting, observations: &Observations) -> Vec<Remembered> {
    let Some(fit) = observations.guided_fit() else { return Vec::new() };
    let point = |arm: Arm| {
        let contrast = fit.compare(arm, Arm::Whole(incumbent), &observations.usual);
        Remembered {
            setting: arm.setting(),
            time: libm::exp(contrast.time.mean) as f32,
            energy: libm::exp(contrast.energy().mean) as f32,
            std_dev: contrast.energy().std_dev as f32,
        }
    };
    fit.arms().map(point).filter(Remembered::is_plausible).collect()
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

/// Whether this run has measured some setting far from where memory puts it.
pub fn is_recalled_curve_wrong(incumbent: Setting, observations: &Observations) -> bool {
    let is_measured =
        |point: &&Remembered| observations.measured_at_s(Arm::Whole(point.setting)).is_some();
    let checked = observations.memory.iter().filter(is_measured);
    let (Some(fit), Some(base)) =
        (observations.fit(), checked.clone().max_by_key(|point| point.setting == incumbent))
    else {
        return false;
    };
    checked.into_iter().any(|point| {
        let arms = [point, base].map(|it| Arm::Whole(it.setting));
        let found = fit.compare(arms[0], arms[1], &observations.usual);
        let std_dev = f64::from(point.std_dev.max(base.std_dev));
        let is_off = |found: Normal, own: f32, other: f32| {
            let tolerance = TUNING.memory_std_devs * libm::hypot(std_dev, found.std_dev);
            (found.mean - libm::log((own / other).into())).abs() > tolerance
        };
        is_off(found.energy(), point.energy, base.energy)
            || is_off(found.time, point.time, base.time)
    })
}
