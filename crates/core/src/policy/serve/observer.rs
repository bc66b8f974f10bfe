//! Books a server's time and energy to the phase and the setting that they were spent in.

use super::learner::PhaseLearner;
use super::phase::{PerPhase, ServingPhase};
use crate::account::Spent;
use crate::fit::Arm;
use crate::measure::{Disturbance, Reading, Snapshot};
use crate::search::View;
use crate::types::{Cost, Joules, Setting};

/// A rest is read in pieces of this length.
const REST_S: f64 = 2.0;
/// The power at rest is a mean over about this many pieces, since one has few readings.
const RECENT_RESTS: f64 = 8.0;

/// The time since the phase or the setting last changed.
#[derive(Default)]
pub struct Observer {
    /// The phase and the setting that are in force. There are none while the server rests.
    pub in_force: Option<(ServingPhase, Setting)>,
    pub since_s: f64,
    start: Option<Snapshot>,
    /// The part of the period with requests in flight.
    pub busy_s: f64,
    /// The part of `busy_s` with several prompts waiting.
    pub crowded_s: f64,
    idle_w: Option<f64>,
    /// All the energy that was booked to no phase.
    pub idle_j: f64,
    /// The mean of the last `rests`. Unlike `idle_w` it is never a guess.
    rest_w: f64,
    rests: f64,
    /// The energy with requests in flight, and that of `unpriced_s`.
    work_j: f64,
    /// The time between requests before the first rest, which shows what such time costs.
    unpriced_s: f64,
}

impl Observer {
    pub fn idle_w(&self) -> f64 {
        self.idle_w.unwrap_or(0.0)
    }

    /// The energy of the `worked_s` with requests in flight.
    pub fn work_j(&self, worked_s: f64) -> Option<f64> {
        let is_priced = self.rests > 0.0 || self.unpriced_s <= 0.05 * worked_s;
        Some(self.work_j - self.rest_w * self.unpriced_s).filter(|it| is_priced && *it > 0.0)
    }

    pub fn is_due(&self, now_s: f64) -> bool {
        self.start.is_none() || (self.in_force.is_none() && now_s >= self.since_s + REST_S)
    }

    /// Books the period up to now.
    pub fn book(&mut self, learners: &mut PerPhase<PhaseLearner>, view: &View) {
        let now_s = view.now.as_secs_f64();
        let has_read = view.meter.energy(view.rails()).is_some();
        let start = std::mem::replace(&mut self.start, has_read.then(|| view.snapshot()));
        let ends = start.as_ref().zip(self.start.as_ref());
        let read =
            ends.map(|(start, end)| end.reading_since(start, view.rails())).unwrap_or_default();
        let held_s = now_s - std::mem::replace(&mut self.since_s, now_s);
        let busy_s = std::mem::take(&mut self.busy_s);
        let mean_w = read.cost(view.capabilities.sensor_lag.seconds()).power().0;
        let Some((phase, setting)) = self.in_force else {
            // Whatever else the board does only adds to its power.
            if read.time_s >= REST_S && read.read_j > 0.0 {
                self.rests = (self.rests + 1.0).min(RECENT_RESTS);
                self.rest_w += (mean_w - self.rest_w) / self.rests;
                let idle_w = self.idle_w.get_or_insert(mean_w);
                *idle_w += (mean_w - *idle_w) * if mean_w < *idle_w { 0.2 } else { 0.05 };
            }
            self.idle_j += read.read_j + view.capabilities.sensor_lag.seconds() * read.rise_w;
            return;
        };
        let disturbance = ends.and_then(|(start, end)| {
            Disturbance::HIDING_THE_CLOCK
                .into_iter()
                .find(|kind| end.was_disturbed_since(start, *kind))
        });
        // A wrong guess costs only precision: what it leaves in the work's energy is taken off again.
        if read.time_s >= REST_S && read.read_j > 0.0 {
            self.idle_w.get_or_insert(mean_w / 2.0);
        }
        if read.time_s > 0.0 {
            let between_s = (read.time_s - busy_s).max(0.0);
            self.work_j += mean_w * read.time_s;
            if self.rests > 0.0 {
                self.work_j -= self.rest_w.min(mean_w) * between_s;
            } else {
                self.unpriced_s += between_s;
            }
        }
        let idle_j = self.idle_w() * (read.time_s - busy_s);
        self.idle_j += idle_j;
        let work = Reading { time_s: busy_s, read_j: read.read_j - idle_j, ..read };

        let PhaseLearner { ledger, window, worked_s, observations, unsampled, .. } =
            &mut learners[phase];
        *worked_s += busy_s;
        // Its passes are taken to be like the last that were measured.
        let mut passes = observations.latest().map(|it| it.passes.clone()).unwrap_or_default();
        passes.fade(busy_s / passes.time_s());
        match disturbance {
            Some(kind) => ledger.add_disturbed(&passes, work, kind),
            None => ledger.add(Arm::Whole(setting), Spent::Training(&passes), work),
        }
        let crowded_s = std::mem::take(&mut self.crowded_s);
        let share = if setting == window.setting { crowded_s / busy_s.max(1e-9) } else { 1.0 };
        let Cost { time_s, energy_j } = work.cost(view.capabilities.sensor_lag.seconds());
        *unsampled += Cost { time_s: share * time_s, energy_j: Joules(share * energy_j.0) };
        if setting == window.setting && !window.is_full {
            window.work += work;
            window.held_s += held_s;
            window.is_spoiled |= disturbance.is_some();
        }
    }
}
