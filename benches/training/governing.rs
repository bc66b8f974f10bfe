//! `run`, beside its rivals.

use jetgov::compare::probers::Exhaustive;
use jetgov::job::JobRunner;
use jetgov::report::table::table;
use jetgov::sim::CostTable;
use jetgov_core::governor::Options;
use jetgov_core::types::{Goal, Knob};

use crate::cases::{Case, Cases};
use crate::common::{mean, percentile, share};
use crate::rigs::training::{Batches, EVEN, KINDS, Reports, Training, Truth};

const BOUNDS_PCT: [f64; 3] = [5.0, 10.0, 20.0];

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    Jetgov,
    /// With a client of release 62357de.
    StepsOnly,
    EveryClock,
    TreeAlone,
}

impl Contender {
    fn name(self) -> String {
        let name = match self {
            Self::Jetgov => "jetgov",
            Self::StepsOnly => "jetgov, told only of steps",
            Self::EveryClock => "probe every clock",
            Self::TreeAlone => "the tree alone",
        };
        name.to_owned()
    }

    fn run(self, case: &Case, job: Training, bound_pct: Option<f64>) -> Truth {
        let max_slowdown = bound_pct.and_then(|bound| format!("{bound}%").parse().ok());
        let options = Options { max_slowdown, ..case.options() };
        match self {
            Self::Jetgov => job.run(options).1,
            Self::StepsOnly => Training { reports: Reports::Steps, ..job }.run(options).1,
            Self::TreeAlone => {
                job.run(Options { model: Some(case.tree().into()), refine: Some(false), ..options })
                    .1
            }
            Self::EveryClock => {
                let mut sim = job.simulator();
                let curve = CostTable::of(job.curve);
                let costs = job.world.pass_costs(&curve, job.batches.pass_s, job.batches.pass_s);
                let goal = Goal { max_slowdown, ..Goal::default() };
                let mut rival = Exhaustive::new(&sim.capabilities().unwrap(), costs.into(), goal);
                rival.keeps_running = true;
                sim.run(&mut rival).unwrap();
                Truth::of(&sim)
            }
        }
    }
}

/// Where a step is one pass, a client that tells only of steps fares the same.
fn contenders(cases: &Cases, batches: Batches) -> Vec<Contender> {
    let steps_only = (batches.passes_a_step > 1).then_some(Contender::StepsOnly);
    let rivals = steps_only.into_iter().chain([Contender::EveryClock, Contender::TreeAlone]);
    [Contender::Jetgov].into_iter().chain(rivals.filter(|_| cases.has_rivals)).collect()
}

fn percent(pct: f64) -> String {
    format!("{pct:.2}%")
}

pub fn regret(cases: &Cases) -> String {
    let mut rows = Vec::new();
    for batches in KINDS {
        for contender in contenders(cases, batches) {
            let runs = cases.each(batches, 1800.0, |case, job| {
                let truth = contender.run(case, job, None);
                let late = truth.from(90.0);
                let passes = late.only(|task, _| task.pass.is_some());
                // The work of a client that tells only of steps is not marked as passes.
                let passes_pct = if passes.passes() > 0 { passes.regret_pct() } else { f64::NAN };
                Some((late.regret_pct(), truth.regret_pct(), passes_pct))
            });
            let late = || runs.iter().map(|run| run.0);
            let figures = [
                mean(late()),
                percentile(late(), 95.0),
                mean(runs.iter().map(|run| run.1)),
                mean(runs.iter().map(|run| run.2)),
            ];
            rows.push(
                [batches.name.to_owned(), contender.name()]
                    .into_iter()
                    .chain(figures.map(percent))
                    .collect(),
            );
        }
    }
    table(
        &[
            "job",
            "policy",
            "from 90 s, mean",
            "95th percentile",
            "whole 30 min",
            "passes from 90 s",
        ],
        rows,
    )
}

pub fn start(cases: &Cases) -> String {
    let regrets = cases.each(EVEN, 120.0, |case, job| {
        let (choice, truth) = job.run_for(case.options(), 30.0);
        Some(truth.from(10.0).regret_pct_of(choice))
    });
    let within = share(regrets.iter().map(|regret| *regret <= 1.0));
    let figures = [mean(regrets.iter().copied()), percentile(regrets, 95.0)].map(percent);
    let row = [within].into_iter().chain(figures).collect();
    table(&["within 1% after 30 s", "mean regret then", "95th percentile"], vec![row])
}

pub fn against_stock(cases: &Cases) -> String {
    let mut rows = Vec::new();
    for batches in KINDS {
        for contender in contenders(cases, batches) {
            let excess = cases.each(batches, 600.0, |case, job| {
                let truth = contender.run(case, job, None);
                Some(-truth.against(truth.stock()).saving_pct)
            });
            let within = share(excess.iter().map(|excess| *excess <= 1.0));
            rows.push(vec![
                batches.name.to_owned(),
                contender.name(),
                within,
                percent(percentile(excess, 100.0)),
            ]);
        }
    }
    table(&["job", "policy", "at most 1% above", "worst"], rows)
}

pub fn bounds(cases: &Cases) -> String {
    let mut rows = Vec::new();
    for batches in KINDS {
        for contender in contenders(cases, batches) {
            let mut row = vec![batches.name.to_owned(), contender.name()];
            for length_s in [120.0, 600.0] {
                let runs = cases.each(batches, length_s, |case, job| {
                    let bound =
                        BOUNDS_PCT[fastrand::Rng::with_seed(job.seed).usize(..BOUNDS_PCT.len())];
                    let truth = contender.run(case, job, Some(bound));
                    let top = truth.top();
                    let possible = 100.0 * (1.0 - truth.best(bound).1.energy_j / top.energy_j);
                    Some((
                        truth.slowdown_pct() <= bound + 1.0,
                        truth.against(top).saving_pct,
                        possible,
                    ))
                });
                let saved = mean(runs.iter().map(|run| run.1)) / mean(runs.iter().map(|run| run.2));
                row.extend([share(runs.iter().map(|run| run.0)), format!("{:.0}%", 100.0 * saved)]);
            }
            rows.push(row);
        }
    }
    table(&["job", "policy", "2 min: held", "of possible", "10 min: held", "of possible"], rows)
}

pub fn margins(cases: &Cases) -> String {
    let mut rows = Vec::new();
    for batches in KINDS {
        for length_s in [120.0, 600.0] {
            let runs = cases.each(batches, length_s, |case, job| {
                let (record, truth) = job.run(case.options());
                let claim = record.summary.and_then(|summary| summary.claim());
                Some(claim.map(|claim| (claim, truth.against(truth.stock()))))
            });
            let claims = || runs.iter().flatten();
            let holds = |said: f64, margin: f64, truth: f64| (said - truth).abs() <= margin;
            let widths = || claims().map(|(it, _)| it.saving_margin_pct);
            rows.push(vec![
                format!("{}, {:.0} min", batches.name, length_s / 60.0),
                share(runs.iter().map(Option::is_some)),
                share(claims().map(|(it, truth)| {
                    holds(it.saving_pct, it.saving_margin_pct, truth.saving_pct)
                })),
                share(claims().map(|(it, truth)| {
                    holds(it.slowdown_pct, it.slowdown_margin_pct, truth.slowdown_pct.unwrap())
                })),
                format!("{:.1}", mean(widths())),
                share(widths().map(|margin| margin < 3.0)),
                share(claims().map(|(it, _)| it.slowdown_margin_pct < 3.0)),
            ]);
        }
    }
    table(
        &[
            "job",
            "claimed",
            "saving held",
            "slowdown held",
            "mean margin",
            "under 3",
            "slowdown's under 3",
        ],
        rows,
    )
}

pub fn grids(cases: &Cases) -> String {
    let runs = cases.each_grid(EVEN, 600.0, |case, job| {
        let options = Options { knobs: Some(vec![Knob::Cpu, Knob::Mem]), ..case.options() };
        let (record, truth) = job.run(options);
        let (top, late) = (truth.top().energy_j, truth.from(300.0));
        let points = |energy_j| 100.0 * ((energy_j - truth.best(f64::INFINITY).1.energy_j) / top);
        Some((case.dataset, points(truth.at(record.choice?.setting).energy_j), late.regret_pct()))
    });
    let mut datasets = Vec::from_iter(runs.iter().map(|run| run.0));
    datasets.sort_unstable();
    datasets.dedup();
    let row = |dataset: &str| {
        let own = || runs.iter().filter(|run| run.0 == dataset);
        vec![
            dataset.to_owned(),
            format!("{:.2}", mean(own().map(|run| run.1))),
            share(own().map(|run| run.1 <= 1.0)),
            percent(mean(own().map(|run| run.2))),
        ]
    };
    let rows = Vec::from_iter(datasets.into_iter().map(row));
    table(&["grid", "points short, mean", "within 1 point", "regret from 5 min"], rows)
}
