//! Where each second and joule of a run went, and what the same work would have taken otherwise.
//!
//! What an arm's passes really cost is scaled by the fitted ratio between two arms for those very
//! passes. So a cold start or a drift, which no arm is to blame for, is on both sides:
//!
//! ```text
//! baseline time   = Σ over arms  time(arm)   × T(baseline) / T(arm)
//! baseline energy = Σ over arms  energy(arm) × T(baseline) / T(arm) × P(baseline) / P(arm)
//! saving          = 1 − energy spent / baseline energy
//! ```
//!
//! `time` and `energy` are measured, and `T` and `P` are the fit's time and power. A pause is scaled
//! only by the share of it in which the GPU worked.

use std::collections::BTreeSet;

use super::tuning::TUNING;
use super::{Balance, RelativeError};
use crate::fit::{Arm, Fit, Observations, PerResponse, Sensitivity};
use crate::measure::{Disturbance, Reading, ShapeHistogram};
use crate::types::{Cost, Joules};

/// What some time was spent on.
pub enum Spent<'a> {
    /// Before the first pass, when the GPU has little to do.
    Starting,
    Pausing,
    Training(&'a ShapeHistogram),
}

#[derive(Debug)]
struct LedgerEntry {
    arm: Arm,
    passes: ShapeHistogram,
    training: Reading,
    pausing: Reading,
    starting: Reading,
}

#[derive(Debug, Default)]
pub struct Ledger {
    entries: Vec<LedgerEntry>,
    /// Passes at a clock that the board, a budget or a neighbour chose.
    disturbed_passes: ShapeHistogram,
    disturbed: Reading,
    /// The entries of jobs that came before in this run, against the stock governor and the top.
    banked_against_stock: Balance,
    banked_against_top: Balance,
    pub disturbed_s: f64,
    pub disturbances: BTreeSet<Disturbance>,
}

/// What a run is set against.
#[derive(Clone, Copy, Debug)]
pub enum Baseline {
    Stock,
    /// A slowdown bound is against the top clock. Only training counts, so that no guess about a
    /// pause can be spent.
    Top(Arm),
}

impl Ledger {
    pub fn add(&mut self, arm: Arm, spent: Spent, reading: Reading) {
        let index = self.entries.iter().position(|entry| entry.arm == arm).unwrap_or_else(|| {
            let (passes, training, pausing, starting) = Default::default();
            self.entries.push(LedgerEntry { arm, passes, training, pausing, starting });
            self.entries.len() - 1
        });
        let entry = &mut self.entries[index];
        match spent {
            Spent::Starting => entry.starting += reading,
            Spent::Pausing => entry.pausing += reading,
            Spent::Training(passes) => {
                entry.passes.merge(passes);
                entry.training += reading;
            }
        }
    }

    /// The arm that most of the training ran under.
    pub fn busiest(&self) -> Option<Arm> {
        let most =
            self.entries.iter().max_by(|a, b| a.training.time_s.total_cmp(&b.training.time_s));
        most.map(|entry| entry.arm)
    }

    pub fn add_disturbed(&mut self, passes: &ShapeHistogram, reading: Reading, by: Disturbance) {
        self.disturbed_passes.merge(passes);
        self.disturbed += reading;
        self.disturbed_s += reading.time_s;
        self.disturbances.insert(by);
    }

    /// Settles all entries by the fit of `observations`, before another job's takes its place.
    pub fn bank(&mut self, top: Arm, observations: &Observations) {
        if observations.fit().is_some() {
            self.banked_against_stock = self.balance(Baseline::Stock, observations);
            self.banked_against_top = self.balance(Baseline::Top(top), observations);
            self.entries.clear();
            (self.disturbed_passes, self.disturbed) = Default::default();
        }
    }

    pub fn balance(&self, baseline: Baseline, observations: &Observations) -> Balance {
        let (mut balance, base) = match baseline {
            Baseline::Stock => (self.banked_against_stock, Arm::STOCK),
            Baseline::Top(top) => (self.banked_against_top, top),
        };
        let counts_pauses = matches!(baseline, Baseline::Stock);
        let Some(fit) = observations.fit() else {
            let entries = self.entries.iter().filter(|_| counts_pauses);
            entries.for_each(|entry| balance.add_unjudged(entry, entry.arm == base));
            return balance;
        };
        let mut sensitivities = Sensitivities::default();
        let at_base = self.entries.iter().find(|entry| entry.arm == base);
        let base_passes = at_base.map_or(&observations.usual, |entry| &entry.passes);
        for entry in &self.entries {
            let passes = if entry.passes.is_empty() { &observations.usual } else { &entry.passes };
            let (own, other) = (fit.forecast(entry.arm, passes), fit.forecast(base, passes));
            let ratios = Ratios::between(other.cost, own.cost);
            let training = entry.training.cost(fit.lag_s());
            let otherwise = ratios.scale(training, 1.0, 1.0);
            balance.add(training, otherwise);
            let RelativeError { time, energy } = TUNING.least_std_dev;
            balance.assumed.time_s += time * (otherwise.time_s - training.time_s).abs();
            balance.assumed.energy_j.0 += energy * (otherwise.energy_j - training.energy_j).0.abs();
            if entry.arm != base {
                let reach = (fit.depth(entry.arm) - fit.depth(base)).abs();
                let smoothed = TUNING.shape_std_dev * fit.spread();
                let unseen = TUNING.unseen_std_dev * passes.share_beyond(base_passes);
                balance.assume(
                    otherwise,
                    RelativeError { time: (smoothed + unseen) * reach, energy: smoothed * reach },
                );
                sensitivities.time.add(otherwise.time_s, &other, &own);
                sensitivities.energy.add(otherwise.energy_j.0, &other, &own);
            }
            if counts_pauses {
                let pause =
                    Pause { busy_w: own.cost.power().0, ratios, depth: fit.depth(entry.arm) };
                balance.add_pause(entry.pausing, 1.0, pause, fit);
                // The start ends with the first pass, which can't be timed.
                let share = (observations.pass_s() / entry.starting.time_s).min(1.0);
                balance.add_pause(entry.starting, share, pause, fit);
            }
        }
        let (passes, reading) = (&self.disturbed_passes, self.disturbed);
        if !passes.is_empty() {
            let otherwise = fit.forecast(base, passes).cost;
            balance.add(reading.cost(fit.lag_s()), otherwise);
            balance.assume(otherwise, RelativeError::both(TUNING.disturbed_std_dev));
        }
        let PerResponse { time: by_time, power: by_power } = fit.std_devs(sensitivities.energy);
        balance.fitted.energy_j.0 += libm::hypot(by_time, by_power);
        balance.fitted.time_s += fit.std_devs(sensitivities.time).time;
        balance
    }
}

/// What a server's board does with the time that faster work saves.
#[derive(Clone, Copy, Debug)]
pub struct Idling {
    pub power_w: f64,
    /// How its busy time follows a pass's: under 1 where slower replies share more rounds.
    pub elasticity: f64,
}

impl Idling {
    /// How much a change of time counts beside one of power, at `busy_w`.
    pub fn time_weight(self, busy_w: f64) -> f64 {
        self.elasticity * (1.0 - self.power_w / busy_w).max(0.0)
    }
}

impl Ledger {
    /// Adds a server's work to `balance`, against the stock governor. The board is on for as long
    /// either way, so both energies are for the time that was really spent.
    pub fn add_served_to(
        &self,
        balance: &mut Balance,
        observations: &Observations,
        idling: Idling,
    ) {
        let disturbed = self.disturbed.cost(0.0);
        balance.add(disturbed, disturbed);
        balance.assume(disturbed, RelativeError::both(TUNING.disturbed_std_dev));
        let Some(fit) = observations.fit().filter(|fit| fit.knows(Arm::STOCK)) else {
            return self
                .entries
                .iter()
                .for_each(|it| balance.add_unjudged(it, it.arm == Arm::STOCK));
        };
        let mut sensitivities = Sensitivities::default();
        for entry in &self.entries {
            let passes = if entry.passes.is_empty() { &observations.usual } else { &entry.passes };
            let (own, stock) = (fit.forecast(entry.arm, passes), fit.forecast(Arm::STOCK, passes));
            let ratios = Ratios::between(stock.cost, own.cost);
            let spent = entry.training.cost(fit.lag_s());
            let idle_j = idling.power_w * spent.time_s;
            let busy_j = spent.energy_j.0 * ratios.power;
            let energy_j =
                |elasticity| idle_j + (busy_j - idle_j) * libm::pow(ratios.time, elasticity);
            let otherwise_j = energy_j(idling.elasticity);
            let otherwise =
                Cost { time_s: spent.time_s * ratios.time, energy_j: Joules(otherwise_j) };
            balance.add(spent, otherwise);
            if entry.arm != Arm::STOCK {
                balance.assumed.energy_j.0 += TUNING.serving_effect_std_dev
                    * (otherwise_j - spent.energy_j.0).abs()
                    + TUNING.batching_std_dev * (otherwise_j - energy_j(1.0)).abs();
                sensitivities.time.add(otherwise.time_s, &stock, &own);
                sensitivities.energy.add(otherwise_j, &stock, &own);
            }
        }
        let PerResponse { time: by_time, power: by_power } = fit.std_devs(sensitivities.energy);
        let stock = fit.forecast(Arm::STOCK, &observations.usual);
        let by_time = by_time * idling.time_weight(stock.cost.power().0);
        balance.fitted.energy_j.0 =
            libm::hypot(balance.fitted.energy_j.0, libm::hypot(by_time, by_power));
        balance.fitted.time_s =
            libm::hypot(balance.fitted.time_s, fit.std_devs(sensitivities.time).time);
    }
}

/// What is known of training under the arm that a pause was spent at.
#[derive(Clone, Copy)]
struct Pause {
    busy_w: f64,
    ratios: Ratios,
    depth: f64,
}

#[derive(Default)]
struct Sensitivities {
    time: Sensitivity,
    energy: Sensitivity,
}

/// The baseline's time and power, as multiples of an arm's.
#[derive(Clone, Copy)]
struct Ratios {
    time: f64,
    power: f64,
}

impl Ratios {
    fn between(baseline: Cost, own: Cost) -> Self {
        Self { time: baseline.time_s / own.time_s, power: baseline.power() / own.power() }
    }

    /// Converts a cost to the baseline, where its time and power follow the clock only by these
    /// shares.
    fn scale(self, cost: Cost, time_share: f64, power_share: f64) -> Cost {
        let time = 1.0 + time_share * (self.time - 1.0);
        let power = 1.0 + power_share * (self.power - 1.0);
        Cost { time_s: cost.time_s * time, energy_j: Joules(cost.energy_j.0 * time * power) }
    }
}

impl Balance {
    /// Power and load tell an evaluation, which follows the clock, from a checkpoint, which does not.
    fn add_pause(&mut self, reading: Reading, most_working: f64, pause: Pause, fit: &Fit) {
        if reading.time_s <= 0.0 {
            return;
        }
        let spent = reading.cost(fit.lag_s());
        let above_idle =
            (spent.power().0 / pause.busy_w - TUNING.idle_share) / (1.0 - TUNING.idle_share);
        let busy = above_idle.clamp(0.0, 1.0);
        let working = busy.min(reading.load.mean().unwrap_or(1.0)).min(most_working);
        let otherwise = pause.ratios.scale(spent, working, busy);
        self.add(spent, otherwise);
        let time = TUNING.pause_std_dev.time * pause.depth * working;
        let energy = TUNING.pause_std_dev.energy * pause.depth * busy;
        self.assume(otherwise, RelativeError { time, energy });
    }

    /// Books an entry as saving nothing, for a job that ended before anything was fitted.
    fn add_unjudged(&mut self, entry: &LedgerEntry, is_baseline: bool) {
        for reading in [entry.training, entry.pausing, entry.starting] {
            let cost = reading.cost(0.0);
            self.add(cost, cost);
            self.assume(
                cost,
                RelativeError::both(if is_baseline { 0.0 } else { TUNING.disturbed_std_dev }),
            );
        }
    }
}
