//! Runs one command under each policy in turn.

use std::time::Duration;

use anyhow::{Context, Result};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::measure::Disturbance;
use jetgov_core::types::{Hertz, Job, Setting};
use jetgov_daemon::text::seconds;
use jetgov_daemon::words::Describe;

use super::preflight;
use super::whole_runs::CooledRuns;
use crate::compare::live::{Contender, Entry, LiveComparison};
use crate::job::JobRunner;

pub struct TrialOptions {
    /// How the tree's runs are governed.
    pub options: Options,
    /// The fixed clock to compare with. Without it, that is the model's best single clock.
    pub fixed: Option<Hertz>,
    pub flags: Job,
    pub repeats: u32,
    pub cool_down: Duration,
}

pub fn run(runner: &mut dyn JobRunner, trial: &TrialOptions) -> Result<LiveComparison> {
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
    let tree = Options { model: Some(model.clone().into()), refine, ..trial.options.clone() };
    let refines = tree.refines();
    let hold = |clock| LeaseSpec::Hold(Setting::gpu(clock));
    let mut specs = vec![
        (Contender::Tree, LeaseSpec::govern_job(tree, trial.flags.clone())),
        (Contender::Fixed, hold(Some(capabilities.allow(fixed)))),
        (Contender::Top, hold(Some(capabilities.cap))),
    ];
    specs.extend((!capabilities.found_pinned).then(|| (Contender::Stock, hold(None))));
    let mut entries: Vec<_> = specs.iter().map(|(contender, _)| Entry::new(*contender)).collect();

    let total = specs.len() * trial.repeats as usize;
    log::info!(
        "running the job {total} times, with a cool-down between runs; each saves its files as usual"
    );
    let mut runs = CooledRuns::new(runner, capabilities.clone(), trial.cool_down)?;
    for done in 0..total {
        // Every other round goes backwards, so that a drifting board favours no policy.
        let round = done / specs.len();
        let place = done % specs.len();
        let index = if round % 2 == 0 { place } else { specs.len() - 1 - place };
        let (contender, spec) = &specs[index];
        let mut run = runs.measure(spec)?;
        if done == 0 && run.has_searched {
            log::info!(
                "that run searched for its clock, as only a job's first does; making it again"
            );
            run = runs.measure(spec)?;
        }
        if *contender == Contender::Tree && refines && run.totals.steps > 0 {
            entries[index].policy = Contender::Refined;
        }
        run.totals
            .energy_j
            .context("the power sensor gave no readings during a run; check dmesg")?;
        run.totals.base_power_w = trial.options.goal().base_power_w;
        run.totals.marks.extend(busy.then_some(Disturbance::Busy));
        let left_s = runs.spent_s / (done + 1) as f64 * (total - done - 1) as f64;
        let name = entries[index].policy.name(&capabilities.platform);
        log::info!(
            "[{}/{total}] {name}: {} ({} left)",
            done + 1,
            run.totals.describe(),
            seconds(left_s.round())
        );
        entries[index].gpu_hz = match spec {
            LeaseSpec::Hold(setting) => setting.gpu_hz,
            _ => run.choice.and_then(|choice| choice.setting.gpu_hz),
        };
        entries[index].runs.push(run.totals);
    }
    Ok(LiveComparison::new(capabilities.platform, entries, model))
}
