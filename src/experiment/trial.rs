//! Runs one command under each policy in turn.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::measure::{Disturbance, Measurement};
use jetgov_core::types::{Hertz, Job, Platform, Setting};
use jetgov_daemon::text::{counted, seconds};
use jetgov_daemon::words::Describe;
use serde::{Deserialize, Serialize};

use super::whole_runs::CooledRuns;
use super::{RowStore, preflight};
use crate::compare::live::{Contender, Entry, LiveComparison};
use crate::job::JobRunner;
use crate::job::progress::ProgressPattern;

#[derive(Clone)]
pub struct TrialOptions {
    /// How the tree's runs are governed.
    pub options: Options,
    /// The fixed clock to compare with. Without it, that is the model's best single clock.
    pub fixed: Option<Hertz>,
    pub flags: Job,
    /// The pattern by which the runner counts the job's work.
    pub progress: Option<ProgressPattern>,
    pub repeats: u32,
    pub cool_down: Duration,
}

/// One finished run, from which a comparison can be resumed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrialRun {
    #[serde(flatten)]
    pub platform: Platform,
    pub policy: Contender,
    pub gpu_hz: Option<Hertz>,
    pub totals: Measurement,
}

pub fn run(runner: &mut dyn JobRunner, trial: &TrialOptions) -> Result<LiveComparison> {
    resume(runner, trial, &mut Vec::new())
}

/// Makes the runs that `store` lacks. A disturbed run is not stored, so it is made again the next time.
pub fn resume(
    runner: &mut dyn JobRunner,
    trial: &TrialOptions,
    store: &mut dyn RowStore<TrialRun>,
) -> Result<LiveComparison> {
    let (capabilities, busy) = preflight::examine(runner)?;
    let model = trial.options.tree();
    let fixed = trial
        .fixed
        .or(model.scaled_to(&capabilities, model.tree.gpu_hz))
        .unwrap_or(model.tree.gpu_hz);
    if let Some(adjustment) = capabilities.adjustment(fixed) {
        log::warn!("{}", adjustment.describe());
    }

    let refine = if busy { Some(false) } else { trial.options.refine };
    let tree = Options { refine, ..trial.options.clone() };
    let refines = tree.refines();
    let hold = |clock| LeaseSpec::Hold(Setting::gpu(clock));
    let mut specs = vec![
        (Contender::Tree, LeaseSpec::govern_job(tree, trial.flags.clone())),
        (Contender::Fixed, hold(Some(capabilities.allow(fixed)))),
        (Contender::Top, hold(Some(capabilities.cap))),
    ];
    specs.extend((!capabilities.found_pinned).then(|| (Contender::Stock, hold(None))));
    let mut entries: Vec<_> = specs.iter().map(|(contender, _)| Entry::new(*contender)).collect();

    let (repeats, platform) = (trial.repeats as usize, &capabilities.platform);
    for run in store.open(&platform.rails)?.into_iter().filter(|run| run.platform == *platform) {
        let policy = if run.policy == Contender::Refined { Contender::Tree } else { run.policy };
        if let Some(index) = specs.iter().position(|(contender, _)| *contender == policy)
            && entries[index].runs.len() < repeats
        {
            add(&mut entries[index], run);
        }
    }
    // Every other round goes backwards, so that a drifting board favours no policy.
    let order = (0..repeats).flat_map(|round| {
        let last = specs.len() - 1;
        (0..=last).map(move |place| (round, if round % 2 == 0 { place } else { last - place }))
    });
    let due = Vec::from_iter(order.filter(|(round, index)| entries[*index].runs.len() <= *round));
    let total = due.len();
    if total > 0 {
        log::info!(
            "running the job {}, with a cool-down between runs; each saves its files as usual",
            counted(total, "time")
        );
    }
    let mut runs = CooledRuns::new(runner, capabilities.clone(), trial.cool_down)?;
    for (done, (round, index)) in due.into_iter().enumerate() {
        let (contender, spec) = &specs[index];
        let mut run = runs.measure(spec)?;
        if let Some(pattern) = &trial.progress {
            ensure!(run.totals.steps > 0, pattern.never_matched());
        }
        if (round, index) == (0, 0) && run.has_searched {
            log::info!(
                "the first run searched for its clock, as later ones need not; making it again"
            );
            run = runs.measure(spec)?;
        }
        let is_refined = *contender == Contender::Tree && refines && run.totals.steps > 0;
        let policy = if is_refined { Contender::Refined } else { *contender };
        run.totals
            .energy_j
            .context("the power sensor gave no readings during a run; check dmesg")?;
        run.totals.base_power_w = trial.options.goal().base_power_w;
        run.totals.marks.extend(busy.then_some(Disturbance::Busy));
        let left_s = runs.spent_s / (done + 1) as f64 * (total - done - 1) as f64;
        let name = policy.name(platform);
        log::info!(
            "[{}/{total}] {name}: {} ({} left)",
            done + 1,
            run.totals.describe(),
            seconds(left_s.round())
        );
        let gpu_hz = match spec {
            LeaseSpec::Hold(setting) => setting.gpu_hz,
            _ => run.choice.and_then(|choice| choice.setting.gpu_hz),
        };
        let run = TrialRun { platform: platform.clone(), policy, gpu_hz, totals: run.totals };
        if run.totals.marks.is_empty() {
            store.keep(&run)?;
        }
        add(&mut entries[index], run);
    }
    let is_used = trial.options.model.is_some() || model.was_measured_on(platform);
    Ok(LiveComparison::new(capabilities.platform, entries, is_used.then_some(model)))
}

fn add(entry: &mut Entry, run: TrialRun) {
    (entry.policy, entry.gpu_hz) = (run.policy, run.gpu_hz);
    entry.runs.push(run.totals);
}
