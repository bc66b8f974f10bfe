//! What a search has found, as a choice to announce and as a curve to remember.

use super::Search;
use super::tuning::TUNING;
use crate::fit::{Arm, Belief, Contrast, History};
use crate::measure::Measurement;
use crate::outcome::{Bargain, Choice, Reason, Remembered};
use crate::search::{SteadySpec, View};
use crate::types::{Joules, Objective, Setting};

/// None until two settings have been set against each other.
pub fn choice(
    search: &Search,
    spec: &SteadySpec,
    history: &History,
    view: &View,
) -> Option<Choice> {
    let goal = spec.goal;
    let is_overridden = goal.max_slowdown.is_some() && search.home == search.axes.top;
    if let Some(refusal) = search.refusal.filter(|_| is_overridden) {
        return Some(Choice::new(
            search.home,
            Reason::Overridden(refusal.cause),
            view.capabilities,
        ));
    }
    let measured = history.arms();
    let fit = history.fit().filter(|_| measured.len() > 1)?;
    let setting = search.chosen();
    let home = Arm::Whole(setting);
    let against = |other: Arm| {
        let is_measured = other != home && measured.contains(&other) && measured.contains(&home);
        let forecast = |arm| fit.forecast(arm, &history.usual).with_base(view.base_w);
        let contrast = is_measured.then(|| fit.contrast(&forecast(home), &forecast(other)));
        contrast.filter(|it| it.energy().std_dev <= TUNING.most_told_std_dev).map(Contrast::gain)
    };
    let reason = Reason::Searched {
        goal,
        has_deadline: spec.deadline.is_some(),
        settings: measured.len(),
        knobs: search.axes.knobs(),
        limited_by: search.refusal.map(|refusal| refusal.cause),
    };
    Some(Choice {
        against_top: against(Arm::Whole(search.axes.top)),
        against_stock: against(Arm::STOCK),
        ..Choice::new(setting, reason, view.capabilities)
    })
}

/// Among the settings that were measured well, for a job that has put no price on its time.
pub fn bargain(search: &Search, spec: &SteadySpec, history: &History) -> Option<Bargain> {
    let fit = history.fit()?;
    if spec.is_bounded() || spec.goal.objective != Objective::Energy || search.refusal.is_some() {
        return None;
    }
    let base_w = spec.goal.base_power_w.unwrap_or_default();
    let cost = |setting| fit.forecast(Arm::Whole(setting), &history.usual).cost.with_base(base_w);
    let is_sure = |arm: &Arm| {
        let contrast = fit.compare(*arm, Arm::Whole(search.home), &history.usual);
        contrast.energy().std_dev <= TUNING.most_told_std_dev
    };
    let others = history.arms().into_iter().filter(is_sure).map(Arm::setting);
    Bargain::among(others.map(|it| (it, cost(it))), cost(search.home), cost(search.axes.top))
}

/// Every known setting against `home`.
pub fn curve(home: Setting, history: &History) -> Vec<Remembered> {
    let Some(fit) = history.guided_fit() else { return Vec::new() };
    let point = |arm: Arm| {
        let contrast = fit.compare(arm, Arm::Whole(home), &history.usual);
        Remembered {
            setting: arm.setting(),
            time: libm::exp(contrast.time.mean) as f32,
            energy: libm::exp(contrast.energy().mean) as f32,
            doubt: contrast.energy().std_dev as f32,
        }
    };
    fit.arms().map(point).filter(Remembered::is_plausible).collect()
}

/// See [`super::SearchResult::windows`].
pub fn windows(history: &History, view: &View) -> Vec<(Setting, Measurement)> {
    let Some(fit) = history.guided_fit() else { return Vec::new() };
    let work = view.work;
    let window = |arm: Arm| {
        let passes = history.passes_at(arm).max(1.0);
        let usual = fit.forecast(arm, &history.usual).cost;
        let share = passes / history.usual.count();
        let measurement = Measurement {
            time_s: share * usual.time_s,
            energy_j: Some(Joules(share * usual.energy_j.0)),
            steps: if work.steps == work.passes { passes as u64 } else { 0 },
            tokens: (work.passes_without_tokens == 0)
                .then(|| (passes * history.unit(work)).round() as u64),
            work: Some(passes * history.unit(work)),
            ..Measurement::default()
        };
        (arm.setting(), measurement)
    };
    fit.arms().map(window).collect()
}

/// Whether this run has measured some setting far from where memory puts it.
pub fn is_memory_wrong(home: Setting, history: &History) -> bool {
    let is_measured =
        |point: &&Remembered| history.measured_at_s(Arm::Whole(point.setting)).is_some();
    let checked = history.memory.iter().filter(is_measured);
    let (Some(fit), Some(base)) =
        (history.fit(), checked.clone().max_by_key(|point| point.setting == home))
    else {
        return false;
    };
    checked.into_iter().any(|point| {
        let arms = [point, base].map(|it| Arm::Whole(it.setting));
        let found = fit.compare(arms[0], arms[1], &history.usual);
        let doubt = f64::from(point.doubt.max(base.doubt));
        let is_off = |found: Belief, own: f32, other: f32| {
            let tolerance = TUNING.memory_std_devs * libm::hypot(doubt, found.std_dev);
            (found.mean - libm::log((own / other).into())).abs() > tolerance
        };
        is_off(found.energy(), point.energy, base.energy)
            || is_off(found.time, point.time, base.time)
    })
}
