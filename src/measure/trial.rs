//! Runs one command under each policy in turn.

use std::time::Duration;

use anyhow::{Context, Result};

use super::whole_runs::Runner;
use super::{Voice, preflight};
use crate::compare::live::{Contender, Entry, Trial};
use crate::model::Model;
use crate::policy::{Job, Mark, Options, Order};
use crate::service::Host;
use crate::text::seconds;
use crate::units::{Hertz, Setting};

pub struct Terms {
    /// How the tree's runs are governed.
    pub options: Options,
    /// Else the model's best single clock.
    pub fixed: Option<Hertz>,
    pub flags: Job,
    pub repeats: u32,
    pub cool_down: Duration,
}

pub fn run(host: &mut dyn Host, terms: &Terms, voice: Voice) -> Result<Trial> {
    let (reach, busy) = preflight::examine(host, voice)?;
    let model = terms.options.model.clone().unwrap_or_else(Model::shipped);
    let fixed =
        terms.fixed.or(reach.scaled(&model, model.tree.gpu_hz)).unwrap_or(model.tree.gpu_hz);
    reach.objection(fixed).inspect(|objection| (voice.warn)(objection));

    let refine = terms.options.refine.map(|refine| refine && !busy);
    let tree = Options { model: Some(model.clone()), refine, ..terms.options.clone() };
    let refines = tree.refines();
    let hold = |clock| Order::Hold(Setting::gpu(clock));
    let mut orders = vec![
        (Contender::Tree, Order::Govern { options: Box::new(tree), flags: terms.flags.clone() }),
        (Contender::Fixed, hold(Some(reach.allow(fixed)))),
        (Contender::Top, hold(Some(reach.cap))),
    ];
    orders.extend((!reach.found_pinned).then(|| (Contender::Stock, hold(None))));
    let mut entries: Vec<_> = orders.iter().map(|(contender, _)| Entry::new(*contender)).collect();

    let total = orders.len() * terms.repeats as usize;
    (voice.note)(&format!("running the job {total} times, with a cool-down between runs"));
    let mut runner = Runner::new(host, reach.clone(), terms.cool_down, voice)?;
    for done in 0..total {
        // Every other round goes backwards, so that a drifting board favours no policy.
        let (round, place) = (done / orders.len(), done % orders.len());
        let index = if round % 2 == 0 { place } else { orders.len() - 1 - place };
        let (contender, order) = &orders[index];
        let mut run = runner.measure(order)?;
        if done == 0 && run.choice.as_ref().is_some_and(|choice| choice.settings_measured.is_some())
        {
            (voice.note)(
                "that run searched for its clock, as only a job's first does; making it again",
            );
            run = runner.measure(order)?;
        }
        if *contender == Contender::Tree && refines && run.totals.steps > 0 {
            entries[index].policy = Contender::Refined;
        }
        run.totals
            .energy_j
            .context("the power sensor gave no readings during a run; check dmesg")?;
        run.totals.marks.extend(busy.then_some(Mark::Busy));
        let left_s = runner.spent_s / (done + 1) as f64 * (total - done - 1) as f64;
        let name = entries[index].policy.name(&reach.platform);
        (voice.note)(&format!(
            "[{}/{total}] {name}: {} ({} left)",
            done + 1,
            run.totals,
            seconds(left_s.round())
        ));
        entries[index].gpu_hz = match order {
            Order::Hold(setting) => setting.gpu_hz,
            _ => run.choice.and_then(|choice| choice.setting.gpu_hz),
        };
        entries[index].runs.push(run.totals);
    }
    Ok(Trial::new(reach.platform, entries, model))
}
