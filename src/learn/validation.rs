//! Scores each method on curves that it was neither fitted nor tuned on.

use std::collections::BTreeMap;
use std::{fmt, thread};

use jetgov_core::model::{MAX_DEPTH, Score, Scores, Settings};
use jetgov_core::types::Hertz;
use serde::Serialize;

use super::baselines::{self, FOREST_TREES, NEIGHBOURS};
use super::folds::Folds;
use super::samples::Samples;
use super::selection::{DEEPEST, select};
use super::tree::Tree;
use super::{Grouping, Overrides};

/// Those past 3 are left out where they change no score.
const SHOWN_DEPTHS: [usize; 5] = [1, 2, 3, 5, DEEPEST];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "method", rename_all = "snake_case")]
pub enum TreeMethod {
    FixedClock,
    GiniStump,
    GiniTree,
    Neighbours,
    Forest,
    RegretTree {
        max_depth: usize,
    },
    /// What `train` makes: a regret-aware tree whose settings are chosen inside each fold.
    SelectedTree,
}

impl fmt::Display for TreeMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FixedClock => write!(f, "one fixed clock"),
            Self::GiniStump => write!(f, "Gini classifier, depth 1"),
            Self::GiniTree => write!(f, "Gini classifier, unlimited"),
            Self::Neighbours => write!(f, "{NEIGHBOURS} nearest neighbours"),
            Self::Forest => write!(f, "forest of {FOREST_TREES} trees"),
            Self::RegretTree { max_depth } => write!(f, "regret-aware tree, depth {max_depth}"),
            Self::SelectedTree => write!(f, "this tree"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CandidateTree {
    #[serde(flatten)]
    pub method: TreeMethod,
    #[serde(flatten)]
    pub scores: Scores,
}

/// A clock for each curve, in their order, picked without the curve's group.
#[derive(Clone, Debug, PartialEq)]
pub struct HeldOut {
    pub groups: usize,
    /// The number of folds. It equals `groups` where each group was left out alone.
    pub folds: usize,
    pub tree: Vec<Hertz>,
    pub fixed: Vec<Hertz>,
}

/// Each method's clocks for some curves.
type Picks = BTreeMap<TreeMethod, Vec<Hertz>>;

pub fn held_out(samples: &Samples, grouping: Grouping, overrides: &Overrides) -> Option<HeldOut> {
    let folds = Folds::new(samples.curves, &samples.rows(), grouping)?;
    let picks =
        cross_validate(samples, &folds, |fitted, held| policies(samples, fitted, held, overrides));
    HeldOut::of(&folds, picks)
}

impl HeldOut {
    fn of(folds: &Folds, mut picks: Picks) -> Option<Self> {
        Some(Self {
            groups: folds.groups,
            folds: folds.count(),
            tree: picks.remove(&TreeMethod::SelectedTree)?,
            fixed: picks.remove(&TreeMethod::FixedClock)?,
        })
    }
}

/// Also gives each curve's clocks, picked without its model if there are several, else its workload.
pub fn candidates(
    samples: &Samples,
    overrides: &Overrides,
) -> (Vec<CandidateTree>, Option<HeldOut>) {
    let folds = |grouping| Folds::new(samples.curves, &samples.rows(), grouping);
    let workloads = folds(Grouping::Workload);
    let models = folds(Grouping::Model);
    let score_all = |folds: &Option<Folds>| {
        let Some(folds) = folds else { return Default::default() };
        let (scores, picks) = scores(samples, folds, overrides);
        (scores, HeldOut::of(folds, picks))
    };
    let (by_workload, without_workload) = score_all(&workloads);
    let (by_model, without_model) =
        if models == workloads { (by_workload.clone(), None) } else { score_all(&models) };
    let candidate = |(method, score)| {
        let scores = Scores { by_workload: Some(score), by_model: by_model.get(&method).copied() };
        CandidateTree { method, scores }
    };
    let mut candidates: Vec<_> = by_workload.into_iter().map(candidate).collect();
    candidates.dedup_by(|next, kept| {
        matches!(next.method, TreeMethod::RegretTree { max_depth: 4.. })
            && next.scores == kept.scores
    });
    (candidates, without_model.or(without_workload))
}

fn scores(
    samples: &Samples,
    folds: &Folds,
    overrides: &Overrides,
) -> (BTreeMap<TreeMethod, Score>, Picks) {
    let picks = cross_validate(samples, folds, |fitted, held| {
        let mut picks = policies(samples, fitted, held, overrides);
        picks.append(&mut rivals(samples, fitted, held, overrides));
        picks
    });
    let score = |picks: &[Hertz]| {
        let regrets = || picks.iter().enumerate().map(|(row, &pick)| samples.regret(row, pick));
        // A digit more than is kept elsewhere, or printing it would round twice.
        let percent = |share: f64| (1e5 * share).round() / 1e3;
        Score {
            groups: folds.groups,
            folds: folds.count(),
            mean_regret_pct: percent(regrets().sum::<f64>() / picks.len() as f64),
            worst_regret_pct: percent(regrets().fold(0.0, f64::max)),
        }
    };
    let scores = picks.iter().map(|(method, picks)| (*method, score(picks))).collect();
    (scores, picks)
}

/// Runs `pick` on each fold's fitted and held rows, and puts its picks in the order of the curves.
fn cross_validate(
    samples: &Samples,
    folds: &Folds,
    pick: impl Fn(&[usize], &[usize]) -> Picks + Sync,
) -> Picks {
    let mut all = Picks::new();
    thread::scope(|scope| {
        let pick = &pick;
        let start = |(fitted, held): (Vec<_>, _)| (held, scope.spawn(move || pick(&fitted, held)));
        for (held, running) in folds.each().map(start).collect::<Vec<_>>() {
            let picks = running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            for (method, picks) in picks {
                let all = all.entry(method).or_insert_with(|| vec![Hertz(0); samples.curves.len()]);
                held.iter().zip(picks).for_each(|(&row, pick)| all[row] = pick);
            }
        }
    });
    all
}

/// The two methods that can govern a job.
fn policies(samples: &Samples, fitted: &[usize], held: &[usize], overrides: &Overrides) -> Picks {
    let tree = Tree::by_regret(samples, fitted, select(samples, fitted, overrides));
    Picks::from([
        (TreeMethod::FixedClock, vec![tree.gpu_hz; held.len()]),
        (TreeMethod::SelectedTree, ask(samples, &tree, held, MAX_DEPTH)),
    ])
}

fn rivals(samples: &Samples, fitted: &[usize], held: &[usize], overrides: &Overrides) -> Picks {
    let min_leaf = overrides.min_leaves(fitted.len())[0];
    let gini = baselines::gini_tree(samples, fitted);
    let neighbours = baselines::neighbours(samples, fitted);
    let forest = baselines::forest(samples, fitted, min_leaf);
    let mut picks = Picks::from([
        (TreeMethod::GiniStump, ask(samples, &gini, held, 1)),
        (TreeMethod::GiniTree, ask(samples, &gini, held, MAX_DEPTH)),
        (TreeMethod::Neighbours, held.iter().map(|&row| neighbours(row)).collect()),
        (
            TreeMethod::Forest,
            held.iter().map(|&row| forest(&samples.curves[row].features)).collect(),
        ),
    ]);
    let tree = Tree::by_regret(samples, fitted, Settings { max_depth: DEEPEST, min_leaf });
    for max_depth in SHOWN_DEPTHS {
        picks.insert(TreeMethod::RegretTree { max_depth }, ask(samples, &tree, held, max_depth));
    }
    picks
}

fn ask(samples: &Samples, tree: &Tree, rows: &[usize], depth: usize) -> Vec<Hertz> {
    rows.iter().map(|&row| tree.pick(&samples.curves[row].features, depth)).collect()
}
