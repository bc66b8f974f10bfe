//! Scores the tree against the stock governor, the top clock and a fixed clock, on recorded curves.

pub mod adaptive;
pub mod live;
pub mod modes;
mod origin;
mod outcome;
pub mod probers;
mod recommendation;
mod summary;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use jetgov_core::governor::Options;
use jetgov_core::model::{Model, Unfamiliar};
use jetgov_core::types::{Goal, Hertz, Objective, Platform};
use jetgov_daemon::text::counted;
use jetgov_daemon::words::Describe;
pub use origin::{Origin, covers_module};
pub use outcome::{GridBest, Strategy, StrategyOutcome, Workload};
pub use recommendation::Advice;
use serde::Serialize;
pub use summary::{Mean, Scope, StrategySummary};

use crate::dataset::{self, Curve};
use crate::learn::{self, Grouping, HeldOut, Overrides, TreeOutcome, TreeVerdict};

/// Of more curves than this, an even spread is replayed.
const MOST_REPLAYED: usize = 16;

#[derive(Debug, Default)]
pub struct CompareOptions {
    /// Score this tree instead of cross-validating.
    pub model: Option<Model>,
    /// Score this clock instead of the best single clock of the tree's training data.
    pub fixed: Option<Hertz>,
    pub terms: adaptive::ReplayOptions,
    /// The board's config, which has what a new tree must beat.
    pub in_use: Options,
}

#[derive(Debug, Serialize)]
pub struct Comparison<'a> {
    /// It has no figures where no curve is new to both trees.
    pub verdict: TreeVerdict,
    #[serde(flatten)]
    pub platform: Platform,
    /// Present if some of the curves are the shipped ones.
    pub credit: Option<&'static str>,
    /// Whether the rails hold all of the module's power, if that is known.
    pub whole_module: Option<bool>,
    pub tree: PickSource,
    /// Where the tree was measured, if it was not fitted here. Every saving below is from the data,
    /// not from there.
    pub tree_measured_on: Option<Origin>,
    #[serde(flatten)]
    pub goal: Goal,
    /// The clock that was asked for, as the data has it.
    pub fixed_hz: Option<Hertz>,
    /// Never empty; the first is the one to quote.
    pub summaries: Vec<StrategySummary>,
    /// Each curve's best setting against its top clock, if any has CPU or memory clocks.
    pub all_clocks: Option<Mean>,
    pub workloads: Vec<Workload<'a>>,
    pub replayed: Option<adaptive::Replayed>,
    /// For each curve, the clock of the tree that knew least about it.
    #[serde(skip)]
    starts_hz: Vec<Hertz>,
    #[serde(skip)]
    model: Option<Model>,
    pub warnings: Vec<String>,
}

/// Where the tree's picks come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PickSource {
    CrossValidated,
    Given,
    /// One workload leaves nothing to cross-validate.
    Shipped,
}

/// Replays each policy on `curves`, which must be of one platform.
pub fn curves(curves: &[Curve], options: CompareOptions) -> Result<Comparison<'_>> {
    learn::check_times(curves, options.terms.goal)?;
    let platform = dataset::single_platform(curves)?;
    let mut comparison = Comparison {
        verdict: learn::verdict(curves, None, options.terms.goal, &options.in_use),
        whole_module: covers_module(&platform.rails),
        platform,
        tree_measured_on: None,
        credit: credit(curves),
        tree: if options.model.is_some() { PickSource::Given } else { PickSource::CrossValidated },
        goal: options.terms.goal,
        replayed: None,
        starts_hz: Vec::new(),
        fixed_hz: None,
        summaries: Vec::new(),
        all_clocks: None,
        workloads: Vec::new(),
        model: options.model,
        warnings: Vec::new(),
    };
    if let Some(asked) = options.fixed {
        comparison.fix(asked, curves);
    }
    if comparison.model.is_none() {
        comparison.cross_validate(curves, &options.in_use)?;
    }
    if comparison.summaries.is_empty() {
        comparison.score_model(curves);
        comparison.judge_given_model(&options.in_use);
    }
    comparison.all_clocks = Mean::of(comparison.workloads.iter().filter_map(Workload::best_of_all));
    comparison.warnings.extend(partial_warning(curves.iter()));
    comparison.replay(curves, &options.terms)?;
    Ok(comparison)
}

impl<'a> Comparison<'a> {
    /// The tree that was scored; after cross-validation, the one that all the curves give.
    pub fn model(&self) -> Result<Model> {
        self.model.clone().map(Ok).unwrap_or_else(|| {
            let curves: Vec<_> = self.workloads.iter().map(|one| one.curve.clone()).collect();
            learn::fit(&curves, &self.overrides())
        })
    }

    /// Whether the savings stored in [`Self::model`] are those of these curves, on these rails.
    pub fn is_trees_own_data(&self) -> bool {
        self.tree_measured_on.as_ref().is_none_or(|origin| {
            origin.platform.describe().eq_ignore_ascii_case(&self.platform.describe())
                && self.workloads.iter().all(|one| one.scope == Scope::TrainedOn)
        })
    }

    fn overrides(&self) -> Overrides {
        Overrides { goal: self.goal, ..Overrides::default() }
    }

    fn replay(&mut self, curves: &[Curve], terms: &adaptive::ReplayOptions) -> Result<()> {
        for knob in &terms.knobs {
            let varies =
                |curve: &Curve| curve.grid.keys().any(|setting| setting.get(*knob).is_some());
            ensure!(
                curves.iter().any(varies),
                "no curve has a {knob} clock; leave it out of --knobs, or collect with it"
            );
        }
        let starts = curves.iter().zip(self.starts_hz.iter().copied());
        let searchable: Vec<_> = starts.filter(|(curve, _)| curve.points.len() > 1).collect();
        let spread: Vec<_> = searchable
            .iter()
            .copied()
            .step_by(searchable.len().div_ceil(MOST_REPLAYED).max(1))
            .collect();
        if terms.seeds > 0 && !spread.is_empty() && terms.goal.objective != Objective::Speed {
            match adaptive::replay(&spread, terms) {
                Ok(replayed) => self.replayed = Some(replayed),
                Err(error) => self.warnings.push(format!("refinement is left out: {error:#}")),
            }
        }
        Ok(())
    }

    fn fix(&mut self, asked: Hertz, curves: &[Curve]) {
        self.fixed_hz = asked.nearest(clocks(curves));
        if let Some(taken) = self.fixed_hz.filter(|&taken| !asked.means(taken)) {
            self.warnings
                .push(format!("no curve has {asked}; the nearest clock, {taken}, is used"));
        }
    }

    fn cross_validate(&mut self, curves: &'a [Curve], in_use: &Options) -> Result<()> {
        for grouping in [Grouping::Workload, Grouping::Model] {
            let Some(held_out) = learn::held_out(curves, grouping, &self.overrides())? else {
                break;
            };
            self.verdict = learn::verdict(curves, Some(&held_out), self.goal, in_use);
            let HeldOut { groups, folds, tree, fixed } = held_out;
            let scope = match grouping {
                Grouping::Workload => Scope::WorkloadLeftOut,
                Grouping::Model => Scope::ModelLeftOut,
            };
            self.starts_hz = tree.clone();
            let picks = curves.iter().zip(tree).zip(fixed);
            let workloads: Vec<_> = picks
                .map(|((curve, tree), fixed)| {
                    Workload::new(curve, scope, self.goal, tree, self.fixed_hz.unwrap_or(fixed))
                })
                .collect();
            let summary = StrategySummary::of(scope, &workloads);
            self.summaries.extend(summary.map(|summary| summary.with_folds(groups, folds)));
            if grouping == Grouping::Workload {
                self.workloads = workloads;
            }
        }
        Ok(())
    }

    fn judge_given_model(&mut self, in_use: &Options) {
        let unseen = self.workloads.iter().filter(|one| one.scope == Scope::Unseen);
        let (curves, tree): (Vec<_>, Vec<_>) =
            unseen.map(|one| (one.curve.clone(), one.under(Strategy::Tree).gpu_hz)).unzip();
        if self.tree == PickSource::Given && !curves.is_empty() {
            let (groups, folds) = (curves.len(), 1);
            let picks = HeldOut { groups, folds, fixed: tree.clone(), tree };
            self.verdict = learn::verdict(&curves, Some(&picks), self.goal, in_use);
        } else if self.tree == PickSource::Given {
            self.verdict.outcome = TreeOutcome::NotHeldOut;
        }
    }

    fn score_model(&mut self, curves: &'a [Curve]) {
        if self.model.is_none() {
            self.tree = PickSource::Shipped;
        }
        let model = &*self.model.get_or_insert_with(Model::shipped);
        self.tree_measured_on = Some(Origin::of(model));
        self.warnings.extend(model_warnings(model, &self.platform, curves));

        // As on a board, a clock that it lacks or that lies above its cap becomes the nearest.
        let clocks = clocks(curves);
        let settable = |clock: Hertz| clock.nearest(clocks.iter().copied()).unwrap_or(clock);
        let fixed = self.fixed_hz.unwrap_or(settable(model.tree.gpu_hz));
        for (curve, was_trained_on) in curves.iter().zip(learn::was_trained_on(model, curves)) {
            let scope = match was_trained_on {
                Some(true) => Scope::TrainedOn,
                Some(false) => Scope::Unseen,
                None => Scope::PerhapsTrainedOn,
            };
            let tree = settable(model.predict(&curve.features).gpu_hz);
            self.starts_hz.push(tree);
            self.workloads.push(Workload::new(curve, scope, self.goal, tree, fixed));
        }
        let scopes = [Scope::Unseen, Scope::PerhapsTrainedOn, Scope::TrainedOn];
        self.summaries
            .extend(scopes.iter().filter_map(|&s| StrategySummary::of(s, &self.workloads)));
    }
}

/// How the data differs from all that `model` was fitted to.
fn model_warnings(model: &Model, platform: &Platform, curves: &[Curve]) -> Vec<String> {
    let Platform { board, power_mode, rails } = platform;
    let of_board = model.unfamiliar(&Default::default(), board.as_deref(), power_mode.as_deref());
    let mut model_warnings = Vec::from_iter(of_board.iter().map(Describe::describe));
    let own = model.platform().rails;
    if of_board.is_empty() && !own.is_empty() && !rails.is_empty() && own != *rails {
        let (trained, actual) = (own.join("+"), rails.join("+"));
        model_warnings.push(Unfamiliar::Rails { trained, actual }.describe());
    }
    let mut unlike = curves.iter().filter_map(|curve| {
        Some((&curve.workload, model.unfamiliar(&curve.features, None, None).pop()?))
    });
    if let Some((name, difference)) = unlike.next() {
        let others = match unlike.count() {
            0 => String::new(),
            more => format!(" (and {})", counted(more, "more curve")),
        };
        model_warnings.push(format!("{name:?}{others}: {}", difference.describe()));
    }
    model_warnings
}

fn credit(curves: &[Curve]) -> Option<&'static str> {
    let shipped = dataset::shipped();
    let is_shipped = |curve: &Curve| shipped.iter().any(|known| known.points == curve.points);
    curves.iter().any(is_shipped).then_some(dataset::SHIPPED_CREDIT)
}

fn clocks(curves: &[Curve]) -> BTreeSet<Hertz> {
    curves.iter().flat_map(|curve| curve.points.keys().copied()).collect()
}

fn partial_warning<'a>(curves: impl Iterator<Item = &'a Curve> + Clone) -> Option<String> {
    let top_hz = curves.clone().map(|curve| curve.top().0).max()?;
    let short: Vec<_> = curves.filter(|curve| curve.top().0 < top_hz).collect();
    Some(format!(
        "the top clock of {} (such as {:?}) lies below {top_hz}, so the savings there have a lower \
         baseline; finish the sweep with `jetgov collect`",
        counted(short.len(), "curve"),
        short.first()?.workload,
    ))
}
