//! Notices that a class's work no longer costs what its fit says.

use super::Trial;
use super::tuning::TUNING;
use crate::account::Books;
use crate::fit::PerResponse;
use crate::types::{Class, Setting};

#[derive(Default)]
pub struct ChangeDetector {
    suspicion: Option<Suspicion>,
}

/// Trials that lay far from the fit, and may only have been disturbed.
#[derive(Clone, Copy)]
struct Suspicion {
    setting: Setting,
    trials: f64,
    time_s: f64,
}

impl ChangeDetector {
    /// Takes the trial that has just ended, where a visit has `noise`.
    pub fn add(&mut self, trial: &Trial, books: &Books, noise: f64, is_probe: bool) {
        let observations = &books.observations;
        let Some(latest) = observations.latest().filter(|_| !trial.is_spoiled()) else { return };
        // The fit knows a probe's setting less well than the incumbent.
        let factor = if is_probe { TUNING.probe_surprise_factor } else { 1.0 };
        let usual = factor * TUNING.surprise.max(TUNING.surprise_noises * noise);
        let surprise = observations.fit().and_then(|fit| fit.surprise(latest));
        let setting = trial.arm.setting();
        let size = |PerResponse { time, power }: PerResponse<f64>| {
            // A server's rush raises its time and its power together, and is no change.
            let energy = if books.class.is_served() { 0.0 } else { time + power };
            time.abs().max(power.abs()).max(energy.abs())
        };
        if surprise.map(size).is_some_and(|size| size > usual) {
            let suspicion =
                self.suspicion.get_or_insert(Suspicion { setting, trials: 0.0, time_s: 0.0 });
            suspicion.trials += 1.0;
            suspicion.time_s += trial.reading.work_s();
        } else {
            // Work can change at one clock, and cost the same as ever at another.
            self.suspicion
                .take_if(|suspicion| suspicion.setting == setting || books.class.is_served());
        }
    }

    /// The setting at which the work has lately cost something else.
    pub fn suspect(&self) -> Option<Setting> {
        self.suspicion.map(|suspicion| suspicion.setting)
    }

    /// Whether that has lasted too long for a disturbance.
    pub fn has_changed(&self, class: Class) -> bool {
        let factor = if class.is_served() { TUNING.served_lasting_factor } else { 1.0 };
        self.suspicion.is_some_and(|it| {
            it.trials >= factor * TUNING.lasting_surprises
                && it.time_s >= factor * TUNING.lasting_surprise_s
        })
    }
}
