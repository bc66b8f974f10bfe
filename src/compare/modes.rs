//! Sets power modes against each other, on the work that was measured in all of them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use jetgov_core::types::{Gain, Goal, Hertz, Joules, Percent, Platform, Watts};
use jetgov_daemon::text::listed;
use serde::Serialize;

use super::Mean;
use crate::dataset::{Curve, Measured, Point, WorkUnit};
use crate::learn;

#[derive(Debug, Serialize)]
pub struct Modes<'a> {
    pub board: Option<String>,
    pub rails: Vec<String>,
    pub credit: Option<&'static str>,
    #[serde(flatten)]
    pub goal: Goal,
    /// The fastest mode. Every saving, and the bound, is against its top clock.
    pub baseline: String,
    /// The cheapest comes first. One that can't keep the bound comes after all that can.
    pub modes: Vec<Mode<'a>>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Mode<'a> {
    pub power_mode: String,
    pub keeps_bound: bool,
    /// What is left of the bound for a job in this mode, whose own top clock is slower already.
    pub max_slowdown: Option<Percent>,
    pub best: Overall,
    /// It is there if every workload measured the stock governor in this mode.
    pub stock: Option<Overall>,
    pub workloads: Vec<InMode<'a>>,
}

/// Means over the workloads.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Overall {
    #[serde(flatten)]
    pub against_baseline: Gain,
    pub power_w: Option<Watts>,
}

#[derive(Debug, Serialize)]
pub struct InMode<'a> {
    #[serde(skip)]
    pub curve: &'a Curve,
    pub workload: &'a str,
    pub per: WorkUnit,
    /// The cheapest setting that keeps the bound, or else the top clock.
    pub best: Figures,
    pub stock: Option<Figures>,
    pub points: Vec<Measured>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Figures {
    #[serde(flatten)]
    pub measured: Measured,
    pub power_w: Option<Watts>,
    #[serde(flatten)]
    pub against_baseline: Gain,
}

/// Whether `curves` differ in their power mode, and in nothing else of their platform.
pub fn are_several(curves: &[Curve]) -> bool {
    let Some(Curve { platform: first, .. }) = curves.first() else { return false };
    let platforms = || curves.iter().map(|curve| &curve.platform);
    let is_alike = |it: &Platform| (&it.board, &it.rails) == (&first.board, &first.rails);
    platforms().all(|it| is_alike(it) && it.power_mode.is_some())
        && platforms().any(|it| it.power_mode != first.power_mode)
}

/// `curves` must be such that [`are_several`] holds.
pub fn compare(curves: &[Curve], goal: Goal) -> Result<Modes<'_>> {
    let (by_mode, mut warnings) = common_work(curves)?;
    for (name, own) in &by_mode {
        let partial = super::partial_warning(own.iter().copied());
        warnings.extend(partial.map(|warning| format!("in {name}, {warning}")));
        own.iter().try_for_each(|it| learn::check_times(std::slice::from_ref(it), goal))?;
    }
    let is_timed = by_mode.values().flatten().all(|curve| curve.is_timed());
    // Without times, the mode with the highest top clock is taken for the fastest.
    let slowness = |own: &[&Curve]| {
        let of = |(clock, top): (Hertz, Point)| {
            top.time_s.filter(|_| is_timed).unwrap_or(1.0 / clock.mhz())
        };
        own.iter().map(|curve| of(curve.top()).ln()).sum::<f64>()
    };
    let (baseline, fastest) = (by_mode.iter())
        .min_by(|a, b| slowness(a.1).total_cmp(&slowness(b.1)))
        .context("there is no curve")?;
    let tops = Vec::from_iter(fastest.iter().map(|curve| curve.top().1));
    let modes = by_mode.iter().map(|(name, own)| Mode::new(name, own, &tops, goal));
    let mut modes = Vec::from_iter(modes);
    modes.sort_by(|a, b| {
        b.keeps_bound.cmp(&a.keeps_bound).then(a.cost(goal).total_cmp(&b.cost(goal)))
    });
    let Platform { board, rails, .. } = curves[0].platform.clone();
    let (credit, baseline) = (super::credit(curves), baseline.to_string());
    Ok(Modes { board, rails, credit, goal, baseline, modes, warnings })
}

type ByMode<'a> = BTreeMap<&'a str, Vec<&'a Curve>>;

/// Each mode's curves of the work that all modes have, in one order, and a warning about the rest.
fn common_work(curves: &[Curve]) -> Result<(ByMode<'_>, Vec<String>)> {
    fn mode(curve: &Curve) -> &str {
        curve.platform.power_mode.as_deref().unwrap_or_default()
    }
    let names = BTreeSet::from_iter(curves.iter().map(mode));
    let (mut by_mode, mut left_out) = (ByMode::new(), BTreeSet::new());
    // The curves are sorted by workload and features.
    for work in curves.chunk_by(|a, b| (&a.workload, a.features) == (&b.workload, b.features)) {
        if work.len() == names.len() && work.iter().all(|curve| curve.basis == work[0].basis) {
            work.iter().for_each(|curve| by_mode.entry(mode(curve)).or_default().push(curve));
        } else {
            left_out.insert(&work[0].workload);
        }
    }
    ensure!(
        !by_mode.is_empty(),
        "no workload was measured alike in all of the power modes {}, and only the same work \
         compares; run the same `jetgov collect` in each mode, or choose one with --power-mode",
        listed(names)
    );
    let warning = (!left_out.is_empty()).then(|| {
        format!("{}: left out, as not measured alike in every power mode", listed(left_out))
    });
    Ok((by_mode, Vec::from_iter(warning)))
}

impl<'a> Mode<'a> {
    /// `tops` has the baseline of each of `curves`.
    fn new(name: &str, curves: &[&'a Curve], tops: &[Point], goal: Goal) -> Self {
        let pairs = || curves.iter().zip(tops);
        let workloads = Vec::from_iter(pairs().map(|(curve, top)| InMode::new(curve, top, goal)));
        let own_slowdowns = pairs().filter_map(|(it, top)| it.top().1.against(top).slowdown_pct);
        let own_time = 1.0 + own_slowdowns.fold(0.0, f64::max) / 100.0;
        let left_pct = |limit: f64| (100.0 * (limit / own_time - 1.0) + 1e-6).floor().max(0.0);
        let stock: Option<Vec<_>> = workloads.iter().map(|one| one.stock).collect();
        Self {
            power_mode: name.to_owned(),
            keeps_bound: workloads.iter().all(|one| one.best.is_within(goal)),
            max_slowdown: goal
                .time_limit()
                .and_then(|it| format!("{}%", left_pct(it)).parse().ok()),
            best: Overall::of(&Vec::from_iter(workloads.iter().map(|one| one.best))),
            stock: stock.as_deref().map(Overall::of),
            workloads,
        }
    }

    fn cost(&self, goal: Goal) -> f64 {
        self.workloads.iter().map(|one| one.best.cost(goal)).sum()
    }
}

impl<'a> InMode<'a> {
    fn new(curve: &'a Curve, baseline: &Point, goal: Goal) -> Self {
        let figures = |measured: &Measured| Figures {
            measured: *measured,
            power_w: measured.point.power(),
            against_baseline: measured.point.against(baseline),
        };
        let points = curve.measured();
        let all = || points.iter().map(figures);
        let allowed = all().filter(|it| it.is_within(goal) && it.cost(goal).is_finite());
        let (top_hz, point) = curve.top();
        Self {
            curve,
            workload: &curve.workload,
            per: curve.basis,
            best: (allowed.min_by(|a, b| a.cost(goal).total_cmp(&b.cost(goal))))
                .unwrap_or(figures(&Measured { gpu_hz: Some(top_hz), point })),
            stock: all().find(|it| it.measured.gpu_hz.is_none()),
            points,
        }
    }
}

impl Figures {
    pub fn is_within(&self, goal: Goal) -> bool {
        goal.time_limit().is_none_or(|limit| self.relative_time() <= limit + 1e-9)
    }

    fn relative_time(&self) -> f64 {
        1.0 + self.against_baseline.slowdown_pct.unwrap_or(f64::NAN) / 100.0
    }

    /// As a multiple of the baseline's, so that workloads of any size count alike.
    fn cost(&self, goal: Goal) -> f64 {
        let energy = Joules(1.0 - self.against_baseline.saving_pct / 100.0);
        goal.objective.cost(energy, self.relative_time())
    }
}

impl Overall {
    fn of(all: &[Figures]) -> Self {
        let mean = Mean::of(all.iter().map(|one| one.against_baseline));
        let total_w = all.iter().map(|one| Some(one.power_w?.0)).sum::<Option<f64>>();
        Self {
            against_baseline: mean.expect("a mode has a workload").gain,
            power_w: total_w.map(|total_w| Watts(total_w / all.len() as f64)),
        }
    }
}
