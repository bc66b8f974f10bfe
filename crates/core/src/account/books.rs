//! One class's part of the ledger: what it cost under each arm, and what is known of its arms.

use std::mem;

use super::Balance;
use super::tuning::TUNING;
use crate::fit::{Fit, Observations, PerResponse, Prior, Sensitivity};
use crate::measure::{Interval, Reading, ShapeHistogram};
use crate::types::{Arm, Class, Cost, Joules, Setting, WorkKind};

/// All the intervals under one arm.
#[derive(Debug)]
struct Entry {
    arm: Arm,
    /// A limit or the board kept the clock from being the arm's.
    is_hidden: bool,
    /// The work may have changed since these intervals began.
    is_recent: bool,
    passes: ShapeHistogram,
    /// The board's readings, and the job's share of their time.
    reading: Reading,
    own_s: f64,
}

#[derive(Debug)]
pub struct Books {
    pub class: Class,
    pub observations: Observations,
    /// The board's idle power, for a server's work.
    pub idle_w: f64,
    /// The share of any time that the work loses which delays the job's end. The rest comes out of
    /// its idling.
    pub passed_on_share: f64,
    /// This is `ε` of the module's equations.
    pub elasticity: f64,
    entries: Vec<Entry>,
    /// The books that were closed when the work changed, against the stock governor and the top.
    closed_against_stock: Balance,
    closed_against_top: Balance,
    has_closed_measured: bool,
}

impl Books {
    pub(super) fn new(class: Class) -> Self {
        let mut observations = Observations::default();
        observations.never_fades = class.is_served();
        let is_worst_case = class.kind == WorkKind::Evaluation;
        Self {
            class,
            observations,
            idle_w: 0.0,
            passed_on_share: f64::from(!class.is_served()),
            elasticity: if is_worst_case { TUNING.evaluation_elasticity } else { 1.0 },
            entries: Vec::new(),
            closed_against_stock: Balance::default(),
            closed_against_top: Balance::default(),
            has_closed_measured: false,
        }
    }

    /// The power that the work takes the place of. This is `I` of the module's equations.
    pub fn displaced_w(&self) -> f64 {
        (1.0 - self.passed_on_share) * self.idle_w
    }

    pub fn refit(&mut self, prior: Prior) {
        let is_closed_loop = self.passed_on_share > 0.5;
        self.observations.refit(Prior {
            class: self.class,
            idle_w: self.idle_w,
            is_closed_loop,
            ..prior
        });
    }

    pub(super) fn add(&mut self, interval: &Interval) {
        self.enter(Entry {
            arm: interval.arm,
            is_hidden: interval.hidden_by().is_some(),
            is_recent: true,
            passes: interval.passes.clone(),
            reading: interval.reading,
            own_s: interval.share * interval.reading.time_s,
        });
    }

    fn enter(&mut self, new: Entry) {
        let key = |entry: &Entry| (entry.arm, entry.is_hidden, entry.is_recent);
        let Some(entry) = self.entries.iter_mut().find(|entry| key(entry) == key(&new)) else {
            return self.entries.push(new);
        };
        entry.passes.merge(&new.passes);
        entry.reading += new.reading;
        entry.own_s += new.own_s;
    }

    /// The work so far is known to be the one that the observations are of.
    pub fn confirm(&mut self) {
        for entry in mem::take(&mut self.entries) {
            self.enter(Entry { is_recent: false, ..entry });
        }
    }

    /// The work has changed since it was last confirmed. What came before is settled by the old fit,
    /// and the rest waits for a new one.
    pub fn begin_anew(&mut self, top: Setting) {
        let recent = Vec::from_iter(self.entries.extract_if(.., |entry| entry.is_recent));
        self.closed_against_stock = self.balance(Setting::STOCK);
        self.closed_against_top = self.balance(top);
        self.has_closed_measured = self.has_measured_stock();
        self.entries = recent;
        self.observations = Self::new(self.class).observations;
    }

    /// The work ends while it may have changed, so the fit is not trusted with its last part.
    pub fn doubt_recent(&mut self) {
        let is_doubtful = |entry: &&mut Entry| entry.is_recent && entry.arm != Arm::STOCK;
        self.entries.iter_mut().filter(is_doubtful).for_each(|entry| entry.is_hidden = true);
    }

    pub(super) fn has_measured_stock(&self) -> bool {
        self.has_closed_measured || self.observations.fit().is_some_and(|it| it.knows(Arm::STOCK))
    }

    pub(super) fn time_s(&self) -> f64 {
        self.entries.iter().map(|entry| entry.reading.time_s).sum()
    }

    fn largest_entry(&self) -> Option<&Entry> {
        self.entries.iter().max_by(|a, b| a.own_s.total_cmp(&b.own_s))
    }

    /// The arm that most of the work ran under.
    pub fn busiest(&self) -> Option<Arm> {
        Some(self.largest_entry()?.arm)
    }

    /// The GPU's mean load under that arm.
    pub fn load(&self) -> Option<f64> {
        self.largest_entry()?.reading.load.mean()
    }

    /// Sets the class's work against `baseline`, which is the stock governor or the top setting.
    pub fn balance(&self, baseline: Setting) -> Balance {
        let (is_stock, base) = (baseline == Setting::STOCK, Arm::Whole(baseline));
        let mut sum = if is_stock { self.closed_against_stock } else { self.closed_against_top };
        // A bound can rest on the smoothness of the curve near the top. A claim needs its control.
        let fit = self.observations.fit().filter(|fit| !is_stock || fit.knows(base));
        let lag_s = self.observations.fit().map_or(0.0, Fit::lag_s);
        let mut sensitivities = Sensitivities::default();
        for entry in &self.entries {
            let spent = entry.reading.work(lag_s, self.idle_w);
            let balance = match fit {
                _ if entry.arm == base && !entry.is_hidden => Balance::even(spent),
                Some(fit) if !entry.is_hidden => {
                    self.judge(entry, spent, base, fit, &mut sensitivities)
                }
                // The time that a limit costs is spent of the bound too.
                Some(fit) if !is_stock && !entry.passes.is_empty() => Balance {
                    baseline: fit.forecast(base, &entry.passes).cost,
                    ..self.unjudged(entry, spent)
                },
                _ => self.unjudged(entry, spent),
            };
            sum += balance.map(|it| Cost { energy_j: Joules(entry.share() * it.energy_j.0), ..it });
        }
        if let Some(fit) = fit {
            let PerResponse { time, power } = fit.std_devs(sensitivities.energy);
            let fitted = Cost {
                time_s: fit.std_devs(sensitivities.time).time,
                energy_j: Joules(libm::hypot(time, power)),
            };
            sum += Balance { fitted, ..Balance::default() };
        }
        sum
    }

    /// Scales what an entry `spent` to the baseline.
    fn judge(
        &self,
        entry: &Entry,
        spent: Cost,
        base: Arm,
        fit: &Fit,
        sensitivities: &mut Sensitivities,
    ) -> Balance {
        let usual = &self.observations.usual;
        let passes = if entry.passes.is_empty() { usual } else { &entry.passes };
        let (own, other) = (fit.forecast(entry.arm, passes), fit.forecast(base, passes));
        let time_ratio = other.cost.time_s / own.cost.time_s;
        let idle_j = self.displaced_w() * spent.time_s;
        let busy_j = spent.energy_j.0 * (other.cost.power() / own.cost.power());
        let energy_j = |elasticity| idle_j + (busy_j - idle_j) * libm::pow(time_ratio, elasticity);
        let stretch = libm::pow(time_ratio, self.elasticity);
        // A bound counts on no elasticity, which only ever shortens a delay.
        let is_guessed = self.class.kind == WorkKind::Evaluation && base == Arm::STOCK;
        let time_s = spent.time_s * if is_guessed { stretch } else { time_ratio };
        let baseline = Cost { time_s, energy_j: Joules(energy_j(self.elasticity)) };

        sensitivities.time.add(PerResponse { time: time_s, power: 0.0 }, &other, &own);
        let by_time = self.elasticity * (baseline.energy_j.0 - idle_j).max(0.0);
        let scale =
            PerResponse { time: by_time * entry.share(), power: busy_j * stretch * entry.share() };
        sensitivities.energy.add(scale, &other, &own);

        let reach = (fit.depth(entry.arm) - fit.depth(base)).abs();
        let at_base = self.entries.iter().filter(|it| it.arm == base && !it.passes.is_empty());
        let unseen = at_base.map(|it| passes.share_beyond(&it.passes)).reduce(f64::min);
        let smoothed = TUNING.shape_std_dev * fit.spread() * reach;
        let unseen = TUNING.unseen_std_dev * unseen.unwrap_or(0.0) * reach;
        let waits =
            |it: &Entry| it.reading.load.mean().is_some_and(|load| load < TUNING.steady_stock_load);
        let is_stock_unsteady = base == Arm::STOCK
            && self.entries.iter().any(|it| it.arm == base && !it.is_recent && waits(it));
        let of_stock = if is_stock_unsteady { TUNING.unsteady_stock_std_dev } else { 0.0 };
        let of_effect = if self.class.is_served() {
            TUNING.served_effect_std_dev
        } else {
            TUNING.effect_std_dev
        };
        let of_elasticity =
            if is_guessed { TUNING.evaluation_std_dev } else { TUNING.batching_std_dev };
        let assumed = Cost {
            time_s: TUNING.time_effect_std_dev * (time_s - spent.time_s).abs()
                + (smoothed + unseen) * time_s
                + of_elasticity * (time_s - spent.time_s * time_ratio).abs(),
            energy_j: Joules(
                of_effect * (baseline.energy_j - spent.energy_j).0.abs()
                    + (smoothed + of_stock) * baseline.energy_j.0
                    + of_elasticity * (baseline.energy_j.0 - energy_j(1.0)).abs(),
            ),
        };
        Balance { spent, baseline, fitted: Cost::default(), assumed }
    }

    /// An entry that nothing can be said of. A pause feels the clock only while the GPU works.
    fn unjudged(&self, entry: &Entry, spent: Cost) -> Balance {
        let load = entry.reading.load.mean().filter(|_| self.class.kind <= WorkKind::Pause);
        let std_dev = TUNING.unjudged_std_dev * load.unwrap_or(1.0);
        let energy_j = Joules((std_dev + TUNING.idle_pin_std_dev) * spent.energy_j.0.abs());
        Balance {
            assumed: Cost { time_s: std_dev * spent.time_s, energy_j },
            ..Balance::even(spent)
        }
    }
}

impl Entry {
    fn share(&self) -> f64 {
        if self.reading.time_s > 0.0 { self.own_s / self.reading.time_s } else { 1.0 }
    }
}

/// How the baseline's time and energy move with what the fit is unsure of.
#[derive(Default)]
struct Sensitivities {
    time: Sensitivity,
    energy: Sensitivity,
}
