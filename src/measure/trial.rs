//! Runs one command under each policy in turn.

use std::time::Duration;

use anyhow::{Context, Result};

use super::whole_runs::Runner;
use super::{Voice, preflight};
use crate::compare::live::{Contender, Entry, Trial};
use crate::model::Model;
use crate::policy::{Disturbance, Job, LeaseSpec, Options};
use crate::service::JobRunner;
use crate::text::seconds;
use crate::units::{Hertz, Setting};

pub struct TrialOptions {
    /// How the tree's runs are governed.
    pub options: Options,
    /// Else the model's best single clock.
    pub fixed: Option<Hertz>,
    pub flags: Job,
    pub repeats: u32,
    pub cool_down: Duration,
}

pub fn run(runner: &mut dyn JobRunner, terms: &TrialOptions, voice: Voice) -> Result<Trial> {
    let (capabilities, busy) = preflight::examine(runner, voice)?;
    let model = terms.options.model.clone().unwrap_or_else(Model::shipped);
    let fixed =
        terms.fixed.or(capabilities.scaled(&model, model.tree.gpu_hz)).unwrap_or(model.tree.gpu_hz);
    capabilities.objection(fixed).inspect(|objection| (voice.warn)(objection));

    let refine = terms.options.refine.map(|refine| refine && !busy);
    let tree = Options { model: Some(model.clone()), refine, ..terms.options.clone() };
    let refines = tree.refines();
    let hold = |clock| LeaseSpec::Hold(Setting::gpu(clock));
    let mut specs = vec![
        (
            Contender::Tree,
            LeaseSpec::Govern { options: Box::new(tree), flags: terms.flags.clone() },
        ),
        (Contender::Fixed, hold(Some(capabilities.allow(fixed)))),
        (Contender::Top, hold(Some(capabilities.cap))),
    ];
    specs.extend((!capabilities.found_pinned).then(|| (Contender::Stock, hold(None))));
    let mut entries: Vec<_> = specs.iter().map(|(contender, _)| Entry::new(*contender)).collect();

    let total = specs.len() * terms.repeats as usize;
    (voice.note)(&format!("running the job {total} times, with a cool-down between runs"));
    let mut runner = Runner::new(runner, capabilities.clone(), terms.cool_down, voice)?;
    for done in 0..total {
        // Every other round goes backwards, so that a drifting board favours no policy.
        let (round, place) = (done / specs.len(), done % specs.len());
        let index = if round % 2 == 0 { place } else { specs.len() - 1 - place };
        let (contender, spec) = &specs[index];
        let mut run = runner.measure(spec)?;
        if done == 0 && run.choice.as_ref().is_some_and(|choice| choice.settings_measured.is_some())
        {
            (voice.note)(
                "that run searched for its clock, as only a job's first does; making it again",
            );
            run = runner.measure(spec)?;
        }
        if *contender == Contender::Tree && refines && run.totals.steps > 0 {
            entries[index].policy = Contender::Refined;
        }
        run.totals
            .energy_j
            .context("the power sensor gave no readings during a run; check dmesg")?;
        run.totals.marks.extend(busy.then_some(Disturbance::Busy));
        let left_s = runner.spent_s / (done + 1) as f64 * (total - done - 1) as f64;
        let name = entries[index].policy.name(&capabilities.platform);
        (voice.note)(&format!(
            "[{}/{total}] {name}: {} ({} left)",
            done + 1,
            run.totals,
            seconds(left_s.round())
        ));
        entries[index].gpu_hz = match spec {
            LeaseSpec::Hold(setting) => setting.gpu_hz,
            _ => run.choice.and_then(|choice| choice.setting.gpu_hz),
        };
        entries[index].runs.push(run.totals);
    }
    Ok(Trial::new(capabilities.platform, entries, model))
}
