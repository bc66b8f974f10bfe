//! Scores the policies that measure the job as it runs, by replaying curves on the virtual board.

use std::panic::resume_unwind;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use jetgov_core::governor::Options;
use jetgov_core::model::Model;
use jetgov_core::types::{Cost, Gain, Goal, Hertz, Joules, Knob, Setting};
use serde::Serialize;

use super::probers::{Exhaustive, UntilSettled};
use crate::dataset::{Curve, Point};
use crate::job::JobRunner;
use crate::sim::{ENOUGH_STEPS, Simulator};

pub const WINDOW_NOISE: f64 = 0.01;
/// The job that the cost of probing is a share of.
pub const JOB: Duration = Duration::from_secs(30 * 60);
/// A search is scored by where it stands after this long, or after the second with a bound or more
/// knobs, or once it has settled.
const SHORT_TRIAL: Duration = Duration::from_secs(60);
const LONG_TRIAL: Duration = Duration::from_secs(300);
/// A bound counts as held up to this many points past it.
const BOUND_TOLERANCE_PCT: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SearchMethod {
    /// The search starts from the clock of a tree that has not seen the job.
    Refine,
    RefineWithoutTree,
    /// The search also tunes the CPU's and the memory's clock.
    RefineKnobs,
    ProbeEveryClock,
}

#[derive(Clone, Debug, Default)]
pub struct ReplayOptions {
    pub goal: Goal,
    /// The clocks besides the GPU's that may be set.
    pub knobs: Vec<Knob>,
    pub seeds: u64,
}

#[derive(Debug, Serialize)]
pub struct Replayed {
    pub seeds: u64,
    pub times_are_modelled: bool,
    pub methods: Vec<Scored>,
}

#[derive(Debug, Serialize)]
pub struct Scored {
    pub method: SearchMethod,
    #[serde(flatten)]
    pub overall: Figures,
    pub workloads: Vec<OnWorkload>,
}

#[derive(Debug, Serialize)]
pub struct OnWorkload {
    pub workload: String,
    #[serde(flatten)]
    pub figures: Figures,
}

/// Means over seeds, except where a name says otherwise. All are by the curves' own figures, not
/// by what the policy measured.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Figures {
    /// The regret against the best setting that the method could have chosen.
    pub regret_pct: f64,
    /// The gain of the settled setting against the top clock.
    #[serde(flatten)]
    pub gain: Gain,
    pub best_saving_pct: f64,
    /// Energy spent beyond the settled setting's, as a share of a 30-minute job.
    pub probing_pct: f64,
    pub most_settings: usize,
    pub longest_search_s: f64,
    pub bound_held_pct: Option<f64>,
}

/// Each curve comes with the clock that a tree which had not seen it would start it at.
pub fn replay(curves: &[(&Curve, Hertz)], terms: &ReplayOptions) -> Result<Replayed> {
    let has_knobs = !terms.knobs.is_empty();
    let methods = [
        SearchMethod::Refine,
        SearchMethod::RefineWithoutTree,
        SearchMethod::RefineKnobs,
        SearchMethod::ProbeEveryClock,
    ];
    let score = |method| {
        let on_workload = |(index, (curve, start_hz)): (usize, &(&Curve, Hertz))| {
            let seeds = (0..terms.seeds).map(|seed| seed * curves.len() as u64 + index as u64);
            let runs = seeds.map(|seed| run(curve, *start_hz, method, terms, seed));
            let figures = Figures::over(&runs.collect::<Result<Vec<_>>>()?);
            Ok(OnWorkload { workload: curve.workload.clone(), figures })
        };
        let workloads = curves.iter().enumerate().map(on_workload).collect::<Result<Vec<_>>>()?;
        let overall = Figures::over(&Vec::from_iter(workloads.iter().map(|one| one.figures)));
        Ok(Scored { method, overall, workloads })
    };
    let methods =
        methods.into_iter().filter(|method| has_knobs || *method != SearchMethod::RefineKnobs);
    let methods = thread::scope(|scope| {
        let running = Vec::from_iter(methods.map(|method| scope.spawn(move || score(method))));
        let join =
            |it: thread::ScopedJoinHandle<_>| it.join().unwrap_or_else(|why| resume_unwind(why));
        running.into_iter().map(join).collect::<Result<_>>()
    })?;
    Ok(Replayed {
        seeds: terms.seeds,
        times_are_modelled: curves.iter().any(|(curve, _)| !curve.is_timed()),
        methods,
    })
}

fn run(
    curve: &Curve,
    start_hz: Hertz,
    method: SearchMethod,
    terms: &ReplayOptions,
    seed: u64,
) -> Result<Figures> {
    let mut runner = Simulator::replay(curve, ENOUGH_STEPS, seed);
    runner.job.noise = WINDOW_NOISE;
    let costs = runner.job.tasks[0].costs.clone();
    let knobs = if method == SearchMethod::RefineKnobs { terms.knobs.clone() } else { Vec::new() };
    let (setting, settings, search) = if method == SearchMethod::ProbeEveryClock {
        let mut prober = Exhaustive::new(&runner.capabilities()?, costs.clone(), terms.goal);
        runner.run(&mut prober)?;
        prober.choice().map(|(setting, settings)| (setting, settings, runner.now()))
    } else {
        // With no tree to trust, the worst place to begin is where the stock governor does.
        let start_hz =
            if method == SearchMethod::RefineWithoutTree { curve.top().0 } else { start_hz };
        let least = if knobs.is_empty() && terms.goal.max_slowdown.is_none() {
            SHORT_TRIAL
        } else {
            LONG_TRIAL
        };
        let options = Options {
            model: Some(Model::constant(start_hz).into()),
            objective: Some(terms.goal.objective),
            max_slowdown: terms.goal.max_slowdown,
            knobs: Some(knobs.clone()),
            ..Options::default()
        };
        let mut prober = UntilSettled::new(options, least);
        let choice = runner.run(&mut prober)?.record.choice;
        choice.and_then(|it| Some((it.setting, it.settings_measured()?, prober.settled_at?)))
    }
    .with_context(|| {
        format!("the replay of {:?} never settled; check its energies and times", curve.workload)
    })?;

    let cost = |setting| costs.cost(setting);
    let top = cost(Setting::gpu(Some(curve.top().0)));
    let gpu_only = curve.points.keys().map(|clock| Setting::gpu(Some(*clock)));
    let is_reachable = |setting: &Setting| {
        [Knob::Cpu, Knob::Mem].iter().all(|knob| {
            knobs.contains(knob) || [None, costs.top.get(*knob)].contains(&setting.get(*knob))
        })
    };
    let stock =
        curve.stock.filter(|_| method != SearchMethod::ProbeEveryClock).map(|_| Setting::STOCK);
    let reachable =
        gpu_only.chain(stock).chain(curve.grid.keys().copied().filter(is_reachable)).map(cost);
    let within =
        |cost: &Cost| terms.goal.time_limit().is_none_or(|limit| cost.time_s <= top.time_s * limit);
    let price = |cost: &Cost| terms.goal.objective.cost(cost.energy_j, cost.time_s);
    let best = reachable.filter(within).min_by(|a, b| price(a).total_cmp(&price(b))).unwrap_or(top);

    let point = |cost: Cost| Point::new(cost.energy_j, curve.is_timed().then_some(cost.time_s));
    let chosen = cost(setting);
    let spent_j = runner.energy_j;
    let steps = runner.finished.len();
    let gain = point(chosen).against(&point(top));
    let held = terms
        .goal
        .max_slowdown
        .zip(gain.slowdown_pct)
        .map(|(bound, pct)| pct <= bound.pct() + BOUND_TOLERANCE_PCT);
    Ok(Figures {
        regret_pct: 100.0 * (price(&chosen) / price(&best) - 1.0).max(0.0),
        gain,
        best_saving_pct: point(best).against(&point(top)).saving_pct,
        probing_pct: 100.0
            * ((spent_j - Joules(chosen.energy_j.0 * steps as f64)) / (chosen.power() * JOB)),
        most_settings: settings,
        longest_search_s: search.as_secs_f64(),
        bound_held_pct: held.map(|held| if held { 100.0 } else { 0.0 }),
    })
}

impl Figures {
    fn over(all: &[Self]) -> Self {
        let count = all.len() as f64;
        let mean = |figure: fn(&Self) -> f64| all.iter().map(figure).sum::<f64>() / count;
        let mean_if_all = |figure: fn(&Self) -> Option<f64>| {
            Some(all.iter().map(figure).sum::<Option<f64>>()? / count)
        };
        Self {
            regret_pct: mean(|one| one.regret_pct),
            gain: Gain {
                saving_pct: mean(|one| one.gain.saving_pct),
                slowdown_pct: mean_if_all(|one| one.gain.slowdown_pct),
            },
            best_saving_pct: mean(|one| one.best_saving_pct),
            probing_pct: mean(|one| one.probing_pct),
            most_settings: all.iter().map(|one| one.most_settings).max().unwrap_or(0),
            longest_search_s: all.iter().map(|one| one.longest_search_s).fold(0.0, f64::max),
            bound_held_pct: mean_if_all(|one| one.bound_held_pct),
        }
    }
}
